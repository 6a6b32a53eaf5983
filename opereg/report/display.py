"""How results show themselves. Only here does a layer import a later one, and only when asked."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import RenderableType


class Displayed:
    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One self-contained page, which is also written to `path` if one is given."""
        from opereg.views.page import document

        return document(self, path)  # type: ignore[arg-type]

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """The matplotlib axes of one chart, or with no arguments a figure of all there are.

        A report's `kind` is "estimates", "effective_size", "weights", "returns", "sensitivity" or
        "subgroups", and a comparison's is "gains" or "values".
        """
        from opereg.views.plots import plot

        return plot(self, kind, ax)

    def _repr_html_(self) -> str:
        from opereg.views.page import fragment

        return fragment(self)  # type: ignore[arg-type]

    def __rich__(self) -> RenderableType:
        from opereg.views import comparisons, terminal

        view: Any = comparisons if hasattr(self, "ranking") else terminal
        return view.render(self)

    def __repr__(self) -> str:
        from opereg.views.terminal import as_text

        return as_text(self)
