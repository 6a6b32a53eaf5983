"""The default estimator: the most efficient one whose assumptions the logs bear out."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opereg import Census, Estimate, Sample
from opereg.contracts import Consumer, Estimator
from opereg.results.diagnostics import ENOUGH_EFFECTIVE, FEWEST_EFFECTIVE, MOSTLY_UNSEEN
from opereg.results.support import uncorrected
from opereg.samples.densities import why_no_ratio
from opereg_plugins.estimators.doubly_robust import DoubleRL
from opereg_plugins.estimators.evidence import BLIND, CONTRADICTION, Evidence, differ
from opereg_plugins.estimators.ladder import LADDER, Rung, usable_rungs
from opereg_plugins.estimators.memory import LAGS, Memory
from opereg_plugins.estimators.nearby import Nearby
from opereg_plugins.estimators.pooled import DRIFT, DRIFTING, PooledDRL
from opereg_plugins.estimators.simulated import goes_its_own_way, steadied, usable_simulation

DOUBT = 0.95
"""The level at which a gap from a rung that assumes less widens the interval."""
WHY_SIMULATED = (
    "Chose simulated; the target acts unlike the logs, and a fitted model predicts held-out "
    "transitions all but exactly."
)
LOOK_BACK = 8
FAR = (
    "The target acts unlike the logs, where features can be wrong without showing it, and no model "
    "could be simulated as a check. Log a policy nearer the target."
)
CORRECTED = "Rewards logged near the target's actions contradict it, and give the value."
NO_BOUND = (
    "The logs hardly show what the target does, and what it earns there need not be like any "
    "logged reward, so they set no bound on its value."
)


@dataclass(frozen=True)
class Auto:
    """Climbs from drl-pooled through drl and drl-lagged to wdr, and stops at the first that holds.

    A rung is passed over when rewards or dynamics change with the step, when residuals depend on
    earlier actions, when it cannot see where the target goes, or when a later rung contradicts it.
    The interval also covers any later rung that casts doubt on the choice. With approximate
    features it always covers the next rung, with which a pooled choice is blended.

    Weights and bootstrapped values are at their worst for a target far from the logging policy.
    For such a one it simulates instead, if a model of the process passes its held-out test.
    A model that fails it still gives the value, where the ladder leaves a far wider interval.
    Without any model, an estimate on features covers drl-lagged with k = 8 too, and has caution.
    """

    def parts(self, sample: Sample, check: Callable[[Consumer], object]) -> dict[str, Estimator]:
        far = sample.horizon > 1 and goes_its_own_way(sample)
        simulation = usable_simulation(check) if far else None
        if simulation and not simulation.rough:
            return {"simulated": simulation}
        rungs = usable_rungs(sample, check)
        parts = {rung.name: rung.estimator for rung in rungs}
        if any(isinstance(it, DoubleRL) for it in parts.values()) and not why_no_ratio(sample):
            pooled = isinstance(rungs[0].estimator, PooledDRL)
            lags = [lag for lag in LAGS if lag + 1 < sample.census.length]
            parts |= {f"memory {lag}": Memory(lag, pooled) for lag in lags}
        if simulation:
            parts["guess"] = simulation
        elif sample.horizon == 1 and why_no_ratio(sample):
            parts["check"] = Nearby()
        elif far:
            looking_back = [rung for rung in rungs if rung.lag <= LOOK_BACK] or rungs
            parts["check"] = looking_back[-1].estimator
        return parts

    def combine(self, estimates: Mapping[str, Estimate], census: Census) -> Estimate:
        if "simulated" in estimates:
            return _bounded(replace(estimates["simulated"], choice=WHY_SIMULATED), census)
        estimate = _bounded(self._climb(estimates, census), census)
        if "check" in estimates and estimate.approximate:
            return _checked(estimate, replace(estimates["check"], allowance=0.0, rivals=()), census)
        drifts = any(DRIFTING in each.notes for each in estimates.values())
        return (
            steadied(estimate, estimates["guess"])
            if "guess" in estimates and not drifts
            else estimate
        )

    def _climb(self, estimates: Mapping[str, Estimate], census: Census) -> Estimate:
        ladder = [(rung, estimates[rung.name]) for rung in LADDER if rung.name in estimates]
        memories = {lag: estimates[key] for lag in LAGS if (key := f"memory {lag}") in estimates}
        evidence = Evidence(memories, any(estimate.approximate for _, estimate in ladder))
        could_pool, drift = ladder[0][0].pools, dict(ladder[0][1].diagnostics).get(DRIFT)

        objections: dict[str, str] = {}
        blind = []  # estimates that know of places the logs do not show
        while len(ladder) > 1 and (objection := evidence.against(ladder)):
            rung, estimate = ladder.pop(0)
            objections[rung.name] = objection
            if objection == BLIND:
                blind.append(estimate)

        (rung, estimate), later = ladder[0], [other for _, other in ladder[1:]]
        name, rivals = rung.name, _rivals(census, rung, estimate, later, evidence.approximate)
        if rung.pools and later and evidence.approximate:
            name, estimate = (
                f"a blend of {name} and {ladder[1][0].name}",
                _blend(estimate, later[0]),
            )
            # Features fill in actions that were never logged; only action ratios notice the gap.
            if later[0].unsupported:
                blind.append(later[0])

        figures = dict(estimate.diagnostics) | ({} if drift is None else {DRIFT: drift})
        figures |= evidence.figures()
        return replace(
            estimate,
            value=float(np.clip(estimate.value, *census.limits[:, 0])),
            unsupported=max(each.unsupported for each in (estimate, *blind)),
            rivals=(*estimate.rivals, *rivals, *blind),
            choice=_explain(name, objections, could_pool or census.horizon == 1),
            diagnostics=tuple(figures.items()),
        )


def _checked(estimate: Estimate, check: Estimate, census: Census) -> Estimate:
    """An estimate on features far from the logs, with an interval that covers its check's too."""
    notes = *estimate.notes, FAR
    if census.horizon == 1 and differ(estimate, check, CONTRADICTION):
        own = replace(estimate, value=check.value, influence=check.influence)
        return replace(
            own, rivals=(estimate,), notes=notes, choice=f"{estimate.choice} {CORRECTED}"
        )
    return replace(estimate, rivals=(*estimate.rivals, check), notes=notes)


