"""Pooling over time: with fixed dynamics, every transition informs every step.

backward:  theta_t = P (b + g C theta_{t+1})            q_t = f . theta_t
forward:   m_{t+1} = g C^T P^T m_t                      g^t d_t / D = n f . P^T m_t
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from opereg import Values
from opereg.arrays import Array, divide
from opereg.contracts import Model, PooledValues
from opereg.crossfit import Fold
from opereg.sample import Sample
from opereg_plugins.learners.backward import predict_values
from opereg_plugins.learners.drift import Drift
from opereg_plugins.learners.families import LinearFamily, Sums, at_rows

PROBES = 256
MOST_EXTRA_STEPS = 2000
"""How far past the longest episode the recursion goes, if the horizon lies further still."""


def pooled_steps(sample: Sample) -> int:
    """The steps of the recursion: up to the horizon, or until the discount has forgotten them."""
    forgotten = math.log(1e-6) / math.log(sample.gamma) if 0 < sample.gamma < 1 else math.inf
    return int(min(sample.horizon, sample.census.length + min(forgotten, MOST_EXTRA_STEPS)))


class Pooled:
    """The pooled Bellman backup of one fold's training transitions."""

    def __init__(self, family: LinearFamily, sums: Sums, sample: Sample) -> None:
        self._family, self._gamma, self.sums = family, sample.gamma, sums
        self._solve, self._first = family.inverse(sums), family.successors(sums)
        self._probes = family.encode(sample, np.linspace(0, sample.n_steps - 1, PROBES, dtype=int))
        least, most = sample.census.value_range()
        self._limit = 2 * (most - least)
        self._changing = sample.target.depends_on == "step"
        self.steps = pooled_steps(sample)
        self.diverged = False

    def backup(self, step: int, later: Array | None) -> Array:
        """theta_t from theta_{t+1}. A backup that would diverge leaves theta as it was."""
        later = 0 * self._family.one if later is None else later
        theta = self._solve @ (
            self.sums.rewards + self._gamma * (self._successors(step + 1) @ later)
        )
        if (
            np.abs(self._family.predict(theta, self._probes, self._family.examples)).max()
            <= self._limit
        ):
            return theta
        self.diverged = True
        return later

    @cached_property
    def every_theta(self) -> Array:
        return self.thetas(self.steps)

    def values(self, sample: Sample) -> Values:
        fitted = dict(enumerate(self.every_theta))
        return sample.remember(self, lambda: predict_values(self._family, fitted, sample))

    def thetas(self, steps: int) -> Array:
        """(steps + 1, d) theta_t for the last `steps` steps, and then 0."""
        thetas = np.zeros((steps + 1, len(self._family.one)))
        for index in reversed(range(steps)):
            thetas[index] = self.backup(self.steps - steps + index, thetas[index + 1])
        return thetas

    def visits(self, start: Array) -> Array:
        """(steps, d) m_t, the features of the target's discounted visits at each step."""
        visits, spread = np.zeros((self.steps, len(start))), self._solve.T
        visits[0] = start
        for step in range(1, self.steps):
            visits[step] = self._gamma * (self._successors(step).T @ (spread @ visits[step - 1]))
            if np.abs(visits[step]).max() > 1e6:
                self.diverged = True
                break
        return visits

    def fit_step(
        self, step: int, states: Array, actions: Array, targets: Array, later: Array | None
    ) -> Array:
        """The backup, plus the step's own shift and shape as far as they are significant."""
        family, theta, n = self._family, self.backup(step, later), len(targets)
        residuals = targets - family.at(theta, states, actions)
        shift = residuals.mean()
        residuals = residuals - shift
        theta = theta + shift * _believed(n * shift**2, 1, residuals, n - 1) * family.one
        if n <= 4:
            return theta
        shape, spent = family.refit(states, actions, residuals)
        fitted = family.at(shape, states, actions)
        return theta + shape * _believed(fitted @ residuals, spent, residuals - fitted, n - spent)

    def _successors(self, step: int) -> Any:
        """C, for the target as it acts at `step`. Past the last step it meets only theta = 0."""
        if self._changing and step < self.steps:
            return self._family.successors(self.sums, step)
        return self._first


def fit_pooled(
    family: LinearFamily, pooled: Pooled, whole: Sums, drift: Drift, fold: Fold
) -> Model[PooledValues]:
    """q and the target's visits from the training sums, and D from the `whole` sample's.

    D reads only states and actions, so no outcome leaks. With it, the weights of a pair's rows
    add up to its visits, however few they are and in whichever folds.
    """
    everything = fold.sample
    thetas, visits = pooled.every_theta, pooled.visits(whole.start)
    alphas = everything.census.n_episodes * (family.inverse(whole).T @ visits.T).T
    weighed = family.apply_gram(whole, alphas)
    sizes = divide((weighed @ family.one) ** 2, np.einsum("td,td->t", weighed, alphas))
    rare, beyond = family.unseen(whole, visits, everything)
    unseen = min(beyond, 1.0)
    if pooled.diverged or (everything.horizon > pooled.steps and visits[-1] @ family.one > 1e-3):
        unseen = 1.0

    def predict(sample: Sample) -> PooledValues:
        values = pooled.values(sample)
        weights = at_rows(family, alphas.sum(axis=0), sample)
        return PooledValues(
            q=values.q,
            v=values.v,
            terms=family.weighted_residuals(sample, alphas, thetas),
            weights=weights * sample.transitions,
            rare=rare,
            unseen=unseen,
            novel=family.novel(pooled.sums, sample),
            sizes=tuple(sizes.tolist()),
            drift=drift.share,
            drift_z=drift.z,
            approximate=family.roughness > 0,
        )

    return predict


def _believed(explained: float, spent: float, rest: Array, free: float) -> float:
    """The James-Stein factor: the share of a sum of squares that chance would hardly explain."""
    if free < 4 or explained <= 0:
        return 0.0
    by_chance = (spent + 2 * math.sqrt(2 * spent)) * (rest @ rest) / (free - 2)
    return max(0.0, 1 - by_chance / explained)
