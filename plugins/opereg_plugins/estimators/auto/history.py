"""Does the observation hold all that mattered? These tests read the logs alone, and fit no q.

In a Markov process, residuals given the step, the state and the action are martingale
differences: no earlier residual predicts them, and nor does anything that the logger knew.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opereg import Sample
from opereg.plugin import Array, distinct, divide, leaves
from opereg_plugins.learners.functions.bases import quadratic_basis, with_rbf
from opereg_plugins.learners.observations.inputs import Inputs
from opereg_plugins.learners.observations.running_means import action_features, running_means
from opereg_plugins.learners.subsamples import draw_values, shuffled_episodes

MOST_ROWS, MOST_FEATURE_ROWS = 200_000, 20_000
MOST_NUMBERS, MOST_ACTIONS = 64, 16
"""Wider observations, and more actions, are not tested on features."""

ROWS_PER_CELL, RBF_FEATURES = 16, 32
SIGNIFICANT = 4.0
MISFIT = 0.001
"""The share of the rewards' variance that the past may explain for the features' misfit."""


class HistoryTests(NamedTuple):
    """Each is a z, about standard normal where the observation suffices.

    Attributes:
        hidden_state: earlier residuals or actions of an episode predict its later residuals.
        logger: the logger's choice varied with more than the step and the state. Where logged
            propensities show it, it is certain, and so infinite.
        confounding: that variation predicts the outcome of the same step.
    """

    hidden_state: float = 0.0
    logger: float = 0.0
    confounding: float = 0.0


class _Errors(NamedTuple):
    """Residuals at some `rows` of a sample, with their weights and (step, state, action) cells."""

    rows: Array
    errors: Array
    cells: Array
    weights: Array


def run_history_tests(sample: Sample, inputs: Inputs) -> HistoryTests:
    """For the state as `inputs` make it. On features, confounding cannot be told from misfit."""
    key = HistoryTests, inputs, sample.modelled is None
    tests, at = sample.for_all_targets(key, lambda: _without_target(sample, inputs))
    if at is None or sample.log_propensities is None:
        return tests
    log_ratios = (np.asarray(sample.target.log_probabilities) - sample.log_propensities)[at.rows]
    ratios = centred(np.exp(log_ratios), at.cells, at.weights, 1e-9)
    return tests._replace(confounding=abs(z_statistic(ratios * at.errors)))


def _without_target(sample: Sample, inputs: Inputs) -> tuple[HistoryTests, _Errors | None]:
    """The tests that read no target, and on cells the residuals for the one that does."""
    if sample.length == 1 or sample.census.loose:
        return HistoryTests(), None
    if sample.discrete and inputs.repeats_states(sample):
        part = _subsample(sample, MOST_ROWS)
        tests, *found = _on_cells(part, inputs)
        return tests, _Errors(sample.points.searchsorted(part.points[: part.n_steps]), *found)
    if observation_size(sample) > MOST_NUMBERS or np.ptp(sample.rewards) == 0:
        return HistoryTests(), None
    return _on_features(_subsample(sample, MOST_FEATURE_ROWS), inputs), None


def observation_size(sample: Sample) -> int:
    """The numbers and labels in one observation."""
    return sum(column[0].size for column in leaves(sample.source))


def _subsample(sample: Sample, most: int) -> Sample:
    """Whole episodes, of about `most` rows in all."""
    stride = -(-sample.n_steps // most)
    if stride == 1:
        return sample
    return sample.part(shuffled_episodes(sample)[sample.first] % stride == 0)


def _on_cells(sample: Sample, inputs: Inputs) -> tuple[HistoryTests, Array, Array, Array]:
    """With the (N,) errors, cells and weights."""
    states = inputs.codes(sample)
    visits = distinct(states[: sample.n_steps] * sample.length + sample.steps)[1]
    cells = distinct(visits * sample.n_actions + sample.actions)[1]
    weights, halves = _weights(sample), shuffled_episodes(sample) % 2
    outcomes = sample.logged_rewards + sample.gamma * _next_values(sample, states, halves)
    # Steps are kept apart, so that drift is not taken for hidden state, as far as the rows allow.
    periods = sample.steps // -(-ROWS_PER_CELL * (cells.max() + 1) // sample.n_steps)
    pairs = distinct(states[: sample.n_steps] * sample.n_actions + sample.actions)[1]
    groups = distinct(2 * (pairs * sample.length + periods) + halves)[1]
    errors = weights * centred(outcomes, groups, weights, sample.census.rounding)
    actions = [centred(it, groups, weights, 1e-9) for it in _earlier_actions(sample).T]
    hidden = _greatest_z(errors, *_earlier(sample, errors), *actions)
    if sample.log_propensities is None:
        choices = centred(1.0 * sample.actions, visits, np.ones(len(visits)), 1e-9)
        logger = _greatest_z(choices, *_earlier(sample, choices))
    else:  # propensities are often logged to three digits or so
        logger = np.inf if centred(sample.log_propensities, cells, weights, 0.01).any() else 0.0
    return HistoryTests(hidden, logger), errors, cells, weights


def _on_features(sample: Sample, inputs: Inputs) -> HistoryTests:
    x = states = inputs.matrix(sample)[: sample.n_steps]
    weights = _weights(sample)
    if not sample.discrete:
        actions = sample.actions - sample.actions.mean(axis=0)
        x = np.hstack([x, divide(actions, actions.std(axis=0))])
    rewards = np.where(sample.outcome_factors > 0, sample.logged_rewards, sample.census.mean_reward)
    rewards = rewards - rewards.mean()
    rewards = rewards / (rewards.std() or 1.0)
    by_step = np.bincount(sample.steps, rewards) / np.bincount(sample.steps)
    features = np.column_stack([_flexible(x, sample), sample.steps, by_step[sample.steps]])
    apart = sample.actions * (sample.n_actions <= MOST_ACTIONS) if sample.discrete else 0 * x[:, 0]
    columns = np.column_stack([rewards, _earlier_actions(sample)])
    for rows in (apart == action for action in np.unique(apart)):
        weighted = features[rows].T * weights[rows]
        theta = np.linalg.lstsq(weighted @ features[rows], weighted @ columns[rows], rcond=1e-10)[0]
        columns[rows] -= features[rows] @ theta
    # Rewards that the features hold exactly leave only rounding, which can follow any pattern.
    errors = weights * centred(columns[:, 0], sample.steps, weights, 1e-6)
    past = np.column_stack([*_earlier(sample, errors), columns[:, 1:].round(6)])
    explained = past @ np.linalg.lstsq(past, errors, rcond=None)[0]
    material = explained @ explained > MISFIT * np.sum((weights * rewards) ** 2)
    hidden = _greatest_z(errors, *past.T) if material else 0.0
    return HistoryTests(hidden, _swayed(sample, states, errors) if hidden > SIGNIFICANT else 0.0)


def _swayed(sample: Sample, states: Array, errors: Array) -> float:
    """The z with which earlier errors predict the logger's choice, given the step and the state."""
    features = np.column_stack([_flexible(states, sample), sample.steps])
    choices = action_features(sample)
    choices = choices - features @ np.linalg.lstsq(features, choices, rcond=1e-10)[0]
    _, past = _earlier(sample, errors)
    return max(abs(z_statistic(past * choice)) for choice in choices.round(6).T)


