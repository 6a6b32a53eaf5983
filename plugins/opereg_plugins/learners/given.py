"""Nuisances that the user already knows."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np

from opereg import Claims, Fold, InputError, Sample, Values, Weights
from opereg.plugin import Array, Model, Tags, table_rows, take
from opereg_plugins.learners.solvers.forward import log_action_ratio


@dataclass(frozen=True, eq=False)
class Given:
    """q(s, a) or the ratio mu(s, a), used as it is. In Python, pass it as `q=` or `ratio=`.

    `known` is a (states, actions) or (steps, states, actions) table, a (logged steps, actions)
    array of predictions, or a function. That goes from n observations to an (n, actions) array, or
    from them and (n, d) continuous actions to (n,) values; with a parameter `step` it also gets
    the (n,) steps. A function for the ratio may instead give the (n,) state ratios w.
    """

    known: Any = None

    claims = Claims(exact=False)

    @property
    def tags(self) -> Tags:
        roles = "q", "ratio", "stationary_q", "stationary_ratio"
        return Tags(streams=roles if callable(self.known) else (), sample_weights=True)

    def choose(self, role: str, sample: Sample) -> Given:
        if not (callable(self.known) or (sample.discrete and _is_table(self.known))):
            raise InputError(
                f"{role} must be a learner, its name, a scikit-learn model, a function, or for "
                f"discrete actions a (states, actions) or (steps, states, actions) table, not "
                f"{self.known!r}."
            )
        if not np.isclose(gamma := getattr(self.known, "gamma", sample.gamma), sample.gamma):
            raise InputError(f"{role} was fitted with gamma {gamma:g}. Evaluate with that gamma.")
        return self

    def fit_q(self, fold: Fold) -> Model[Values]:
        def predict(sample: Sample) -> Values:
            points = np.flatnonzero(sample.point_steps < sample.horizon)
            values, v = self._on_menu(sample, points, "q"), np.zeros(len(sample.points))
            v[points] = sample.target.mean(values, points)
            return Values(self._logged(sample, values, "q"), v)

        return predict

    def fit_ratio(self, fold: Fold) -> Model[Weights]:
        sample = fold.sample
        by_state = callable(self.known) and (
            self._on_menu(sample, np.arange(2), "ratio").ndim == 1
            if sample.discrete
            else len(self._parameters - {"step"}) == 1
        )
        log_eta = log_action_ratio(fold) if by_state else None

        def predict(sample: Sample) -> Weights:
            rows = np.arange(sample.n_steps)
            if log_eta:
                w = self._call(sample, rows, (len(rows),), "ratio")
                return Weights(action=w * np.exp(log_eta(sample)), state=w)
            values = self._on_menu(sample, rows, "ratio") if sample.discrete else None
            mu = self._logged(sample, values, "ratio")
            return Weights(action=mu, state=mu)

        return predict

    fit_stationary_q = fit_q
    fit_stationary_ratio = fit_ratio

    @property
    def _parameters(self) -> set[str]:
        return set(inspect.signature(self.known).parameters)

    def _logged(self, sample: Sample, on_menu: Any, role: str) -> Array:
        """(N,) the values at the logged actions. Discrete ones are looked up in `on_menu`."""
        rows = np.arange(sample.n_steps)
        if sample.discrete:
            return on_menu[rows, sample.actions]
        return self._call(sample, rows, (len(rows),), role, sample.actions)

    def _on_menu(self, sample: Sample, points: Array, role: str) -> Array:
        if not sample.discrete:
            draws = sample.target.menu(points).swapaxes(0, 1)
            return np.column_stack(
                [self._call(sample, points, (len(points),), role, it) for it in draws]
            )
        shape = len(points), sample.n_actions
        if callable(self.known):
            return self._call(sample, points, shape, role)
        return _shaped(_look_up(np.asarray(self.known, float), sample, points, role), shape, role)

    def _call(
        self, sample: Sample, points: Array, shape: tuple[int, ...], role: str, *actions: Array
    ) -> Array:
        context = {"step": sample.point_steps[points]} if "step" in self._parameters else {}
        observations = take(sample.source, sample.points[points])
        return _shaped(
            np.asarray(self.known(observations, *actions, **context), float), shape, role
        )


def _look_up(table: Array, sample: Sample, points: Array, role: str) -> Array:
    if table.ndim == 2 and len(table) == len(sample.counted):
        if points.max() >= sample.n_steps:
            raise InputError(
                f"{role} has a row for each logged step, but none for the observations that follow "
                "the episodes cut before the horizon. Give a function of the observations."
            )
        return table[sample.counted][sample.points[points]]
    states = table_rows(take(sample.source, sample.points[points]), table.shape[-2], role)
    steps = sample.point_steps[points]
    if table.ndim == 3 and steps.max() >= len(table):
        raise InputError(f"{role} covers {len(table)} steps. Give it one table a step.")
    return table[steps, states] if table.ndim == 3 else table[states]


def _shaped(values: Array, shape: tuple[int, ...], role: str) -> Array:
    if values.shape != shape and (role, values.shape) != ("ratio", shape[:1]):
        raise InputError(f"{role} gave shape {values.shape}. Give {shape}: a value an action.")
    return values


def _is_table(known: Any) -> bool:
    try:
        return np.asarray(known, float).ndim in (2, 3)
    except (TypeError, ValueError):
        return False
