"""The estimators that `auto` chooses among, from the most assumed to the least."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from opereg import InputError, Sample
from opereg.plugin import Estimator
from opereg_plugins.estimators.doubly_robust import DoubleRL, WeightedDoublyRobust
from opereg_plugins.estimators.lagged import LaggedDRL
from opereg_plugins.estimators.memory import LAGS
from opereg_plugins.estimators.pooled import PooledDRL
from opereg_plugins.estimators.stationary import StationaryDRL


@dataclass(frozen=True)
class Rung:
    """`lag` is how many steps back it lets an action matter, beyond the observation."""

    name: str
    estimator: Estimator
    lag: float = 0
    pools: bool = False


LADDER = (
    Rung("drl-stationary", StationaryDRL(), pools=True),
    Rung("drl-pooled", PooledDRL(), pools=True),
    Rung("drl", DoubleRL()),
    *(Rung(f"drl-lagged:k={k}", LaggedDRL(k=k), lag=k) for k in LAGS[1:]),
    Rung("wdr", WeightedDoublyRobust(), lag=math.inf),
)


def usable_rungs(sample: Sample, check: Callable[[Estimator], object]) -> list[Rung]:
    """Those for which `check` raises no `InputError`, each different from the next."""
    usable, refusals = [], []
    for rung in LADDER:
        try:
            check(rung.estimator)
        except InputError as error:
            refusals.append(error)
            continue
        usable.append(rung)
    if not usable:
        raise refusals[0] if sample.horizon == math.inf else refusals[-1]
    if sample.horizon == 1:  # one step has no dynamics, so no assumption buys precision
        return usable[-1:]
    pooling = [rung for rung in usable if rung.pools]
    stepwise = [rung for rung in usable if not rung.pools]
    # A lag as long as the episodes gives the last rung again.
    shorter = [rung for rung in stepwise[:-1] if rung.lag + 1 < sample.census.length]
    return pooling[:1] + shorter + stepwise[-1:]
