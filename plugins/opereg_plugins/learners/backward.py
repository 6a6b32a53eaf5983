"""q by backward recursion: q_t is the regression of r_t + g v_{t+1}(s_{t+1}) on (s_t, a_t)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from opereg import Values
from opereg.arrays import Array
from opereg.contracts import Model
from opereg.sample import Sample
from opereg_plugins.learners.families import Family, under_target

StepFit: TypeAlias = Callable[[int, Array, Array, Array, Any], Any]
"""From a step, its states, actions and targets, and the next step's parameters, to its own."""


def fit_backward(family: Family, train: Sample, fit: StepFit, beyond: Any = None) -> Model[Values]:
    """Run the recursion. `beyond` holds the parameters of q_T, past the last training step."""
    v, later = np.zeros(len(train.points)), beyond
    fitted = [] if beyond is None else [beyond]
    for step in reversed(range(train.length + 1)):
        points, rows = train.points_by_step[step], train.rows_by_step[step]
        states = family.encode(train, points)
        if len(rows):
            logged, here = states[: len(rows)], np.zeros(len(rows))
            if train.stand_in[rows].any():
                here = _v(family, later, logged, train, rows, step + 1)
            ahead = train.following(v[train.successors[rows]], here, rows)
            targets = train.rewards[rows] + train.gamma * ahead
            later = fit(step, logged, train.actions[rows], targets, later)
            fitted.append(later)
        v[points] = _v(family, later, states, train, points, step)
    return lambda sample: predict_values(family, reversed(fitted), sample)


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
