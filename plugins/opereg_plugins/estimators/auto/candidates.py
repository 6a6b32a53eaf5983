"""The estimators that `auto` chooses among. Each declares its assumptions in its tags."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from opereg import Estimate, InputError, Sample
from opereg.plugin import FEWEST_EFFECTIVE, Tags
from opereg_plugins.estimators.auto.by_features import ByFeatures
from opereg_plugins.estimators.auto.memory import LAGS
from opereg_plugins.estimators.auto.shrinkage import ShrunkDR
from opereg_plugins.estimators.doubly_robust import DoubleRL, WeightedDoublyRobust
from opereg_plugins.estimators.lagged import LaggedDRL
from opereg_plugins.estimators.pooled import PooledDRL
from opereg_plugins.estimators.slates import PseudoInverse, needs_additivity
from opereg_plugins.estimators.stationary import StationaryDRL

BUILT_IN: dict[str, Any] = {
    "drl-stationary": StationaryDRL(),
    "drl-pooled": PooledDRL(),
    "drl": DoubleRL(),
    **{f"drl-lagged:k={k}": LaggedDRL(k=k) for k in LAGS[1:]},
    "wdr": WeightedDoublyRobust(),
}
"""From the one that assumes most to the one that assumes least."""
FOR_SLATES: dict[str, Any] = {"pseudo-inverse": PseudoInverse()}
FOR_FEATURES: dict[str, Any] = {"by-features": ByFeatures()}


class Candidate(NamedTuple):
    """An estimator's answer, and what it rests on."""

    name: str
    tags: Tags
    estimate: Estimate

    @property
    def lag(self) -> float:
        """How many steps back it lets an action matter, beyond the observation."""
        return self.tags.lag if self.tags.markov else math.inf

    @property
    def informed(self) -> bool:
        """Whether its weights rest on enough episodes for its interval to mean anything."""
        size = self.estimate.effective_size
        return math.isfinite(self.estimate.value) and (size is None or size >= FEWEST_EFFECTIVE)

    @property
    def generality(self) -> tuple[bool, float]:
        """Greater for a candidate that assumes less."""
        return not self.tags.fixed_dynamics, self.lag


def usable(sample: Sample, check: Callable[[Any], object]) -> Mapping[str, Any]:
    """The built-in candidates for which `check` raises no `InputError`, no two of them alike."""
    if needs_additivity(sample):
        return FOR_SLATES
    able, refusals = [], []
    for name, estimator in BUILT_IN.items():
        try:
            check(estimator)
            able.append((name, estimator))
        except InputError as error:
            refusals.append(error)
    if not able:
        raise refusals[0] if sample.horizon == math.inf else refusals[-1]
    if sample.horizon == 1:  # one step has no dynamics, so no assumption buys precision
        known = able[-1][0] == "wdr" and sample.log_propensities is not None
        if sample.target.features is not None and "drl-pooled" in dict(able):
            return ({"wdr": ShrunkDR()} if known else {}) | FOR_FEATURES
        return {"wdr": ShrunkDR()} if known else dict(able[-1:])
    pooling = [it for it in able if it[1].tags.fixed_dynamics]
    stepwise = able[len(pooling) :]
    # A lag as long as the episodes gives the last candidate again.
    shorter = [it for it in stepwise[:-1] if it[1].tags.lag + 1 < sample.census.length]
    return dict(pooling[:1] + shorter + stepwise[-1:])
