"""Climb the ladder of estimators, and stop at the first rung that nothing speaks against."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from opereg import Census, Estimate, Sample
from opereg.plugin import ENOUGH_EFFECTIVE, Estimator, uncorrected, why_no_ratio
from opereg_plugins.estimators.doubly_robust import DoubleRL
from opereg_plugins.estimators.evidence import BLIND, Evidence, differ
from opereg_plugins.estimators.ladder import LADDER, Rung
from opereg_plugins.estimators.memory import LAGS, Memory
from opereg_plugins.estimators.pooled import DRIFT, DRIFTING, PooledDRL

DOUBT = 0.95
"""The level at which a gap from a rung that assumes less widens the interval."""


def climbing_parts(sample: Sample, rungs: Sequence[Rung]) -> dict[str, Estimator]:
    """The rungs, and the tests of whether earlier actions matter, by the names `climb` reads."""
    parts = {rung.name: rung.estimator for rung in rungs}
    if any(isinstance(it, DoubleRL) for it in parts.values()) and not why_no_ratio(sample):
        pooled = isinstance(rungs[0].estimator, PooledDRL)
        lags = [lag for lag in LAGS if lag + 1 < sample.census.length]
        parts |= {f"memory {lag}": Memory(lag, pooled) for lag in lags}
    return parts


def climb(estimates: Mapping[str, Estimate], census: Census) -> Estimate:
    """The first rung that holds, with an interval that covers any later one that casts doubt.

    A rung is passed over when rewards or dynamics change with the step, when residuals depend on
    earlier actions, when it cannot see where the target goes, or when a later rung contradicts it.
    With approximate features the interval always covers the next rung, with which a pooled choice
    is blended.
    """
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
        name = f"a blend of {name} and {ladder[1][0].name}"
        estimate = _blend(estimate, later[0])
        # Features fill in actions that were never logged; only action ratios notice the gap.
        if later[0].unsupported:
            blind.append(later[0])

    if DRIFTING in estimate.notes:
        choice = f"Chose {name}, though its assumptions are broken, since no other can run."
    else:
        choice = _explain(name, objections, could_pool or census.horizon == 1)
    figures = dict(estimate.diagnostics) | ({} if drift is None else {DRIFT: drift})
    figures |= evidence.figures()
    return replace(
        estimate,
        value=float(np.clip(estimate.value, *census.limits[:, 0])),
        unsupported=max(each.unsupported for each in (estimate, *blind)),
        rivals=(*estimate.rivals, *rivals, *blind),
        choice=choice,
        diagnostics=tuple(figures.items()),
    )


def _rivals(
    census: Census, rung: Rung, chosen: Estimate, later: Sequence[Estimate], approximate: bool
) -> list[Estimate]:
    """What else the interval must cover, as sampling error alone."""
    rivals = [other for other in later if differ(chosen, other, DOUBT)][:1]
    if approximate:
        rivals += [chosen, *later[:1]]
    if not rung.pools and worth_less(chosen, min(ENOUGH_EFFECTIVE, census.n_episodes / 4)):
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


def worth_less(estimate: Estimate, episodes: float) -> bool:
    return estimate.effective_size is not None and estimate.effective_size < episodes


def _explain(name: str, objections: Mapping[str, str], could_pool: bool) -> str:
    why = [] if could_pool else ["the steps cannot be pooled with this target or learner"]
    for objection in dict.fromkeys(objections.values()):
        rungs = [rung for rung, its in objections.items() if its == objection]
        why.append(f"not {', '.join(rungs)}: {objection}")
    return f"Chose {name}; {'; '.join(why) or 'no test found its assumptions broken'}."
