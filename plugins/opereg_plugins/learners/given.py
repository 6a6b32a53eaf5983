"""Nuisances that the user already knows."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np

from opereg import InputError, Values, Weights
from opereg.arrays import Array, take
from opereg.contracts import Model
from opereg.crossfit import Fold
from opereg.policies import table_rows
from opereg.sample import Sample
from opereg_plugins.learners.families import at_actions, under_target
from opereg_plugins.learners.forward import log_action_ratio


@dataclass(frozen=True, eq=False)
class Given:
    """q(s, a) or the ratio mu(s, a), used as it is. In Python, pass it as `q=` or `ratio=`.

    `known` is a (states, actions) or (steps, states, actions) table, or a function from n
    observations to an (n, actions) array; with a parameter `step` it also gets the (n,) steps.
    A function for the ratio may instead give the (n,) state ratios w.
    """

    known: Any = None

    def choose(self, role: str, sample: Sample) -> Given:
        if not (callable(self.known) or _is_table(self.known)):
            raise InputError(
                f"{role} must be a learner, its name, a scikit-learn model, a function, or a "
                f"(states, actions) or (steps, states, actions) table, not {self.known!r}."
            )
        return self

    def fit_q(self, fold: Fold) -> Model[Values]:
        def predict(sample: Sample) -> Values:
            points = np.flatnonzero(sample.point_steps < sample.horizon)
            values, v = self._at(sample, points, "q"), np.zeros(len(sample.points))
            v[points] = under_target(values, sample, points)
            return Values(at_actions(values, sample.actions), v)

        return predict

    def fit_ratio(self, fold: Fold) -> Model[Weights]:
        def predict(sample: Sample) -> Weights:
            values = self._at(sample, np.arange(sample.n_steps), "ratio")
            if values.ndim == 1:
                return Weights(action=values * np.exp(log_action_ratio(fold, sample)), state=values)
            mu = at_actions(values, sample.actions)
            return Weights(action=mu, state=mu)

        return predict

    fit_stationary_q = fit_q
    fit_stationary_ratio = fit_ratio

    def _at(self, sample: Sample, points: Array, role: str) -> Array:
        observations, steps = take(sample.observations, points), sample.point_steps[points]
        if callable(self.known):
            context = {"step": steps} if "step" in inspect.signature(self.known).parameters else {}
            values = np.asarray(self.known(observations, **context), float)
        else:
            table = np.asarray(self.known, float)
            states = table_rows(observations, table.shape[-2], role)
            if table.ndim == 3 and steps.max() >= len(table):
                raise InputError(f"{role} covers {len(table)} steps. Give it one table a step.")
            values = table[steps, states] if table.ndim == 3 else table[states]
        shape = len(points), sample.n_actions
        if values.shape != shape and (role, values.shape) != ("ratio", shape[:1]):
            raise InputError(f"{role} gave shape {values.shape}. Give {shape}: a value an action.")
        return values


def _is_table(known: Any) -> bool:
    try:
        return np.asarray(known, float).ndim in (2, 3)
    except (TypeError, ValueError):
        return False
