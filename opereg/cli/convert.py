"""`opereg convert`."""

from pathlib import Path

import click

from opereg.cli.log_files import check_destination, column_option, store
from opereg.errors import InputError
from opereg.loading import load


@click.command("convert")
@click.argument("logs")
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@column_option
def command(logs: str, out: Path, columns: dict[str, str]) -> None:
    """Store any readable LOGS as OUT, a Parquet file that needs no --column to be read again."""
    check_destination(out)
    if _holds(Path(logs).expanduser(), out):
        raise InputError(f"{out}: writing this would replace the logs being read. Name a new file.")
    trajectories = load(logs, columns)
    click.echo(store(trajectories, out))
    for note in trajectories.notes:
        click.echo(f"Note: {note}")


def _holds(source: Path, out: Path) -> bool:
    """Whether `out` is `source` under any name, or a file that is already in that folder."""
    try:
        return out.exists() and any(map(source.samefile, (out, *out.resolve().parents)))
    except OSError:  # `load` and `save` explain a path that cannot be reached
        return False