def _bounded(estimate: Estimate, census: Census) -> Estimate:
    """The estimate, with no bound at all where the logs hardly show what the target does."""
    few = _worth_less(estimate, min(FEWEST_EFFECTIVE, census.n_episodes / 10))
    if few or estimate.unsupported > MOSTLY_UNSEEN:
        return replace(estimate, allowance=math.inf, notes=(NO_BOUND, *estimate.notes))
    return estimate


def _rivals(
    census: Census, rung: Rung, chosen: Estimate, later: Sequence[Estimate], approximate: bool
) -> list[Estimate]:
    """What else the interval must cover, as sampling error alone."""
    rivals = [other for other in later if differ(chosen, other, DOUBT)][:1]
    if approximate:
        rivals += [chosen, *later[:1]]
    if not rung.pools and _worth_less(chosen, min(ENOUGH_EFFECTIVE, census.n_episodes / 4)):
        # Few episodes understate their own spread.
        rivals += [uncorrected(chosen), *later[:1]]
    return [replace(rival, allowance=0.0, rivals=()) for rival in rivals]


def _blend(first: Estimate, second: Estimate) -> Estimate:
    """Their mean by precision. Their approximation errors differ, so these partly cancel."""
    variances = np.var(first.influence), np.var(second.influence)
    share = variances[0] / sum(variances) if sum(variances) else 0.0
    return replace(
        first,
        value=first.value + share * (second.value - first.value),
        influence=first.influence + share * (second.influence - first.influence),
        notes=second.notes,
    )


def _worth_less(estimate: Estimate, episodes: float) -> bool:
    return estimate.effective_size is not None and estimate.effective_size < episodes


def _explain(name: str, objections: Mapping[str, str], could_pool: bool) -> str:
    why = [] if could_pool else ["the steps cannot be pooled with this target or learner"]
    for objection in dict.fromkeys(objections.values()):
        rungs = [rung for rung, its in objections.items() if its == objection]
        why.append(f"not {', '.join(rungs)}: {objection}")
    return f"Chose {name}; {'; '.join(why) or 'no test found its assumptions broken'}."
