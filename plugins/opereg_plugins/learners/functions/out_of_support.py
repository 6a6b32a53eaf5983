"""Out-of-support actions: continuous actions that the logs never show in such a state.

A regression extrapolates a value for them, and nothing in its fit shows that this is a guess.
"""

from collections.abc import Callable

import numpy as np

from opereg import Sample
from opereg.plugin import Array, chunks
from opereg_plugins.learners.subsamples import evenly

MARGIN, LEAST_MARGIN = 0.1, 0.01
"""The support's margin, as shares of the range of the residuals and of the actions."""
ROWS = 8192

AtRows = Callable[[Sample, Array], Array]


def fit_out_of_support(encode: AtRows, train: Sample) -> AtRows:
    """A function from rows to the probability that the target's action there is out of support.

    The support is a linear regression of the action on the features that `encode` gives, plus the
    range of its residuals.
    """
    if train.target.draws is None:
        return lambda sample, rows: np.zeros(len(rows))
    fitted = evenly(train, ROWS)
    phi, actions = encode(train, fitted), train.actions[fitted]
    # No ridge, whose bias would pass for exploration where the behaviour has none.
    theta = np.linalg.lstsq(phi.T @ phi, phi.T @ actions, rcond=1e-10)[0]
    residuals = actions - phi @ theta
    margin = np.maximum(MARGIN * np.ptp(residuals, axis=0), LEAST_MARGIN * np.ptp(actions, axis=0))
    low, high = residuals.min(axis=0), residuals.max(axis=0)

    def outside(sample: Sample, rows: Array) -> Array:
        predicted, logged = encode(sample, rows) @ theta, sample.actions[rows]
        # The action logged in this very state is in the support, however odd the state.
        least = np.minimum(predicted + low, logged) - margin
        most = np.maximum(predicted + high, logged) + margin
        menu = sample.target.menu(rows)
        return sample.target.mean(((menu < least[:, None]) | (menu > most[:, None])).any(2), rows)

    return lambda sample, rows: np.concatenate([outside(sample, it) for it in chunks(rows, ROWS)])


def out_of_support_risk(encode: AtRows, sample: Sample) -> float:
    """The discounted risk of such an action within the horizon, at the logged states."""
    hazard = float(fit_out_of_support(encode, sample)(sample, evenly(sample, ROWS)).mean())
    return sample.census.out_of_support_risk(hazard)
