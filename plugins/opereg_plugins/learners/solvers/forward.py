"""The marginal ratio mu_t(s, a) = w_t(s) eta_t, where w_t(s) = E[nu_{t-1} | s_t = s].

Episodes that have ended take no part in a step, so w_t need not average 1 over the rest.

Under censoring it is w_t / K_t that is a function of the state, E[nu_{t-1} / K_t | s_t = s]. So
that is what is fitted, and a prediction holds the row's own K_t, which the score divides by.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from opereg import Fold, Sample, Weights
from opereg.plugin import Array, Model
from opereg_plugins.learners.functions.families import Family, StateFamily, weighted

HUGE = 1e100
"""Keeps the weights from absurd propensities finite, so that the report can name the fault."""
RatioFit: TypeAlias = Literal["chained", "state", "state-action", "balanced"]
StateRatio: TypeAlias = Callable[[Array], Array]


def fit_chained(family: StateFamily, fold: Fold, power: int = 1) -> Model[Weights]:
    """Regress w_{t-1} eta_{t-1} on s_t, step after step, which avoids the variance of nu.

    A held-out row's own w_{t-1} eta_{t-1} enters its prediction with its leverage. In a state that
    training never saw, where q is least sure, that is 1, so the correction is unbiased.
    With `power` 2, the same recursion gives E[nu_t^2 | s_t, a_t].
    """
    train, log_eta, trained_on = fold.train, log_action_ratio(fold), fold.trained_on
    eta = np.exp(power * log_eta(train))
    mu, fitted, stays = np.ones(train.n_steps), [], _stays(train)
    for step, rows in enumerate(train.rows_by_step[:-1]):
        states, weights = family.encode(train, rows), train.sampling_weights(rows)
        w: StateRatio = _one
        if step:
            w = _nonnegative_regression(family, states, mu[rows - 1] / stays[rows - 1], weights)
        fitted.append((w, family.leverage(states)))
        before = w(states)
        after = before * eta[rows]
        if power == 1:  # eta averages 1 in every state, so choosing actions keeps the total weight
            totals = weighted(before, weights).sum(), weighted(after, weights).sum()
            after = after * totals[0] / totals[1] if after.any() else before
        mu[rows] = np.minimum(after, HUGE)

    def predict(sample: Sample) -> Weights:
        eta, new = np.exp(power * log_eta(sample)), ~trained_on(sample)
        w, stays = np.ones(sample.n_steps), _stays(sample)
        for step, rows in enumerate(sample.rows_by_step[1:-1], start=1):
            w[rows] = np.minimum(w[rows - 1] * eta[rows - 1] / stays[rows - 1], HUGE)
            if step < len(fitted):
                (regression, leverage), states = fitted[step], family.encode(sample, rows)
                own = leverage(states) * new[rows]
                w[rows] = own * w[rows] + (1 - own) * regression(states)
        w *= _survival(sample)
        return Weights(action=w * eta, state=w, approximate=family.approximation_error > 0)

    return predict


def fit_on_states(family: StateFamily, fold: Fold) -> Model[Weights]:
    """Regress nu_{t-1} on s_t."""
    train, log_eta = fold.train, log_action_ratio(fold)
    before = train.previous(_cumulative_ratio(fold), first=1.0) / _survival(train)
    steps = train.rows_by_step[:-1]
    fitted = [
        family.regress(family.encode(train, rows), before[rows], train.sampling_weights(rows))
        for rows in steps
    ]

    def predict(sample: Sample) -> Weights:
        w = np.empty(sample.n_steps)
        for step, rows in enumerate(sample.rows_by_step[:-1]):
            w[rows] = fitted[min(step, len(fitted) - 1)](family.encode(sample, rows))
        w *= _survival(sample)
        return Weights(action=w * np.exp(log_eta(sample)), state=w)

    return predict


def fit_on_states_and_actions(family: Family, fold: Fold) -> Model[Weights]:
    """Regress nu_t on (s_t, a_t)."""
    train, nu = fold.train, _cumulative_ratio(fold) / _survival(fold.train)
    fitted = [
        family.fit(
            family.encode(train, rows),
            train.actions[rows],
            nu[rows],
            None,
            train.sampling_weights(rows),
        )
        for rows in train.rows_by_step[:-1]
    ]
    by_state = fit_on_states(family, fold)

    return lambda sample: Weights(_by_action(family, fitted, sample), by_state(sample).state)


def _by_action(family: Family, fitted: Sequence[Any], sample: Sample) -> Array:
    mu = np.empty(sample.n_steps)
    for step, rows in enumerate(sample.rows_by_step[:-1]):
        parameters = fitted[min(step, len(fitted) - 1)]
        mu[rows] = family.at(parameters, family.encode(sample, rows), sample.actions[rows])
    return mu * _survival(sample)


def log_action_ratio(fold: Fold) -> Model[Array]:
    """(N,) log eta_t, by this fold's own model of the behaviour."""
    behavior = fold.model("behavior")
    return lambda sample: sample.target.log_probabilities - behavior(sample).log_propensities


def _cumulative_ratio(fold: Fold) -> Array:
    return np.exp(fold.train.cumulative(log_action_ratio(fold)(fold.train)))


def _survival(sample: Sample) -> Array | float:
    """K_t; or 1 where that depends on the step alone, and so would cancel."""
    return sample.censoring_survival if sample.modelled else 1.0


def _stays(sample: Sample) -> Array:
    """(N,) K_{t+1} / K_t, likewise."""
    staying = sample.modelled
    return staying.observed * staying.continued if staying else np.broadcast_to(1.0, sample.n_steps)


def _nonnegative_regression(
    family: StateFamily, states: Array, targets: Array, weights: Array | None
) -> StateRatio:
    """A regression kept within the targets' range, and scaled to keep their total."""
    if (most := targets.max()) == targets.min():  # as at each step that only one episode reaches
        return lambda states: np.full(len(states), most)
    fitted = family.regress_weights(states, targets, weights)
    total = weighted(fitted(states).clip(0, most), weights).sum()
    scale = weighted(targets, weights).sum() / total if total else 0.0
    return lambda states: scale * fitted(states).clip(0, most)


def _one(states: Array) -> Array:
    return np.ones(len(states))
