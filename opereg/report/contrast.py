"""One policy against another: their difference, and their ratio."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from scipy.optimize import brentq

from opereg.base.text import visible
from opereg.contracts.estimate import Estimate
from opereg.report.differences import Difference, headline, scaled, subtract
from opereg.report.report import Report
from opereg.report.wording import digits
from opereg.stats import inference

LARGEST_FACTOR = 1e4
"""A ratio's interval that reaches this many times past its value has no upper end."""


class Ratio(NamedTuple):
    value: float
    interval: tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False)
class Contrast:
    """`policy` against another, or where `against` is None, against the logging policy.

    Attributes:
        difference: with its own interval, for a contrast that was chosen before seeing the results.
        simultaneous: with the interval that holds together with all others of the comparison.
        ratio: with its own interval; None unless both values are positive.
    """

    policy: str
    against: str | None
    difference: Difference
    simultaneous: Difference
    ratio: Ratio | None

    def lines(self) -> list[str]:
        value, own, _ = digits(self.difference)
        lines = [
            f"{self.policy} against {self.against or 'the logging policy'}",
            f"difference {value} ({self.difference.level * 100:g}% interval {own}; "
            f"{digits(self.simultaneous)[1]} together with all other differences)",
        ]
        if self.ratio:
            low, high = self.ratio.interval
            lines.append(f"ratio {self.ratio.value:.3g} ({low:.3g} to {high:.3g})")
        if not self.difference.trusted:
            lines.append("An estimate behind this is unreliable, so it supports no claim.")
        return lines

    def __repr__(self) -> str:
        return "\n".join(map(visible, self.lines()))

    def to_dict(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "against": self.against,
            **self.difference.figures(),
            "simultaneous_interval": self.simultaneous.interval,
            "ratio": self.ratio and self.ratio._asdict(),
        }


def ratio_of(report: Report, other: Report | None) -> Ratio | None:
    """Fieller's interval: every r at which that of first - r second holds 0.

    So whatever widens a difference widens the ratio. It is None where either value may be negative.
    """
    first, second = headline(report), headline(other) if other else report.logged
    reports = [it for it in (report, other) if it]
    if second is None or report.shares or not all(it.interval[0] >= 0 for it in reports):
        return None
    if not (first.value > 0 and second.value > 0):
        return None
    value = float(first.value / second.value)
    if first is second:
        return Ratio(value, (value, value))
    low, high = (_end(first, second, report.level, value, it * value) for it in (0, LARGEST_FACTOR))
    return Ratio(value, (low or 0.0, math.inf if high is None else high))


def _end(first: Estimate, second: Estimate, level: float, value: float, far: float) -> float | None:
    """The ratio between `value` and `far` at which 0 leaves the interval, if it does."""

    def outside(ratio: float) -> float:
        low, high = inference.interval(subtract(first, scaled(second, ratio)), level)
        return max(low, -high)

    if not outside(far) > 0:
        return None
    return value if outside(value) >= 0 else brentq(outside, value, far, xtol=1e-6 * value)
