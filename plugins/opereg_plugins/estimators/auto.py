"""The default estimator: the most efficient one whose assumptions the logs bear out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opereg import Estimate, InputError, Need
from opereg.contracts import Estimator, PooledValues
from opereg.crossfit import Nuisances
from opereg.diagnostics import FEWEST_EFFECTIVE, MOSTLY_UNSEEN
from opereg.inference import interval, standard_error
from opereg.sample import Sample
from opereg.score import residuals
from opereg_plugins.estimators import memory
from opereg_plugins.estimators.doubly_robust import DoubleRL, WeightedDoublyRobust
from opereg_plugins.estimators.lagged import LaggedDRL
from opereg_plugins.estimators.pooled import PooledDRL
from opereg_plugins.estimators.stationary import StationaryDRL

REJECT, DOUBT = 0.9995, 0.95
"""The levels at which a gap from a rung that assumes less rules one out, or widens its interval."""
BLIND = "the target takes actions that the logs seldom or never show in those states"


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
    *(Rung(f"drl-lagged:k={k}", LaggedDRL(k=k), lag=k) for k in memory.LAGS[1:]),
    Rung("wdr", WeightedDoublyRobust(), lag=math.inf),
)


@dataclass(frozen=True)
class Auto:
    """Climbs from drl-pooled through drl and drl-lagged to wdr, and stops at the first that holds.

    A rung is passed over when rewards or dynamics change with the step, when residuals depend on
    earlier actions, when it cannot see where the target goes, or when a later rung contradicts it.
    The interval also covers any later rung that casts doubt on the choice. With approximate
    features it always covers the next rung, with which a pooled choice is blended.
    """

    def needs(self, sample: Sample) -> Sequence[Need]:
        rungs = _rungs(sample, lambda estimator: estimator.needs(sample))
        roles = [role for rung in rungs for role in rung.estimator.needs(sample)]
        return [Need(str(role), optional=len(rungs) > 1) for role in roles]

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        rungs = _rungs(sample, nuisances.roles.needs_of)
        ladder = [(rung, rung.estimator.estimate(sample, nuisances)) for rung in rungs]
        evidence = _Evidence.gather(sample, nuisances, rungs)
        passed_over: dict[str, list[str]] = {}
        blind: list[Estimate] = []
        while len(ladder) > 1 and (objection := evidence.against(ladder)):
            rung, estimate = ladder.pop(0)
            passed_over.setdefault(objection, []).append(rung.name)
            blind += [estimate] * (objection == BLIND)
        (rung, estimate), later = ladder[0], [other for _, other in ladder[1:]]
        name, doubts = rung.name, [other for other in later if _differ(estimate, other, DOUBT)][:1]
        if later and evidence.approximate:
            doubts += [estimate, later[0]]
            if rung.pools:
                name, estimate = f"a blend of {name} and {ladder[1][0].name}", _blend(*doubts[-2:])
            # Features fill in actions that were never logged; only action ratios notice the gap.
            blind += [later[0]] * (rung.pools and later[0].unsupported > 0)
        if not rung.pools and estimate.values and _size(estimate) < min(100, sample.n_episodes / 4):
            # Few episodes understate their own spread, so the uncorrected value is a rival too.
            doubts += [Estimate(estimate.values.v[sample.starts].mean(), estimate.influence)]
            doubts += later[:1]
        rivals = [replace(other, allowance=0.0, rivals=()) for other in doubts]
        why = [f"not {', '.join(names)}: {objection}" for objection, names in passed_over.items()]
        if sample.horizon > 1 and not rungs[0].pools:
            why.insert(0, "the steps cannot be pooled with this target or learner")
        why = why or ["no test found its assumptions broken"]
        estimate = replace(
            estimate,
            value=float(np.clip(estimate.value, *sample.value_range(0))),
            unsupported=max(each.unsupported for each in (estimate, *blind)),
            rivals=(*estimate.rivals, *rivals, *blind),
            choice=f"Chose {name}; {'; '.join(why)}.",
            diagnostics=(*estimate.diagnostics, *evidence.figures()),
        )
        return _unbounded(estimate) if _out_of_reach(estimate, sample) else estimate


@dataclass(frozen=True)
class _Evidence:
    """What the direct tests found. They have more power than comparing noisy estimates."""

    memories: Sequence[memory.Memory] = ()
    pooled: PooledValues | None = None
    approximate: bool = False

    @classmethod
    def gather(cls, sample: Sample, nuisances: Nuisances, rungs: Sequence[Rung]) -> _Evidence:
        if not any(isinstance(rung.estimator, DoubleRL) for rung in rungs):
            return cls()
        errors = residuals(sample, nuisances.q)
        pooled = nuisances["pooled_q"] if isinstance(rungs[0].estimator, PooledDRL) else None
        if pooled is not None:
            errors = errors * ~pooled.novel  # there they show a gap in the logs, not a memory
        approximate = nuisances.marginal_ratio.approximate or bool(pooled and pooled.approximate)
        return cls(
            memory.find_memory(sample, nuisances.log_action_ratio, errors), pooled, approximate
        )

    def against(self, ladder: Sequence[tuple[Rung, Estimate]]) -> str | None:
        """Why the ladder's first rung should be passed over, if it should."""
        (rung, estimate), *later = ladder
        # Approximate features leave some memory in the residuals even of a Markov process.
        # Climbing past drl costs more precision, so it takes more.
        harmless = standard_error(estimate) * (
            (2 if rung.pools else 4) if self.approximate else 0.1
        )
        for lag, bias, z in self.memories:
            if lag >= rung.lag and abs(z) > memory.SIGNIFICANT and abs(bias) > harmless:
                return "earlier actions matter beyond the observation"
        if rung.pools and self.pooled is not None and self.pooled.drift:
            return "rewards or dynamics change with the step"
        for other_rung, other in later:
            # Rungs that share an approximate ratio cannot tell which of them is off.
            decisive = rung.pools or other_rung.lag == math.inf or not self.approximate
            if decisive and _differ(estimate, other, REJECT):
                return f"{other_rung.name}, which assumes less, contradicts it"
        if rung.pools and _width(estimate) > 1.4 * _width(later[0][1]):
            return BLIND
        return None

    def figures(self) -> Iterator[tuple[str, float]]:
        if self.pooled is not None:
            yield "z of change with the step", self.pooled.drift_z
        if self.memories:
            yield "z of memory", max(abs(found.z) for found in self.memories)