def _flexible(x: Array, sample: Sample) -> Array:
    """(N, k) quadratic terms and RBF features, so that little is left to pass for hidden state."""
    points, count = draw_values(x, sample, 0)[:1000], min(RBF_FEATURES, len(x) // 100)
    return with_rbf(quadratic_basis(points), points, np.eye(x.shape[1]), count, 1.5)(x)


def _next_values(sample: Sample, states: Array, halves: Array) -> Array:
    """(N,) a summary of each next state: what the other half's episodes earned from it on."""
    rows, size = states[: sample.n_steps], states.max() + 1
    # Unless episodes end early, the rewards' origin only counts the steps left, which adds noise.
    rewards = sample.rewards - sample.census.reward_origin
    to_go = sample.episode_sum(rewards)[sample.episodes] - sample.cumulative(rewards) + rewards
    ahead = np.zeros(sample.n_steps)
    for half in halves == 0, halves == 1:
        if (~half).any():
            sums, counts = (np.bincount(rows[~half], it, size) for it in (to_go[~half], None))
            values = divide(sums, counts, to_go[~half].mean())
            ahead[half] = sample.at_next(values[states[sample.successors[half]]], half)
    return ahead * (sample.steps + 1 < sample.horizon)


def _earlier(sample: Sample, errors: Array) -> tuple[Array, Array]:
    """(N,) the last error, and the mean of all earlier ones."""
    last = sample.previous(errors, first=0.0)
    return last, divide(sample.cumulative(last), sample.steps)


def _earlier_actions(sample: Sample) -> Array:
    """(N, k) the running means of the actions before each row."""
    return running_means(sample, action_features(sample))[: sample.n_steps]


def _greatest_z(errors: Array, *predictors: Array) -> float:
    """The greatest z with which the `_earlier` errors, or other predictors, predict the next."""
    last, mean, *others = (z_statistic(predictor * errors) for predictor in predictors)
    # Centring within cells correlates errors negatively, so those two tests are one-sided.
    return max(last, mean, *map(abs, others))


def _weights(sample: Sample) -> Array:
    weights = sample.fit_weights(slice(None))
    return np.ones(sample.n_steps) if weights is None else weights


def centred(values: Array, groups: Array, weights: Array, rounding: float) -> Array:
    """Less their group's mean; 0 where that leaves no more than `rounding`."""
    means = divide(np.bincount(groups, weights * values), np.bincount(groups, weights))
    rest = values - means[groups]
    return rest * (np.abs(rest) > rounding) * (weights > 0)


def z_statistic(terms: Array) -> float:
    """Of terms that are uncorrelated under the null, as martingale differences are."""
    return float(terms.sum() / (np.linalg.norm(terms) or 1.0))
