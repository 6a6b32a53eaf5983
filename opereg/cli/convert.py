"""`opereg convert`."""

from pathlib import Path

import click

from opereg.base.errors import InputError
from opereg.base.text import visible
from opereg.cli.log_files import STORED_SUFFIXES, check_folder, column_option, store, written
from opereg.io.export import export, writer
from opereg.io.files import files_of
from opereg.io.loading import load


@click.command("convert")
@click.argument("logs")
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@column_option
def command(logs: str, out: Path, columns: dict[str, str]) -> None:
    """Write any readable LOGS as OUT, which needs no --column to be read again.

    A .parquet file keeps everything. For a .csv file, or d3rlpy's .h5, the command says what
    the format does not keep.
    """
    check_folder(out)
    is_stored = out.suffix.lower() in STORED_SUFFIXES
    if not is_stored:
        writer(out)  # refuse the name before the long work of reading
    if _holds(Path(logs).expanduser(), out):
        raise InputError(f"{out}: writing this would replace the logs being read. Name a new file.")
    trajectories = load(logs, columns)
    if is_stored:
        click.echo(store(trajectories, out))
    else:
        lost = export(trajectories, out)
        click.echo(written(trajectories, out) + (f" This format {lost}" if lost else ""))
    for note in trajectories.notes:
        click.echo(f"Note: {visible(note)}")


def _holds(source: Path, out: Path) -> bool:
    """Whether `out` is a file of `source` under any name, or is already in that folder."""
    try:
        if not out.exists():
            return False
        if source.is_dir() and any(map(source.samefile, out.resolve().parents)):
            return True
        return any(out.samefile(file.path) for file in files_of(source))
    except OSError:  # `load` and `save` explain a path that cannot be reached
        return False
