"""What is estimated: E[sum over t < horizon of gamma^t r_t] under the target."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from opereg.base.arrays import Array
from opereg.base.checks import check_share
from opereg.base.errors import InputError
from opereg.data.census import Census
from opereg.data.episodes import Episodes
from opereg.data.sample import Sample
from opereg.engine.nuisances import Nuisances

LONGEST_HORIZON = 10_000_000
ALL_BUT_SURELY = 0.01
"""The discounted probability of outlasting every logged episode that counts as none."""


@dataclass(frozen=True)
class Estimand:
    """`origin` says where the horizon came from; a `provisional` one awaits `confirm_horizon`."""

    gamma: float
    horizon: float
    origin: str
    provisional: bool = False


def check_estimand(gamma: float, horizon: float | None) -> None:
    check_share("gamma", gamma)
    if horizon == math.inf:
        if gamma == 1:
            raise InputError("an infinite horizon needs a discount. Give gamma below 1.")
    elif horizon is not None and not (
        isinstance(horizon, Real) and 1 <= horizon <= LONGEST_HORIZON and horizon % 1 == 0
    ):
        raise InputError(
            f"horizon is {horizon!r}. Give a whole number from 1 to {LONGEST_HORIZON:,}, "
            "or inf with gamma below 1."
        )


def choose_estimand(logs: Episodes, gamma: float, horizon: float | None) -> Estimand:
    """Take the user's checked choice, or the horizon from the logs."""
    gamma = float(gamma)
    if logs.loose:
        if gamma == 1 or horizon not in (None, math.inf):
            raise InputError("loose transitions have no steps. Use horizon inf and gamma below 1.")
        return Estimand(gamma, math.inf, "loose transitions")
    if horizon is not None:
        return Estimand(gamma, horizon if horizon == math.inf else int(horizon), "given")
    if logs.time_limit is not None:
        return Estimand(gamma, int(logs.time_limit), "the logs' time limit")
    # A cut that other episodes outlast is no time limit, so only the longest episodes can tell.
    longest = int(logs.lengths.max())
    ends = logs.terminated[logs.lengths == longest]
    if not ends.all():
        return Estimand(gamma, longest, "the longest truncated episode")
    # Many episodes that all end at one step show a limit of the process itself.
    shared = len(ends) >= min(0.2 * len(logs), 20) and len(ends) > 1
    return Estimand(gamma, longest, "the longest episode", provisional=not shared)


def late_step(census: Census) -> int:
    """The step that nine in ten logged episodes do not outlast."""
    return min(int(np.count_nonzero(census.rows > 0.1 * census.n_episodes)), census.length - 1)


def late_weights(sample: Sample, nuisances: Nuisances) -> Array:
    """(2, n) the weights of the episodes that have ended by the `late_step`, and of the rest."""
    step = late_step(sample.census)
    rows = np.minimum(sample.last, sample.first + step)
    weights = np.exp(nuisances.log_cumulative_ratio[rows]) / sample.censoring_survival[rows]
    ended = sample.terminal[rows]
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
