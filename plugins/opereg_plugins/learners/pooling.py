"""Lend each step's q the transitions of all steps, as far as the step's own data agree.

With fixed dynamics, theta_t = P (b + g C theta_{t+1}) from sums over every step. A step then
corrects that guess by the regression of its own residuals, shrunk by their significance.
"""

from __future__ import annotations

import math

import numpy as np

from opereg.arrays import Array
from opereg.sample import Sample
from opereg_plugins.learners.families import LinearFamily, Sums, at_actions

PROBES = 256
MOST_EXTRA_STEPS = 2000


class Pooled:
    """The pooled Bellman backup of one training sample."""

    def __init__(self, family: LinearFamily, sums: Sums, train: Sample) -> None:
        self._family, self._train, self._rewards = family, train, sums.rewards
        self._solve, self._successors = family.operators(sums)
        probes = np.linspace(0, train.n_steps - 1, PROBES, dtype=int)
        self._probes = family.encode(train, probes)
        least, most = train.value_range(0)
        self._limit = 2 * (most - least)

    def backup(self, later: Array | None) -> Array:
        """theta_t from theta_{t+1}. A backup that would diverge leaves theta as it was."""
        later = 0 * self._family.one if later is None else later
        theta = self._solve @ (self._rewards + self._train.gamma * (self._successors @ later))
        sane = np.abs(self._family.predict(theta, self._probes)).max() <= self._limit
        return theta if sane else later

    def beyond(self) -> Array | None:
        """theta_T, for the steps that lie between the longest episode and the horizon."""
        train, theta = self._train, None
        forgotten = math.log(1e-6) / math.log(train.gamma) if 0 < train.gamma < 1 else math.inf
        for _ in range(int(min(train.horizon - train.length, forgotten, MOST_EXTRA_STEPS))):
            theta = self.backup(theta)
        return theta

    def fit_step(self, states: Array, actions: Array, targets: Array, later: Array | None) -> Array:
        """The backup, plus the step's own shift and shape, each with a James-Stein factor."""
        family, theta, n = self._family, self.backup(later), len(targets)
        residuals = targets - at_actions(family.predict(theta, states), actions)
        shift = residuals.mean()
        residuals = residuals - shift
        theta = theta + shift * _believed(n * shift**2, 1, residuals, n - 1) * family.one
        shape, spent = family.refit(states, actions, residuals)
        fitted = at_actions(family.predict(shape, states), actions)
        return theta + shape * _believed(fitted @ residuals, spent, residuals - fitted, n - spent)


def _believed(explained: float, spent: float, rest: Array, free: float) -> float:
    """The share of an explained sum of squares that chance would hardly account for."""
    if free < 4 or explained <= 0:
        return 0.0
    by_chance = (spent + 2 * math.sqrt(2 * spent)) * (rest @ rest) / (free - 2)
    return max(0.0, 1 - by_chance / explained)
