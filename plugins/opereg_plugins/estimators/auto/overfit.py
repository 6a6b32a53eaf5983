"""Was the target fitted to the very rows that judge it? On one step, the logs can often show that.

Such a policy takes the logged action where its reward happened to be high. A real gain is shared by
rows of the same state, and survives a change of the observation too small for any log to resolve.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from opereg import InputError, Policy, Sample
from opereg.plugin import Array, distinct, leaves, map_leaves, take
from opereg_plugins.estimators.auto.history import centred, observation_size, z_statistic
from opereg_plugins.learners.observations.inputs import Inputs
from opereg_plugins.learners.subsamples import evenly

MOST_ROWS, MOST_NUMBERS = 5000, 256
GAIN = 3.0
"""Only a gain of this many standard errors is looked into."""

JITTER = 0.15
"""The most that a number is moved, in standard deviations. In few dimensions it is moved less."""

ROUGH, AS_USUAL = 0.2, 0.6
"""The share of its choices that jitter must undo, and of their usual gain that those must earn.
A policy that has learned something real is unsure only where little is at stake."""


def overfit_z(sample: Sample) -> float:
    """At most standard normal for a target that has not seen these rewards."""
    if sample.horizon > 1 or observation_size(sample) > MOST_NUMBERS or not sample.discrete:
        return 0.0
    if sample.target.partial:
        return 0.0
    observed = sample.outcome_factors > 0
    taken = np.exp(np.asarray(sample.target.log_probabilities))
    choices = centred(taken, sample.actions, observed, 0.0)
    rewards = centred(sample.logged_rewards, sample.actions, observed, 0.0)
    rewards = -rewards if sample.census.minimize else rewards
    if not choices @ rewards > GAIN * np.linalg.norm(choices * rewards):
        return 0.0
    slope = choices @ rewards / (choices @ choices)
    if Inputs().repeats_states(sample):
        return _within_cell_z(sample, rewards - slope * choices)
    rows = evenly(sample, MOST_ROWS)
    with suppress(InputError):  # it may know only the logged observations
        undone = taken[rows] - _jittered(sample, rows)
        lost, share = undone * rewards[rows], undone @ choices[rows]
        if share > ROUGH * np.sum(choices[rows] ** 2) and lost.sum() > AS_USUAL * slope * share:
            return z_statistic(lost)
    return 0.0


def _within_cell_z(sample: Sample, rest: Array) -> float:
    """If the gain is noise, removing it leaves negatively correlated residuals in each cell."""
    states = Inputs().codes(sample)[: sample.n_steps]
    cells = distinct(states * sample.n_actions + sample.actions)[1]
    sums, squares, fourths = (np.bincount(cells, rest**power) for power in (1, 2, 4))
    weights = 1 / np.bincount(cells)
    spread = np.sqrt(2 * weights**2 @ (squares**2 - fourths).clip(0))
    return float(weights @ (squares - sums**2) / (spread or 1.0))


def _jittered(sample: Sample, rows: Array) -> Array:
    """The target's probability of each logged action, once the continuous numbers have moved."""
    if not isinstance(policy := sample.target.policy, Policy) or policy.depends_on == "history":
        raise InputError("the target cannot be asked about other observations.")
    seen, rng = take(sample.observations, rows), np.random.default_rng(0)

    def continuous(values: Array) -> Array:
        return np.asarray(values.dtype.kind == "f" and (values % 1 > 0).any(axis=0))

    dimensions = max(sum(continuous(it).sum() for it in leaves(seen)), 1)
    size = min(JITTER, 1.5 * (sample.n_steps / sample.n_actions) ** (-1 / dimensions))

    def jitter(values: Array) -> Array:
        if not (moving := continuous(values)).any():
            return values
        moved = values.reshape(len(values), -1).copy()
        noise = rng.normal(size=moved.shape)
        for column in np.flatnonzero(moving):
            moved[:, column] = _moved(moved[:, column], size, noise[:, column])
        return moved.reshape(values.shape)

    probabilities = policy(map_leaves(jitter, seen), np.zeros(len(rows), int))
    return probabilities[np.arange(len(rows)), sample.actions[rows]]


def _moved(values: Array, size: float, noise: Array) -> Array:
    """(n,) each number plus `size` standard deviations of its `noise`, within the logged range.

    An atom stays, such as a dose or the 0 of an amount, since a real rule may well test for it. It
    is a value that is logged more often than all its neighbours within reach together.
    """
    known = np.sort(values[np.isfinite(values)])
    reach = size * known.std()

    def within(distance: float) -> Array:
        return known.searchsorted(values + distance, "right") - known.searchsorted(
            values - distance
        )

    atoms = within(0) > np.maximum(within(reach) - within(0), 1)
    return np.where(atoms, values, (values + reach * noise).clip(known[0], known[-1]))
