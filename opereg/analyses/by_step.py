"""The analysis behind `report.by_step`: the value so far, such as a risk curve, with a band."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from opereg.analyses.base import Analysis, Context, Figure
from opereg.base.errors import InputError
from opereg.contracts.estimate import Verdict
from opereg.contracts.tags import Tags
from opereg.data.sample import Sample
from opereg.engine.settings import Settings
from opereg.report.differences import band_level, headline
from opereg.report.report import Report
from opereg.stats import inference

MOST_POINTS = 12
"""Each is a whole evaluation, so a longer horizon gets this many, evenly spaced."""


@dataclass(frozen=True, kw_only=True)
class Point:
    """The value of the first `steps` steps. The `band` holds together with all other points'."""

    steps: int
    value: float
    interval: tuple[float, float]
    band: tuple[float, float]
    logged_return: float | None
    verdict: Verdict
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class ByStep:
    points: tuple[Point, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def lines(self) -> list[str]:
        lines = [
            f"after {it.steps}: {Figure(it.value, it.band)}, {it.verdict}"
            + f". {it.reasons[0]}" * (it.verdict == "unreliable")
            for it in self.points
        ]
        return [*lines, "These intervals are a band, which holds at all steps at once."]


@dataclass(frozen=True)
class ByStepAnalysis(Analysis):
    """The whole evaluation at each shorter horizon, or at those of `steps`."""

    steps: Any = None

    tags = Tags(sample_weights=True)

    @classmethod
    def asked(cls, settings: Settings) -> ByStepAnalysis | None:
        if isinstance(settings.by_step, bool | np.bool_ | None):
            return cls() if settings.by_step else None
        return cls(settings.by_step)

    def needs(self, sample: Sample) -> tuple[str, ...]:
        if sample.horizon == math.inf:
            raise InputError("it counts the steps up to a horizon. Give a finite one.")
        return ()

    def check(self, context: Context) -> list[int]:
        """The horizons."""
        last = int(context.census.horizon)
        if self.steps is None:
            return np.linspace(0, last, min(last, MOST_POINTS) + 1)[1:].round().astype(int).tolist()
        steps = np.unique(self.steps)
        if not (steps.dtype.kind in "iu" and len(steps) and 1 <= steps[0] <= steps[-1] <= last):
            raise InputError(
                f"by_step is {self.steps!r}. Give True, or numbers of steps from 1 to {last}."
            )
        return steps.tolist()

    def conclude(self, report: Report, measured: Sequence[Any], context: Context) -> Report:
        logs = context.logs
        reports = {
            steps: report if steps == report.horizon else context.again(horizon=steps)(logs)
            for steps in self.check(context)
        }
        level = band_level([*map(headline, reports.values())], report.level, report.seed)
        points = (
            Point(
                steps=steps,
                value=it.value,
                interval=it.interval,
                band=inference.interval(headline(it), level, context.possible(steps)),
                logged_return=it.logged_return,
                verdict=it.verdict,
                reasons=it.reasons,
            )
            for steps, it in reports.items()
        )
        return report.with_section("by-step", ByStep(tuple(points)))
