"""How results show themselves. Only here does a layer import a later one, and only when asked."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from rich.console import RenderableType


class Printed:
    _view: ClassVar[str]
    """The module of `opereg.views` whose `render` lays this out for the terminal."""

    def __rich__(self) -> RenderableType:
        return import_module(f"opereg.views.{self._view}").render(self)

    def __repr__(self) -> str:
        from opereg.views.terminal import as_text

        return as_text(self)


class Displayed(Printed):
    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One self-contained page, which is also written to `path` if one is given."""
        from opereg.views.page import document

        return document(self, path)  # type: ignore[arg-type]

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """The matplotlib axes of one chart, or with no arguments a figure of all there are.

        A report's `kind` is "estimates", "effective_size", "weights", "returns", "sensitivity",
        "subgroups" or "by_step", and a comparison's is "gains", "values" or "by_step".
        """
        from opereg.views.plots import plot

        return plot(self, kind, ax)

    def _repr_html_(self) -> str:
        from opereg.views.page import fragment

        return fragment(self)  # type: ignore[arg-type]


def save_rmse_plot(board: Any, path: str | os.PathLike[str]) -> None:
    from opereg.views.rmse_plot import save

    save(board, path)
