"""Rollouts in a fitted model, for a target that goes its own way in a deterministic process."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opereg import Estimate
from opereg.nuisances import Nuisances
from opereg.sample import Sample
from opereg.score import mean_score

MODELLED = (
    "The value comes from running the target in a model fitted to the logs. Held-out episodes "
    "bear the model out, but only where the logs go."
)
APART_DISCRETE, APART_CONTINUOUS = 1.3, 3.0


@dataclass(frozen=True)
class Simulated:
    """mean of sum_t g^t r_t over episodes simulated from the logged initial states.

    Needs fixed, smooth dynamics that are all but deterministic, which its learner tests, and no
    propensities. The interval allows for the gap between two models, and for whatever could be
    earned after a simulated episode leaves the logged states and actions.
    """

    markov = streams = True

    def needs(self, sample: Sample) -> Sequence[str]:
        return ("simulated_q",)

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        rollouts = nuisances["simulated_q"]
        return replace(
            mean_score(sample, rollouts.scores),
            allowance=rollouts.gap + rollouts.at_stake,
            unsupported=rollouts.unseen,
            notes=(MODELLED,),
            diagnostics=(("held-out model error", rollouts.error),),
        )


def goes_its_own_way(sample: Sample) -> bool:
    """Whether the target agrees far less with the logged actions than with its own draws."""
    target, rows = sample.target, slice(sample.n_steps)
    if target.draws is None:
        own = np.einsum("sa,sa->s", target.table, target.table)[target.rows[rows]]
        return own.mean() > APART_DISCRETE * target.table[target.rows[rows], sample.actions].mean()
    draws = target.draws[rows]
    own, logged = 2 * draws.var(axis=1).mean(), np.mean((draws - sample.actions[:, None]) ** 2)
    return logged > APART_CONTINUOUS * own
