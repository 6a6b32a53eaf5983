"""A test of whether rewards or dynamics change with the step: if so, it predicts the residuals."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtri

from opereg import Sample
from opereg.plugin import Array, divide, group
from opereg_plugins.learners.functions.families import LinearFamily
from opereg_plugins.learners.subsamples import shuffled_episodes

PERIODS, MOST_ACTIONS = 4, 8
SIGNIFICANT = 4.0
LARGE_EFFECT = 0.3


class Drift(NamedTuple):
    """`z` is about standard normal without drift; `share` is the variance that it explains."""

    z: float = 0.0
    share: float = 0.0


def find_drift(family: LinearFamily, sample: Sample, theta: Array, key: Hashable) -> Drift:
    """The strongest change in the reward, or in the change of value that a transition brings.

    The value is a smoothed `theta`, so that a local error in q is not taken for drift.
    `key` is equal for families that hold the same functions.
    """
    stride = -(-sample.n_steps // family.rows_to_test)
    episodes = shuffled_episodes(sample)
    rows = np.flatnonzero(episodes % stride == 0)
    moves, ahead = sample.transition_factors[rows] > 0, sample.successors[rows]
    if not moves.any() or sample.length == 1:
        return Drift()
    states, actions = family.encode(sample, rows), sample.actions[rows]
    smooth = family.refit(states, actions, family.at(theta, states, actions))[0]
    # Any function of the state will do, and the target's own may change with the step.
    few = family.examples[:, :: -(-family.examples.shape[1] // MOST_ACTIONS)]
    here, there = (
        family.predict(smooth, encoded, few).mean(axis=1)
        for encoded in (states, family.encode(sample, ahead))
    )
    gains = sample.at_next(there, rows) - here
    if not sample.census.ends_early and sample.terminal.any():
        # Episodes end at the horizon alone, which matters however little is left to earn there.
        gains = sample.terminal[rows] * sample.census.reward_spread
    rounding = sample.census.rounding * sample.length
    halves = episodes[rows] // stride % 2

    def tests(outcome: Array, factors: Array) -> list[Drift]:
        """Weighted residuals have mean 0 at every step, whatever the weights depend on."""
        weights, kept = sample.weighted_rows(factors)[rows], factors[rows] > 0
        outcome = outcome - outcome[kept].mean()
        fitted = kept & sample.transitions[rows]
        given = None if (weights[fitted] == 1).all() else weights[fitted]
        pooled = family.fit(states[fitted], actions[fitted], outcome[fitted], None, given)
        errors = weights * (outcome - family.at(pooled, states, actions))
        if not errors[kept].var() > max(1e-10 * outcome[kept].var(), rounding**2):
            return []
        steps = sample.steps[rows][kept]
        found = [_anova(errors[kept], steps, outcome[kept].var())]
        periods = np.quantile(steps, np.arange(1, PERIODS) / PERIODS).searchsorted(steps)
        # Single steps show sudden changes, and long periods slow ones.
        for labels in steps, periods:
            data = states[kept], actions[kept], errors[kept]
            terms = _held_out_products(family, *data, labels, halves[kept])
            if terms.any():
                share = terms.mean() / outcome[kept].var()
                found.append(Drift(terms.sum() / np.linalg.norm(terms), share))
        return found

    def test_rewards() -> list[Drift]:
        return tests(sample.logged_rewards[rows], sample.outcome_factors)

    # Only tables are the same for every target.
    of_rewards = (
        test_rewards() if family.approximation_error else sample.for_all_targets(key, test_rewards)
    )
    found = [Drift(), *of_rewards, *tests(gains, sample.transition_factors)]
    clear = [
        drift
        for drift in found
        if drift.z > SIGNIFICANT and drift.share > family.approximation_error
    ]
    return max(clear) if clear else Drift(max(found).z, 0.0)


def _anova(errors: Array, steps: Array, variance: float) -> Drift:
    """The F test of the steps' mean errors, for logs too small to halve.

    Rare outcomes inflate its false positives, so only a large effect counts.
    """
    counts, errors = np.bincount(steps), errors - errors.mean()
    between = divide(np.bincount(steps, errors) ** 2, counts).sum()
    within, groups = errors @ errors - between, np.count_nonzero(counts)
    share = between / (len(errors) * variance)
    if not (share > LARGE_EFFECT and 1 < groups < len(errors) / 3):
        return Drift()
    free = groups - 1, len(errors) - groups
    p_value = fdtrc(*free, between * free[1] / (free[0] * max(within, 1e-12 * between)))
    return Drift(-ndtri(max(p_value, 1e-300)), share)


def _held_out_products(
    family: LinearFamily, states: Array, actions: Array, errors: Array, labels: Array, halves: Array
) -> Array:
    """One half's errors, times their prediction from the other half's with the same label."""
    products = [np.empty(0)]
    for rows in group(labels, labels.max() + 1):
        fit, test = rows[halves[rows] == 0], rows[halves[rows] == 1]
        if min(len(fit), len(test)) >= 10:
            theta, _ = family.refit(states[fit], actions[fit], errors[fit])
            predicted = family.at(theta, states[test], actions[test])
            products.append(errors[test] * predicted)
    return np.concatenate(products)
