"""Whether the longest logged episode can stand for a horizon that nobody gave."""

from __future__ import annotations

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.contracts.components import Nuisances
from opereg.data.census import Census
from opereg.data.sample import Sample

ALL_BUT_SURELY = 0.01
"""The discounted probability of outlasting every logged episode that counts as none."""


def late_step(census: Census) -> int:
    """The step that nine in ten logged episodes do not outlast."""
    return min(int(np.count_nonzero(census.rows > 0.1 * census.n_episodes)), census.length - 1)


def late_weights(sample: Sample, nuisances: Nuisances) -> Array:
    """(2, n) the weights of the episodes that have ended by the `late_step`, and of the rest."""
    step = late_step(sample.census)
    rows = np.minimum(sample.last, sample.first + step)
    weights = np.exp(nuisances.log_cumulative_ratio[rows]) / sample.censoring_survival[rows]
    weights, ended = sample.weighted(weights * sample.outcome_factors[rows]), sample.terminal[rows]
    return weights * [ended, ~ended & (sample.steps[rows] == step)]


def confirm_horizon(census: Census, weights: Array) -> None:
    """Ask for a horizon unless the target has all but surely ended by the longest episode's end.

    The `late_weights` show both policies' probabilities of outlasting most logged episodes.
    Proportional hazards carry the target's on to the longest, which 1 log in n + 1 outlasts.
    """
    n, ended = census.n_episodes, weights[0]
    # Weight that is missing, or uncertain, may belong to episodes that go on.
    surely_ended = ended.mean() - 2 * ended.std() / np.sqrt(n)
    running = 1 - max(surely_ended, 0.0) / max(weights.sum() / n, 1.0)
    outlasting = max(running, 0.0) ** (np.log(n + 1) / -np.log(census.rows[late_step(census)] / n))
    if census.gamma**census.length * outlasting > max(ALL_BUT_SURELY, 3 / n):
        raise InputError(
            f"the logs have no time limit, and the target may well outlast their longest episode "
            f"({census.length} steps), so its value depends on when you stop counting. "
            "Give a horizon (--horizon)."
        )
