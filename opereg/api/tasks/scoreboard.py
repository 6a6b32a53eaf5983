"""What a benchmark found: the scores, and the same as JSON."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple, TypeVar

import numpy as np

from opereg.api.tasks.environment import Environment, Truth
from opereg.api.tasks.selection import Selection
from opereg.base.jsonable import jsonable
from opereg.components.options import json_value
from opereg.components.registry import describe, label
from opereg.contracts.estimate import Bounds
from opereg.report.display import Printed, save_rmse_plot

FORMAT_VERSION = 1
ROUNDING = 1e-9
"""The relative slack with which an interval of no width still covers an exact answer."""

FIGURES = ("bias", "rmse", "coverage", "width", "seconds", "no_answer", "unreliable")

Scored = TypeVar("Scored", "Row", Selection)


class Answer(NamedTuple):
    """One estimator's result on one log. The value is NaN where it had none."""

    value: float
    stderr: float
    low: float
    high: float
    verdict: str


@dataclass(frozen=True, kw_only=True)
class Row:
    """One estimator, in one setting, on the logs of one size.

    Bias, RMSE, coverage and width are over the logs that it answered, and NaN if there are none.

    Attributes:
        answers: one for each log, in the same order in every row of this size.
        seconds: the median time of the setting's `evaluate` call, which its estimators share.
        refusal: the first reason given for refusing one of these logs.
    """

    setting: str
    estimator: str
    episodes: int
    truth: float
    answers: tuple[Answer, ...]
    seconds: float
    refusal: str | None = None

    @property
    def bias(self) -> float:
        return self._over_answered(np.mean, lambda answer: answer.value - self.truth)

    @property
    def rmse(self) -> float:
        errors = [answer.value - self.truth for answer in self._answered]
        # hypot, since the square of a product of ratios may overflow.
        return math.hypot(*errors) / math.sqrt(len(errors)) if errors else math.nan

    @property
    def coverage(self) -> float:
        """The share of the intervals that hold the truth."""
        slack = ROUNDING * abs(self.truth)
        return self._over_answered(np.mean, lambda a: a.low - slack <= self.truth <= a.high + slack)

    @property
    def width(self) -> float:
        """The median width of the intervals."""
        return self._over_answered(np.median, lambda answer: answer.high - answer.low)

    @property
    def no_answer(self) -> int:
        return len(self.answers) - len(self._answered)

    @property
    def unreliable(self) -> int:
        """How many of its answers had the verdict "unreliable"."""
        return sum(answer.verdict == "unreliable" for answer in self._answered)

    def to_dict(self) -> dict[str, Any]:
        names = "setting", "estimator", "episodes", *FIGURES, "refusal"
        figures = {name: getattr(self, name) for name in names}
        return jsonable({**figures, "values": [answer.value for answer in self.answers]})

    @property
    def _answered(self) -> list[Answer]:
        return [answer for answer in self.answers if not math.isnan(answer.value)]

    def _over_answered(self, summary: Callable[..., Any], of: Callable[[Answer], float]) -> float:
        figures = [of(answer) for answer in self._answered]
        return float(summary(figures)) if figures else math.nan


@dataclass(frozen=True, repr=False)
class Scoreboard(Printed):
    """A benchmark's rows, by size, then setting, then estimator. `print` shows them as tables.

    `candidates` holds their true values, and `selections` how well each estimator ranked them.
    """

    environment: Environment
    settings: dict[str, dict[str, Any]]
    truth: Truth
    bounds: Bounds | None
    bounds_exact: bool
    repeats: int
    seed: int
    rows: tuple[Row, ...]
    candidates: dict[str, Truth]
    selections: tuple[Selection, ...]

    _view = "scoreboards"

    @property
    def name(self) -> str:
        """The environment, with the options that differ from its defaults."""
        return label("environment", self.environment)

    @property
    def sizes(self) -> list[int]:
        return sorted({row.episodes for row in self.rows})

    def row(self, estimator: str, episodes: int | None = None, setting: str | None = None) -> Row:
        """One row. `episodes` and `setting` may be left out where there is only one."""
        return _only(self.rows, estimator, episodes, setting)

    def selection(
        self, estimator: str, episodes: int | None = None, setting: str | None = None
    ) -> Selection:
        """As `row`, among `selections`. The estimator "compare" is `Comparison.ranking`."""
        return _only(self.selections, estimator, episodes, setting)

    def bounds_as_rmse(self, episodes: int) -> dict[str, float]:
        """sqrt(bound / episodes) by the bound's name; empty where the bounds are not known."""
        bounds = self.bounds._asdict() if self.bounds else {}
        return {name: math.sqrt(bound / episodes) for name, bound in bounds.items()}

    def to_dict(self) -> dict[str, Any]:
        """Ready for strict JSON: a figure that is missing or infinite is None."""
        return {
            "format_version": FORMAT_VERSION,
            "environment": describe("environment", self.environment),
            "settings": jsonable(self.settings, json_value),
            "truth": jsonable(self.truth),
            "bounds": jsonable(self.bounds),
            "bounds_exact": self.bounds_exact,
            "repeats": self.repeats,
            "seed": self.seed,
            "rows": [
                {**row.to_dict(), "bounds_as_rmse": jsonable(self.bounds_as_rmse(row.episodes))}
                for row in self.rows
            ],
            "candidates": jsonable(self.candidates),
            "selections": jsonable([each.to_dict() for each in self.selections]),
        }

    def plot(self, path: str | PathLike[str]) -> None:
        """Write a log-log plot of RMSE against the number of episodes."""
        save_rmse_plot(self, path)


def _only(
    rows: Sequence[Scored], estimator: str, episodes: int | None, setting: str | None
) -> Scored:
    found = [
        row
        for row in rows
        if row.estimator == estimator
        and episodes in (None, row.episodes)
        and setting in (None, row.setting)
    ]
    if len(found) != 1:
        known = [(row.estimator, row.episodes, row.setting) for row in rows]
        raise KeyError(f"{len(found)} rows match. Name one of {known}.")
    return found[0]
