"""What is estimated: E[sum over t < horizon of gamma^t r_t] under the target."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from opereg.arrays import Array
from opereg.checks import check_share
from opereg.errors import InputError
from opereg.sample import Sample
from opereg.trajectories import Trajectories

LONGEST_HORIZON = 10_000_000
ALL_BUT_SURELY = 0.01
"""The discounted chance of outlasting every logged episode that counts as none."""


@dataclass(frozen=True)
class Estimand:
    """`origin` says where the horizon came from; a `provisional` one awaits `confirm_horizon`."""

    gamma: float
    horizon: float
    origin: str
    provisional: bool = False


def choose_estimand(logs: Trajectories, gamma: float, horizon: float | None) -> Estimand:
    """Check the user's choice, or take the horizon from the logs."""
    check_share("gamma", gamma)
    gamma = float(gamma)
    if logs.initial_observations is not None:
        if gamma == 1 or horizon not in (None, math.inf):
            raise InputError("loose transitions have no steps. Use horizon inf and gamma below 1.")
        return Estimand(gamma, math.inf, "loose transitions")
    if horizon == math.inf:
        if gamma == 1:
            raise InputError("an infinite horizon needs a discount. Give gamma below 1.")
        return Estimand(gamma, math.inf, "given")
    if horizon is not None:
        if not (isinstance(horizon, Real) and 1 <= horizon <= LONGEST_HORIZON and horizon % 1 == 0):
            raise InputError(
                f"horizon is {horizon!r}. Give a whole number from 1 to {LONGEST_HORIZON:,}, "
                "or inf with gamma below 1."
            )
        return Estimand(gamma, int(horizon), "given")
    if logs.time_limit is not None:
        return Estimand(gamma, int(logs.time_limit), "the logs' time limit")
    # A cut that other episodes outlast is no time limit, so only the longest episodes can tell.
    longest = int(logs.lengths.max())
    ends = logs.terminated[logs.lengths == longest]
    if not ends.all():
        return Estimand(gamma, longest, "the longest truncated episode")
    # Many episodes that all end at one step show a limit of the process itself.
    shared = len(ends) >= min(0.2 * logs.n_episodes, 20) and len(ends) > 1
    return Estimand(gamma, longest, "the longest episode", provisional=not shared)


def confirm_horizon(sample: Sample, log_action_ratio: Array) -> None:
    """Ask for a horizon unless the target has all but surely ended by the longest episode's end.

    The logs show both policies' chances of outlasting nine in ten logged episodes. Proportional
    hazards carry the target's on to the longest, which the logs outlast with chance 1 / (n + 1).
    """
    n, lengths = sample.n_episodes, sample.steps[sample.last] + 1
    step = min(int(np.quantile(lengths, 0.9)), sample.length - 1)
    rows = np.minimum(sample.last, sample.last - lengths + step)
    ended = sample.terminal[rows]
    weights = np.exp(sample.cumulative(log_action_ratio)[rows]) / sample.uncut[rows]
    weights *= ended | (lengths > step)
    # Weight that is missing, or uncertain, may belong to episodes that go on.
    surely_ended = np.mean(weights * ended) - 2 * np.std(weights * ended) / np.sqrt(n)
    running = 1 - max(surely_ended, 0.0) / max(weights.mean(), 1.0)
    outlasting = max(running, 0.0) ** (np.log(n + 1) / -np.log(np.mean(lengths > step)))
    if sample.gamma**sample.length * outlasting > max(ALL_BUT_SURELY, 3 / n):
        raise InputError(
            f"the logs have no time limit, and the target may well outlast their longest episode "
            f"({sample.length} steps), so its value depends on when you stop counting. "
            "Give a horizon (--horizon)."
        )
