"""q by backward recursion: q_t is the regression of r_t + g v_{t+1}(s_{t+1}) on (s_t, a_t)."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from opereg import Values
from opereg.arrays import Array
from opereg.contracts import Model
from opereg.sample import Sample
from opereg_plugins.learners.families import Family, at_actions, under_target

StepFit: TypeAlias = Callable[[int, Array, Array, Array, Any], Any]
"""From a step, its states, actions and targets, and the next step's parameters, to its own."""


def fit_backward(family: Family, train: Sample, fit: StepFit, beyond: Any = None) -> Model[Values]:
    """Run the recursion. `beyond` holds the parameters of q_T, past the last training step."""
    v, later = np.zeros(len(train.points)), beyond
    fitted = {train.length: beyond}
    for step in reversed(range(train.length + 1)):
        points, rows = train.points_by_step[step], train.rows_by_step[step]
        states = family.encode(train, points)
        if len(rows):
            logged, here = states[: len(rows)], np.zeros(len(rows))
            if train.stand_in[rows].any():
                here = under_target(_q(family, later, logged, train, step + 1), train, rows)
            ahead = train.following(v[train.successors[rows]], here, rows)
            targets = train.rewards[rows] + train.gamma * ahead
            later = fitted[step] = fit(step, logged, train.actions[rows], targets, later)
        v[points] = under_target(_q(family, later, states, train, step), train, points)
    return lambda sample: predict_values(family, fitted, sample)


def predict_values(family: Family, fitted: Mapping[int, Any], sample: Sample) -> Values:
    """q and v from each step's parameters. Later steps than those use the last ones."""
    q, v = np.zeros(sample.n_steps), np.zeros(len(sample.points))
    last = max(step for step, parameters in fitted.items() if parameters is not None)
    for step, points in enumerate(sample.points_by_step):
        rows = sample.rows_by_step[step]
        values = _q(family, fitted[min(step, last)], family.encode(sample, points), sample, step)
        q[rows] = at_actions(values, sample.actions[rows])
        v[points] = under_target(values, sample, points)
    return Values(q, v)


def _q(family: Family, parameters: Any, states: Array, sample: Sample, step: int) -> Array:
    """(n, actions) q at a step, inside what the rewards allow."""
    if parameters is None or step >= sample.horizon or len(states) == 0:
        return np.zeros((len(states), sample.n_actions))
    least, most = sample.value_ranges[:, min(step, sample.length)]
    return family.predict(parameters, states).clip(least, most)
