"""The three ways in which a log may fail to show what came of a step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from opereg.base.arrays import Array


@dataclass(frozen=True, eq=False)
class Staying:
    """The prediction of role `censoring`: (N,) probabilities, given each row's history.

    Attributes:
        observed: that the row's outcome is observed. It must not depend on that outcome.
        continued: that the log has a further row, if the outcome is observed and not terminal.
        known: in the same case, that the next observation is logged, in a row or as the final one.
    """

    observed: Array
    continued: Array
    known: Array

    def map(self, function: Callable[[Array], Array]) -> Staying:
        return Staying(function(self.observed), function(self.continued), function(self.known))
