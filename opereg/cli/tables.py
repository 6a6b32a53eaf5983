"""The look that `list`, `show` and `inspect` share. No text is ever read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], color: str = "cyan") -> Table:
    """A table whose first column holds names, in `color`."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    result.add_column(headers[0], style=color, no_wrap=True)
    for header in headers[1:]:
        result.add_column(header, overflow="fold")
    for row in rows:
        result.add_row(*row)
    return result


def print_blocks(blocks: Iterable[RenderableType]) -> None:
    """Print to stdout, with a blank line between blocks."""
    console = Console(markup=False, emoji=False, highlight=False)
    for index, block in enumerate(blocks):
        if index:
            console.line()
        console.print(block)
