"""Fitted Q evaluation (FQE): q_t is the regression of r_t + g v_{t+1}(s_{t+1}) on (s_t, a_t)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from opereg import Sample, Values
from opereg.plugin import Array, Model
from opereg_plugins.learners.functions.families import Family, under_target

StepFit: TypeAlias = Callable[[int, Array, Array, Array, Any, Array | None], Any]
"""From a step, its states, actions, targets, the next step's parameters and weights, to its own."""
SMALL = 2**20
"""Parameters of up to this many numbers, over all steps, are always kept."""


def fit_backward(family: Family, train: Sample, fit: StepFit, beyond: Any = None) -> Model[Values]:
    """Run the recursion. `beyond` holds the parameters of q_T, past the last training step."""
    v, later = np.zeros(len(train.points)), beyond
    fitted = _Fitted(fit, beyond, train.length)
    for step in reversed(range(train.length + 1)):
        points, rows = train.points_by_step[step], train.rows_by_step[step]
        states = family.encode(train, points)
        if len(rows):
            logged, weights = states[: len(rows)], train.fit_weights(rows)
            ahead = train.at_next(v[train.successors[rows]], rows)
            targets = train.logged_rewards[rows] + train.gamma * ahead
            if weights is not None and not weights.any():  # all that went on are in other folds
                here = _v(family, later, logged, train, rows, step + 1)
                targets, weights = train.rewards[rows] + train.gamma * here, None
            later = fitted.add(step, logged, train.actions[rows], targets, later, weights)
        v[points] = _v(family, later, states, train, points, step)
    return lambda sample: predict_values(family, fitted, sample)


class _Fitted:
    """Each step's parameters, added from the last step and read from the first.

    A table for each step would take steps x states numbers. So where a step's data are smaller
    than its table, the data are kept, and refitted on reading from the nearest checkpoint.
    """

    def __init__(self, fit: StepFit, beyond: Any, length: int) -> None:
        self._fit, self._small, self._segment = fit, SMALL // length, 2 * math.isqrt(length)
        self._runs: list[tuple[Any, list[Any]]] = [] if beyond is None else [(beyond, [])]

    def add(
        self,
        step: int,
        states: Array,
        actions: Array,
        targets: Array,
        later: Any,
        weights: Array | None,
    ) -> Any:
        parameters = self._fit(step, states, actions, targets, later, weights)
        size = parameters.size if isinstance(parameters, np.ndarray) else 0
        large = size > max(self._small, 8 * states.size)
        if large and self._runs and len(self._runs[-1][1]) < self._segment:
            self._runs[-1][1].append((step, states, actions, targets, weights))
        else:
            self._runs.append((parameters, []))
        return parameters

    def __iter__(self) -> Iterator[Any]:
        for last, earlier in reversed(self._runs):
            waiting = [last]
            for step, states, actions, targets, weights in earlier:
                waiting.append(self._fit(step, states, actions, targets, waiting[-1], weights))
            while waiting:
                yield waiting.pop()


def predict_values(family: Family, fitted: Iterable[Any], sample: Sample) -> Values:
    """q and v from each step's parameters. Later steps than those use the last ones."""
    q, v = np.zeros(sample.n_steps), np.zeros(len(sample.points))
    remaining, parameters = iter(fitted), None
    for step, points in enumerate(sample.points_by_step):
        rows, parameters = sample.rows_by_step[step], next(remaining, parameters)
        states = family.encode(sample, points)
        v[points] = _v(family, parameters, states, sample, points, step)
        if len(rows):
            logged = family.at(parameters, states[: len(rows)], sample.actions[rows])
            q[rows] = logged.clip(*sample.census.limits[:, step])
    return Values(q, v)


def _v(
    family: Family, parameters: Any, states: Array, sample: Sample, points: Array, step: int
) -> Array:
    """(n,) the target's mean of q at a step, with q inside what the rewards allow."""
    if parameters is None or step >= sample.horizon or len(states) == 0:
        return np.zeros(len(states))
    limits = sample.census.limits[:, step]
    return under_target(family, parameters, states, sample, points, limits)
