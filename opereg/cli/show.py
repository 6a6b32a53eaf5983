"""`opereg show`."""

import re
import shutil
from collections.abc import Iterator
from itertools import groupby
from textwrap import TextWrapper

import click

from opereg.base.errors import InputError
from opereg.cli.tables import print_blocks, table
from opereg.components.discovery import Entry, discover
from opereg.components.options import REQUIRED, Option, docstring, format_value, options_of
from opereg.components.registry import matches, short_name


@click.command("show")
@click.argument("name")
def command(name: str) -> None:
    """Describe every component called NAME: what it does, its options and its provider.

    NAME may be DISTRIBUTION/NAME, to pick one provider.
    """
    failures = []
    blocks: list[str] = []
    for entry in matches(name, discover().entries, "component"):
        try:
            blocks += _blocks(entry, entry.load())
        except InputError as error:
            # One that fails to import must not hide its namesakes.
            failures.append(str(error))
    print_blocks(blocks)
    if failures:
        raise InputError("\n".join(failures))


def _blocks(entry: Entry, cls: type) -> Iterator[str]:
    name = click.style(short_name(entry), fg="cyan", bold=True)
    target = click.style(entry.target, dim=True)
    yield f"{name}: {entry.kind} from {entry.distribution} {entry.version}\n{target}"
    if description := docstring(cls) or entry.summary:
        yield "\n\n".join("\n".join(_reflow(part)) for part in description.split("\n\n"))
    if entry.kind == "learner":
        roles = [name.removeprefix("fit_") for name in dir(cls) if name.startswith("fit_")]
        other = "all of q and the ratio, as a regression" if hasattr(cls, "regression") else "none"
        yield f"Roles: {', '.join(roles) or other}"
    rows = [(key, option.type_name, _default(option)) for key, option in options_of(cls).items()]
    yield table(("Option", "Type", "Default"), rows) if rows else "No options."


def _reflow(paragraph: str) -> Iterator[str]:
    """Prose, list items and attributes filled to the terminal. Other indented lines stay."""
    width = shutil.get_terminal_size().columns
    wrapper = TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    attributes = paragraph.startswith("Attributes:\n")
    for indented, lines in groupby(paragraph.splitlines(), lambda line: line.startswith(" ")):
        text = "\n".join(lines)
        if indented and not attributes:
            yield text
            continue
        wrapper.initial_indent, wrapper.subsequent_indent = " " * 4 * indented, " " * 8 * indented
        for item in re.split(r"\n(?= {4}\S|[-*] )", text):
            yield wrapper.fill(" ".join(item.split()))


def _default(option: Option) -> str:
    return "(required)" if option.default is REQUIRED else format_value(option.default)
