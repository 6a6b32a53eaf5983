"""Continuous actions that the logs may well show, but never in such a state.

Features lend them a value like any other, and nothing in the fit shows that it is a guess.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opereg import Sample
from opereg.plugin import TAILS, Array, chunks
from opereg_plugins.learners.subsamples import evenly

MARGIN, LEAST_MARGIN = 0.1, 0.01
"""How far past those logged in its state an action may lie, as shares of their range and of all."""
ROWS = 8192

AtRows = Callable[[Sample, Array], Array]


def fit_strays(encode: AtRows, train: Sample) -> AtRows:
    """At some rows, how often the target acts further from the usual than any logged action.

    The usual action is linear in the state's features, which `encode` gives.
    """
    if train.target.draws is None:
        return lambda sample, rows: np.zeros(len(rows))
    fitted = evenly(train, ROWS)
    phi, actions = encode(train, fitted), train.actions[fitted]
    # No ridge, whose bias would pass for exploration where the behaviour has none.
    theta = np.linalg.lstsq(phi.T @ phi, phi.T @ actions, rcond=1e-10)[0]
    gaps = actions - phi @ theta
    margin = np.maximum(MARGIN * np.ptp(gaps, axis=0), LEAST_MARGIN * np.ptp(actions, axis=0))
    low, high = gaps.min(axis=0), gaps.max(axis=0)

    def strays(sample: Sample, rows: Array) -> Array:
        usual, logged = encode(sample, rows) @ theta, sample.actions[rows]
        # The action logged in this very state is no stray, however odd the state.
        least = np.minimum(usual + low, logged) - margin
        most = np.maximum(usual + high, logged) + margin
        menu = sample.target.menu(rows)
        return sample.target.mean(((menu < least[:, None]) | (menu > most[:, None])).any(2), rows)

    return lambda sample, rows: np.concatenate([strays(sample, it) for it in chunks(rows, ROWS)])


def ever_strays(encode: AtRows, sample: Sample) -> float:
    """The discounted risk of one within the horizon, were the target to visit logged states."""
    probability = float(fit_strays(encode, sample)(sample, evenly(sample, ROWS)).mean())
    return sample.census.ever(probability) if probability > TAILS else 0.0
