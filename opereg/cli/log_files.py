"""What the commands that read or write a file of logs share."""

from pathlib import Path

import click

from opereg.base.errors import InputError
from opereg.base.text import visible
from opereg.data.trajectories import Trajectories

STORED_SUFFIXES = ("", ".parquet", ".pq")


def _mapping(_context: click.Context, _option: object, items: tuple[str, ...]) -> dict[str, str]:
    mapping = {}
    for item in items:
        field, equals, name = (part.strip() for part in item.partition("="))
        if not (field and equals):
            raise InputError(f"--column {item!r}: write FIELD=NAME, as in reward=click.")
        if field in mapping:
            raise InputError(f"--column {field} is given twice. Keep one.")
        mapping[field] = name
    return mapping


column_option = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=NAME",
    callback=_mapping,
    help="Read a field from a column of another name, as in reward=click.",
)


def check_folder(out: Path) -> None:
    if not out.parent.is_dir():
        raise InputError(f"{out}: the folder {out.parent} does not exist. Create it first.")


def check_destination(out: Path) -> None:
    """Refuse a name that logs cannot be stored under, before the long work of making them."""
    check_folder(out)
    if out.suffix.lower() not in STORED_SUFFIXES:
        raise InputError(
            f"{out}: logs are written as Parquet, not {out.suffix}. "
            f"Name the file {out.with_suffix('.parquet')}."
        )


def store(logs: Trajectories, out: Path) -> str:
    """Save the logs, and return a sentence that says so."""
    logs.save(out)
    return written(logs, out)


def written(logs: Trajectories, out: Path) -> str:
    return f"Wrote {logs.n_episodes:,} episodes, {logs.n_steps:,} steps, to {visible(str(out))}."
