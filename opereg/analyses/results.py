"""The results of the analyses of subgroups and of hidden confounding."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from opereg.analyses.base import Figure
from opereg.contracts.estimate import Verdict


@dataclass(frozen=True, kw_only=True)
class Subgroup:
    """The target's value from one group's initial states. NaN where `reasons` say it has none.

    Attributes:
        share: the group's share of the episodes.
        logged_return: the logging policy's value in the group, where the logs show it.
    """

    n_episodes: int
    share: float
    value: float = math.nan
    stderr: float = math.nan
    interval: tuple[float, float] = (math.nan, math.nan)
    logged_return: float | None = None
    verdict: Verdict = "unreliable"
    reasons: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Subgroups(Mapping[str, Subgroup]):
    """Each group by its label. `by` says what they were formed by."""

    by: str
    groups: Mapping[str, Subgroup]

    def __getitem__(self, label: Any) -> Subgroup:
        return self.groups[str(label)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    def to_dict(self) -> dict[str, Any]:
        groups = [{"label": label, **asdict(group)} for label, group in self.items()]
        return {"by": self.by, "groups": groups}

    def lines(self) -> list[str]:
        lines = [f"By {self.by}:"]
        for label, it in self.items():
            answer = Figure(it.value, it.interval) if math.isfinite(it.value) else "no answer"
            why = f". {it.reasons[0]}" * (it.verdict != "reliable")
            lines.append(f"{label} ({it.share:.0%} of episodes): {answer}, {it.verdict}{why}")
        return lines


@dataclass(frozen=True, kw_only=True)
class Flip:
    """How much confounding would overturn the conclusion against one reference.

    Attributes:
        against: "the logging policy" or "the threshold", whose value is `reference`.
        conclusion: "better", "worse", or "unclear" if the interval holds the reference already.
        factor: where the bound meets the reference; inf if at none of the factors tried.
        factor_with_error: where the bound's interval does, which comes sooner.
    """

    against: str
    reference: float
    conclusion: str
    factor: float
    factor_with_error: float


@dataclass(frozen=True, kw_only=True)
class Sensitivity:
    """Bounds on the value if the true action odds are off by up to each of `factors`, from 1.

    Attributes:
        lower, upper: the estimated bounds.
        intervals: from below the lower bound to above the upper, by their sampling error.
    """

    factors: tuple[float, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]
    intervals: tuple[tuple[float, float], ...]
    flips: tuple[Flip, ...]
    assumption: str = (
        "The process is Markov in the observation, and what is hidden is drawn afresh at each step."
    )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def lines(self) -> list[str]:
        rows = zip(self.factors, self.lower, self.upper, self.intervals, strict=True)
        lines = [
            f"odds off by up to {factor:g}: {low:.4g} to {high:.4g} "
            f"({ends[0]:.4g} to {ends[1]:.4g} with sampling error)"
            for factor, low, high, ends in list(rows)[1:]
        ]
        return [*lines, *self.conclusions(), self.assumption]

    def conclusions(self) -> list[str]:
        """A sentence for each of `flips`."""
        return [self._sentence(flip) for flip in self.flips]

    def _sentence(self, flip: Flip) -> str:
        reference = f"{flip.against} ({flip.reference:.4g})"
        if flip.conclusion == "unclear":
            return f"Even without confounding, the logs cannot tell the target from {reference}."
        claim, last = f"The target is {flip.conclusion} than {reference}", self.factors[-1]
        if flip.factor_with_error == math.inf:
            return f"{claim} at every factor up to {last:g}."
        point = f"{flip.factor:.3g}" if math.isfinite(flip.factor) else f"over {last:g}"
        return (
            f"{claim} up to a factor of {flip.factor_with_error:.3g}, "
            f"or {point} without sampling error."
        )
