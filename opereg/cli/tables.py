"""The look that `list`, `show` and `inspect` share. No text is ever read as markup.

It does without rich, whose import and layout would slow `opereg list` by half.
"""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import click

from opereg.base.text import visible_lines

GAP = "   "
NARROWEST = 12
"""No column is squeezed below this many characters, however narrow the terminal."""


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], color: str = "cyan") -> str:
    """A table whose first column holds names, in `color`. The others wrap to fit the terminal."""
    head, *body = cells = [
        [visible_lines(cell).split("\n") for cell in row] for row in (headers, *rows)
    ]
    widths = [
        max(len(line) for cell in column for line in cell) for column in zip(*cells, strict=True)
    ]
    gaps = len(GAP) * (len(widths) - 1)
    room = shutil.get_terminal_size().columns - gaps
    while sum(widths) > room and (widest := max(widths[1:])) > NARROWEST:
        widths[widths.index(widest, 1)] -= 1
    rule = "─" if (sys.stdout.encoding or "").lower().startswith("utf") else "-"
    lines = [click.style(name + rest, bold=True) for name, rest in _lines(head, widths)]
    lines.append(rule * (sum(widths) + gaps))
    for row in body:
        lines += [click.style(name, fg=color) + rest for name, rest in _lines(row, widths)]
    return "\n".join(lines)


def print_blocks(blocks: Sequence[str]) -> None:
    """Print to stdout, with a blank line between blocks. Only a terminal gets colours."""
    if blocks:
        click.echo("\n\n".join(blocks))


def _wrapped(cell: list[str], width: int) -> Iterator[str]:
    for line in cell:
        if len(line) > width:
            yield from textwrap.wrap(line, width, break_on_hyphens=False)
        else:
            yield line


def _lines(row: list[list[str]], widths: list[int]) -> Iterator[tuple[str, str]]:
    """For each printed line of a row, its first column and the rest."""
    for pieces in zip_longest(*map(_wrapped, row, widths), fillvalue=""):
        name, *rest = map(str.ljust, pieces, widths)
        yield name, (GAP + GAP.join(rest)).rstrip()
