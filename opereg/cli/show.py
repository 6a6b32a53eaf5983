"""`opereg show`."""

import inspect
from collections.abc import Iterator

import click
from rich.console import RenderableType
from rich.text import Text

from opereg.cli.tables import print_blocks, table
from opereg.discovery import Entry, discover
from opereg.errors import InputError
from opereg.options import REQUIRED, Option, format_value, options_of
from opereg.registry import matches, short_name


@click.command("show")
@click.argument("name")
def command(name: str) -> None:
    """Describe every component called NAME: what it does, its options and its provider.

    NAME may be DISTRIBUTION/NAME, to pick one provider.
    """
    failures = []
    blocks: list[RenderableType] = []
    for entry in matches(name, discover().entries, "component"):
        try:
            blocks += _blocks(entry, entry.load())
        except InputError as error:
            # One that fails to import must not hide its namesakes.
            failures.append(str(error))
    print_blocks(blocks)
    if failures:
        raise InputError("\n".join(failures))


def _blocks(entry: Entry, cls: type) -> Iterator[RenderableType]:
    yield Text.assemble(
        (short_name(entry), "bold cyan"),
        f": {entry.kind} from {entry.distribution} {entry.version}\n",
        (entry.target, "dim"),
    )
    if description := _docstring(cls) or entry.summary:
        yield description
    if entry.kind == "learner":
        roles = [name.removeprefix("fit_") for name in dir(cls) if name.startswith("fit_")]
        yield f"Roles: {', '.join(roles) or 'none'}"
    rows = [(key, option.type_name, _default(option)) for key, option in options_of(cls).items()]
    yield table(("Option", "Type", "Default"), rows) if rows else "No options."


def _docstring(cls: type) -> str:
    text = inspect.cleandoc(cls.__doc__ or "")
    # A dataclass with no docstring is given its signature as one.
    return "" if text.startswith(f"{cls.__name__}(") else text


def _default(option: Option) -> str:
    return "(required)" if option.default is REQUIRED else format_value(option.default)
