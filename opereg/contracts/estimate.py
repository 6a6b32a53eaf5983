"""What an estimator returns for n episodes, and its reasons for doubt."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from opereg.base.arrays import Additive, Array
from opereg.contracts.tags import Tags
from opereg.data.census import Census

Verdict: TypeAlias = Literal["reliable", "caution", "unreliable"]


class Finding(NamedTuple):
    """A reason for doubt.

    Attributes:
        code: what programs compare, such as "drift".
        severity: the best verdict that it leaves possible.
        message: what is wrong and what to do, for people.
    """

    code: str
    severity: Literal["caution", "unreliable"]
    message: str


class Bounds(NamedTuple):
    """The least n times variance of any regular estimator from n episodes; inf if there is none.

    Attributes:
        nmdp: when rewards and transitions may depend on the whole history.
        mdp: when they depend on the state, the action and the step.
        pooled: when they depend on the state and the action alone; NaN if that is unknown.
    """

    nmdp: float
    mdp: float
    pooled: float


@dataclass(frozen=True, eq=False)
class Fit(Additive):
    """How well q fits: sums over rows of 1, e^2, y and y^2, then of v_0 and 1.

    y is the outcome q + e, less any part that only the origin of the rewards decides.
    """

    rows: float
    squared_errors: float
    outcomes: float
    squared_outcomes: float
    initial: float
    starts: float


class Support(Protocol):
    """Sums over episodes that show how much of the target's behaviour the logs reach."""

    def __add__(self, other: Any) -> Support: ...

    def settle(self, estimate: Estimate, census: Census) -> Estimate:
        """The whole logs' estimate, with its allowance, effective size and findings filled in."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """What an estimator returns.

    Attributes:
        value: the estimate; NaN where the logs give this estimator no answer.
        influence: (n,) the influence function at each episode, such that value - truth is about
            their mean. Only their differences count. With sampling weights, each is the episode's
            weight times its own score's distance from the value.
        bias: value minus the centre that `influence` describes, for a plug-in estimator.
        allowance: how far off it may be, past sampling error, because of what the target does
            and the logs never show. Infinite where they set no bound.
        unsupported: the share of the target's episodes that leave the logs' reach.
        effective_size: how many equally weighted episodes the weights are worth.
        sizes_by_step: the same for each step's weights.
        inflation: how many times the spread of `influence` the true one is, where the logs lack
            their share of large weights.
        support: sums from which the core works out the last five, once it has every block's.
        model_error: the standard deviation of a fitted model's error, past sampling error. Unlike
            `bias` it has no known sign, so it does not cancel in a difference.
        censoring: on a block, what `opereg.score` leaves for the core to add to `influence`.
        scored: the value as `opereg.score` gave it. While `value` is still that, the core knows
            that it honours sampling weights.
        mass: (n,) each episode's total weight, its sampling weight aside, for diagnostics.
        leverage: (n,) how far the value moves if a typical residual of the episode grows by 1.
        moments: sums over the residuals, from which the core works out `event_sizes`.
        event_sizes: how far below and above 0 a residual lies when something rare happens. The
            interval has room for such events where none has happened yet.
        fit: how well the q behind the estimate fits, for diagnostics.
        approximate: whether its nuisances come from features that need not hold the truth.
        rivals: other estimates that may be the right one; the interval covers theirs too.
        choice: for an estimator that picks among others, what it chose and why.
        assumes: for such an estimator, the tags of what it chose.
        findings: reasons for doubt.
        notes: sentences, each of which counts as a finding with the code "note".
        diagnostics: further figures for the report, by name.
    """

    value: float
    influence: Array
    bias: float = 0.0
    allowance: float = 0.0
    unsupported: float = 0.0
    effective_size: float | None = None
    sizes_by_step: tuple[float, ...] = ()
    support: Support | None = None
    censoring: Any = None
    scored: float | None = None
    mass: Array | None = None
    leverage: Array | None = None
    moments: Any = None
    event_sizes: tuple[float, float] = (0.0, 0.0)
    fit: Fit | None = None
    approximate: bool = False
    rivals: tuple[Estimate, ...] = ()
    choice: str | None = None
    assumes: Tags | None = None
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    diagnostics: tuple[tuple[str, float], ...] = ()
    inflation: float = 1.0
    model_error: float = 0.0

    def found(self, code: str) -> bool:
        """Whether one of its findings has this code."""
        return any(finding.code == code for finding in self.findings)

    def uncorrected(self) -> Estimate:
        """The direct method's mean of v_0, with the spread of this estimate that corrects it."""
        value = self.fit.initial / self.fit.starts if self.fit else self.value
        return Estimate(value, self.influence)

    def doubted(self, *findings: Finding) -> Estimate:
        """The same estimate, with these findings too."""
        return replace(self, findings=tuple(dict.fromkeys((*self.findings, *findings))))
