"""How many episodes would give an interval of a stated width."""

import math
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

from opereg.base.errors import InputError
from opereg.base.jsonable import jsonable
from opereg.contracts.estimate import Estimate
from opereg.stats import inference

NOISE = 2.0
"""The standard errors within which a bias or a gap counts as noise, which more episodes shrink."""


@dataclass(frozen=True)
class Sizing:
    """What it takes to reach `width`, with more episodes of the same logging policy.

    Attributes:
        more, total: the episodes to add, and in all; None where these logs promise no number.
        floor: the width that would remain however many were added; infinite if unbounded.
        clustered: whether episodes have units, so that only those of further units count.
    """

    width: float
    more: int | None
    total: int | None
    floor: float
    clustered: bool = False

    def __str__(self) -> str:
        if self.more == 0:
            return f"The interval is already no wider than {self.width:g}."
        if self.more:
            proviso = ", if they come from new units" if self.clustered else ""
            return (
                f"About {self.more:,} more episodes, {self.total:,} in all, would narrow the "
                f"interval to {self.width:g}{proviso}."
            )
        why = f"about {self.floor:.2g} of it is bias, or what the logs never show"
        if self.floor == math.inf:
            why = "the logs show too little of the target to set a bound"
        return (
            f"More episodes of this logging policy cannot be counted on to narrow the interval to "
            f"{self.width:g}: {why}. Log a policy nearer the target."
        )

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON's types, with None for an infinite floor."""
        return jsonable({**asdict(self), "answer": str(self)})


def check_width(width: Any) -> None:
    if not (isinstance(width, Real) and 0 < float(width) < math.inf):
        raise InputError(f"width is {width!r}. Give the interval's whole length, above 0.")


def check_sizable(method: str) -> None:
    if method != "normal":
        raise InputError(
            f"the number of episodes rests on normal intervals. Leave out interval {method!r}."
        )


def episodes_for(
    estimate: Estimate, shown: tuple[float, float], level: float, n: int, width: float
) -> Sizing:
    """Solve floor + (now - floor) sqrt(n / total) = width, for an interval `shown` from n episodes.

    `now` is its width before it was cut to the possible values, since that is what shrinks.
    """
    check_width(width)
    low, high = inference.interval(estimate, level)
    floor = min(_floor(estimate), high - low) if math.isfinite(high - low) else math.inf
    if shown[1] - shown[0] <= width:
        return Sizing(width, 0, n, floor)
    if floor >= width:
        return Sizing(width, None, None, floor)
    if (ratio := (high - low - floor) / (width - floor)) > 1e100:
        raise InputError(f"no number of episodes gives a width of {width:g}. Ask for a wider one.")
    total = math.ceil(n * ratio**2)
    return Sizing(width, total - n, total, floor, clustered=len(estimate.influence) < n)


def _floor(estimate: Estimate) -> float:
    """The interval's width without its noise."""
    ends = []
    for reading in estimate, *estimate.rivals:
        if not math.isfinite(reading.value):
            continue
        spread = max(estimate.influence.std(ddof=1), reading.influence.std(ddof=1))
        noise = NOISE * spread / math.sqrt(len(reading.influence))
        gap, bias = (
            it * (abs(it) > noise) for it in (reading.value - estimate.value, reading.bias)
        )
        # With nothing unsupported, the allowance is for what these logs missed by chance.
        lasting = abs(bias) + reading.allowance * (reading.unsupported > 0)
        lasting += NOISE * reading.model_error
        ends += [gap - lasting, gap + lasting]
    return float(max(ends) - min(ends))
