"""The default estimator: the most efficient one whose assumptions the logs bear out."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from opereg import Census, Estimate, InputError, Sample
from opereg.plugin import FEWEST_EFFECTIVE, MOSTLY_UNSEEN, Consumer, Estimator, why_no_ratio
from opereg_plugins.estimators.climbing import climb, climbing_parts, worth_less
from opereg_plugins.estimators.ladder import LADDER, usable_rungs
from opereg_plugins.estimators.nearby import Nearby
from opereg_plugins.estimators.pooled import DRIFTING
from opereg_plugins.estimators.second_opinions import with_check, with_guess, with_nearby
from opereg_plugins.estimators.simulated import HIDDEN, Simulated

APART = 1.3
"""A target is far if it agrees with its own draws this many times as often as with the logs."""
GREEDY, HARDLY_ANY = 0.99, 0.01
LOOK_BACK = 8
"""The lag of the rung that checks features where no model can."""
WHY_SIMULATED = (
    "Chose simulated; the target acts unlike the logs, and a fitted model predicts held-out "
    "transitions all but exactly."
)
NO_BOUND = (
    "The logs hardly show what the target does, and what it earns there need not be like any "
    "logged reward, so they set no bound on its value."
)


@dataclass(frozen=True)
class Auto:
    """Chooses in three moves.

    1. Weights and bootstrapped values are at their worst for a target far from the logging
       policy. For such a one it simulates, if a model of the process passes its held-out test.
    2. Otherwise it climbs from drl-pooled through drl and drl-lagged to wdr, and stops at the
       first that holds.
    3. Far from the logs, features can be wrong without showing it, so it takes a second opinion:
       from the model that failed its test; from a rung that looks further back, if there is no
       model or it tells of a hidden state; or on one step from the rewards logged nearby.
    """

    def parts(self, sample: Sample, check: Callable[[Consumer], object]) -> dict[str, Estimator]:
        far = sample.horizon > 1 and _goes_its_own_way(sample)
        if far and _can_run(Simulated(), check):
            return {"simulated": Simulated()}

        rungs = usable_rungs(sample, check)
        parts = climbing_parts(sample, rungs)

        if far:
            if _can_run(Simulated(rough=True), check):
                parts["guess"] = Simulated(rough=True)
            looking_back = [rung for rung in rungs if rung.lag <= LOOK_BACK] or rungs
            parts["check"] = looking_back[-1].estimator
        elif sample.horizon == 1 and why_no_ratio(sample):
            parts["nearby"] = Nearby()
        return parts

    def combine(self, estimates: Mapping[str, Estimate], census: Census) -> Estimate:
        if "simulated" in estimates:
            return _bounded(replace(estimates["simulated"], choice=WHY_SIMULATED), census)

        drifts = any(DRIFTING in each.notes for each in estimates.values())
        estimate = _bounded(climb(_unpooled(estimates) if drifts else estimates, census), census)

        guess, check = estimates.get("guess"), estimates.get("check")
        if guess and check and HIDDEN in guess.notes:
            estimate = with_check(estimate, check, HIDDEN)
        if guess:
            return estimate if drifts else with_guess(estimate, guess)
        if check and estimate.approximate:
            return with_check(estimate, check)
        if "nearby" in estimates and estimate.approximate:
            return with_nearby(estimate, estimates["nearby"])
        return estimate


def _goes_its_own_way(sample: Sample) -> bool:
    """Whether the target agrees far less with the logged actions than with its own draws.

    Continuous actions always differ enough for their ratios to multiply out of bounds. So do a
    greedy target's, however often it agrees, if episodes are so long that hardly any follows it.
    """
    if not sample.discrete:
        return True
    table, rows = sample.target.table, sample.target.rows[: sample.n_steps]
    own = np.einsum("sa,sa->s", table, table)[rows].mean()
    agreed = table[rows, sample.actions].mean()
    followed = agreed ** (sample.n_steps / sample.n_episodes)
    return own > APART * agreed or (own > GREEDY and followed < HARDLY_ANY)


def _can_run(estimator: Estimator, check: Callable[[Consumer], object]) -> bool:
    with suppress(InputError):
        check(estimator)
        return True
    return False


def _unpooled(estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
    """Tell the rungs that pool of a change with the step, which a model may see before they do."""
    told = dict(estimates)
    for rung in LADDER:
        pooled = estimates.get(rung.name)
        if rung.pools and pooled and DRIFTING not in pooled.notes:
            told[rung.name] = replace(pooled, allowance=math.inf, notes=(DRIFTING, *pooled.notes))
    return told


def _bounded(estimate: Estimate, census: Census) -> Estimate:
    """The estimate, with no bound at all where the logs hardly show what the target does."""
    few = worth_less(estimate, min(FEWEST_EFFECTIVE, census.n_episodes / 10))
    if few or estimate.unsupported > MOSTLY_UNSEEN:
        return replace(estimate, allowance=math.inf, notes=(NO_BOUND, *estimate.notes))
    return estimate