def _rungs(sample: Sample, check: Callable[[Estimator], object]) -> list[Rung]:
    """Those that pass `check`, each different from the next."""
    usable, refusals = [], []
    for rung in LADDER:
        try:
            check(rung.estimator)
        except InputError as error:
            refusals.append(error)
        else:
            usable += [rung] * (rung.lag + 1 < sample.horizon or rung.lag == math.inf)
    if not usable:
        raise refusals[0] if sample.horizon == math.inf else refusals[-1]
    stepwise = [rung for rung in usable if not rung.pools]
    distinct = [rung for rung in stepwise[:-1] if rung.lag + 1 < sample.length] + stepwise[-1:]
    return usable[:1] * usable[0].pools + distinct


def _blend(first: Estimate, second: Estimate) -> Estimate:
    """Their mean by precision. Their approximation errors differ, so these partly cancel."""
    variances = np.var(first.influence), np.var(second.influence)
    share = variances[0] / sum(variances) if sum(variances) else 0.0
    return replace(
        first,
        value=first.value + share * (second.value - first.value),
        influence=first.influence + share * (second.influence - first.influence),
    )


def _out_of_reach(estimate: Estimate, sample: Sample) -> bool:
    few = _size(estimate) < min(FEWEST_EFFECTIVE, sample.n_episodes / 10)
    return few or estimate.unsupported > MOSTLY_UNSEEN


def _size(estimate: Estimate) -> float:
    return estimate.effective_size or 0.0


def _unbounded(estimate: Estimate) -> Estimate:
    note = (
        "The logs hardly show what the target does, and what it earns there need not be like any "
        "logged reward, so they set no bound on its value."
    )
    return replace(estimate, allowance=math.inf, notes=(note, *estimate.notes))


def _differ(estimate: Estimate, other: Estimate, level: float) -> bool:
    """Whether their gap is beyond chance. They share folds, so its influence is the difference."""
    gap = Estimate(
        estimate.value - other.value,
        estimate.influence - other.influence,
        allowance=estimate.allowance + other.allowance + 1e-9 * abs(estimate.value),
    )
    low, high = interval(gap, level)
    return low > 0 or high < 0


def _width(estimate: Estimate) -> float:
    low, high = interval(estimate, 0.95)
    return high - low
