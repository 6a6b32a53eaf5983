"""A policy's true value in a process: by dynamic programming on a table, otherwise by rollouts.

The value is linear in `Process.shift`, so both give totals: the discounted sum of unshifted mean
rewards, then the discounted count of each action. `value` turns them into a value at any shift.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from problem_bends import TOP_WEAR
from problem_process import Actor, Process
from problem_systems import Array, Tabular, choose

PAIRS = 2048
"""Antithetic pairs of rollouts in a batch."""


def value(process: Process, totals: Array) -> tuple[float, float]:
    """The value and its standard error, from (1 + actions, draws) totals. One draw is exact."""
    returns = process.unit * (totals[0] + process.shift @ totals[1:])
    return float(returns.mean()), float(returns.std() / len(returns) ** 0.5)


def exact_totals(process: Process, actor: Actor) -> Array:
    """(1 + actions, 1), from the forward recursion over (hidden type, wear, state)."""
    system, bend = process.system, process.bend
    assert isinstance(system, Tabular)
    shape = (2, TOP_WEAR + 1, len(system.initial))
    side, wear, state = np.indices(shape).reshape(3, -1)
    kind, scores = 2 * side - 1, process.scores(state)
    policy, totals = actor(scores, kind), np.zeros(1 + len(process.shift))
    occupancy = system.initial[state] * (wear == 0) / 2
    for step in range(process.horizon):
        taken, push = policy * occupancy, bend.push(wear, step)[:, None]
        totals += np.r_[(taken * process.means(scores, kind, wear, step)).sum(), taken.sum(1)]
        following = np.zeros(shape)
        for action, going in enumerate(process.gamma * taken * (1 - process.endings(scores))):
            usual, pushed = system.moves[:, state, action]
            flow = going[:, None] * ((1 - push) * usual + push * pushed)
            np.add.at(following, (side, bend.worn(wear, np.asarray(action))), flow)
        occupancy = following.ravel()
    return totals[:, None]


class Antithetic:
    """Noise whose second half, on the last axis, mirrors its first."""

    def __init__(self, rng: Generator):
        self.rng = rng

    def random(self, size: Any) -> Array:
        half = self.rng.random(self._half(size))
        return np.concatenate([half, 1 - half], axis=-1)

    def standard_normal(self, size: Any, dtype: Any) -> Array:
        half = self.rng.standard_normal(self._half(size), dtype)
        return np.concatenate([half, -half], axis=-1)

    @staticmethod
    def _half(size: Any) -> tuple[int, ...]:
        *leading, n = np.atleast_1d(size)
        return (*leading, n // 2)


def sampled_totals(process: Process, actor: Actor, rng: Generator) -> Array:
    """(1 + actions, PAIRS), each the mean of an antithetic pair of rollouts.

    Reward noise, termination and each step's own action are integrated out, for less variance.
    """
    system, bend, noise, n = process.system, process.bend, Antithetic(rng), 2 * PAIRS
    state, wear, rows = system.start(n, noise), np.zeros(n, int), np.arange(n)
    kind, weight = np.repeat([-1, 1], PAIRS), np.ones(n)
    totals = np.zeros((1 + len(process.shift), n))
    for step in range(process.horizon):
        scores = process.scores(state)
        policy = actor(scores, kind)
        totals[0] += weight * (policy * process.means(scores, kind, wear, step)).sum(0)
        totals[1:] += weight * policy
        if step + 1 < process.horizon:
            action = choose(policy, noise)
            weight *= process.gamma * (1 - process.endings(scores)[action, rows])
            state = system.move(state, action, bend.push(wear, step), noise)
            wear = bend.worn(wear, action)
    return (totals[:, :PAIRS] + totals[:, PAIRS:]) / 2


def totals(process: Process, actor: Actor, tolerance: float, rng: Generator) -> Array:
    """Exact totals, or enough rollouts to bring the value's standard error to `tolerance`."""
    if isinstance(process.system, Tabular):
        return exact_totals(process, actor)
    first = sampled_totals(process, actor, rng)
    more = int((value(process, first)[1] / tolerance) ** 2)
    return np.hstack([first, *(sampled_totals(process, actor, rng) for _ in range(more))])
