"""What a component says of itself."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from opereg.base.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Tags:
    """What a component assumes and can do: its optional attribute `tags`.

    Attributes:
        markov: it assumes that the observation holds all that matters of the past, so it is
            refused a target or a learner that reads the history.
        lag: with `markov`, how many earlier actions it lets matter beyond the observation.
        fixed_dynamics: it assumes that rewards and dynamics are the same at every step.
        smooth_model: it assumes that a smooth model of the dynamics holds beyond the logs.
        runs_target: it runs the target itself, which may then read the history despite `markov`.
        propensities: it weighs by action ratios, and so leans on right propensities.
        additive: it assumes that a slate's mean reward is a sum over its slots.
        history: a learner reads more than the current observation.
        relative: a behaviour learner serves a target that is `Target.relative`.
        streams: it works on each block of long logs. A learner may name the roles that do.
        sample_weights: it honours the episodes' sampling weights. Without this it is refused
            weighted logs, unless it is an estimator that returns what `opereg.score` gave it.
    """

    markov: bool = False
    lag: int = 0
    fixed_dynamics: bool = False
    smooth_model: bool = False
    runs_target: bool = False
    propensities: bool = False
    additive: bool = False
    history: bool = False
    relative: bool = False
    streams: bool | tuple[str, ...] = False
    sample_weights: bool = False

    @classmethod
    def of(cls, component: Any) -> Tags:
        """Without a record, a component may set single fields as attributes: `markov = True`."""
        names = {field.name for field in fields(cls)} & set(dir(component))
        tags = getattr(component, "tags", None) or cls(**{n: getattr(component, n) for n in names})
        if not isinstance(tags, cls):
            raise InputError(f"{type(component).__name__}.tags is {tags!r}. Give a Tags.")
        return tags

    def streams_in(self, role: str) -> bool:
        """Whether a learner's model of this role works on any block."""
        return self.streams if isinstance(self.streams, bool) else role in self.streams


@dataclass(frozen=True, kw_only=True)
class Claims:
    """An estimator's or learner's optional attribute `claims`. Only the checks read it.

    Attributes:
        exact: on logs without sampling noise, an estimator with the right nuisances gives the
            true value, and a learner the true nuisance. By default only estimators claim that.
        robust_to: an estimator stays exact with a wrong "q", or with a wrong "ratio" (action
            ratios included), while the other is right. Both make it doubly robust.
        tolerance: the greatest error that counts as exact, where rewards are about 1.
        any_order: reordering the episodes changes nothing. False for a fit that draws rows.
        cross_fitted: no held-out outcome reaches a learner's model.
    """

    exact: bool | None = None
    robust_to: tuple[str, ...] = ()
    tolerance: float = 1e-8
    any_order: bool = True
    cross_fitted: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.robust_to, tuple) and set(self.robust_to) <= {"q", "ratio"}):
            raise InputError(f"robust_to is {self.robust_to!r}. Give a tuple of 'q' and 'ratio'.")
