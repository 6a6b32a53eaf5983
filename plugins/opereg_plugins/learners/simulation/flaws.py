"""Specification tests of the fitted dynamics, on held-out steps."""

import numpy as np

from opereg.plugin import Array, divide
from opereg_plugins.learners.simulation.surface import Steps, Surface

TOLERANCE = 0.03
"""The held-out error that passes, as a share of a step's usual change."""
MISJUDGED_ENDS = 0.1
"""The most endings that may be missed or invented, as a share of the held-out ones."""
OUTLIER, FEWEST_OUTLIERS, CLUSTERED = 0.5, 4, 0.25
"""An outlying residual exceeds this many usual changes. Where collisions cause them, at least the
share CLUSTERED have another as their nearest neighbour."""
DRIFT, ROUNDING = 0.25, 1e-4
"""The share of the errors that the step may explain, unless they are as small as rounding."""
PERSISTENT = 0.2
"""The correlation between the signs of successive errors that suggests a hidden state."""
STEP_MATTERS = "rewards or dynamics change with the step."


def find_flaw(surface: Surface, test: Steps, error: float) -> str | None:
    """What the held-out steps show that a deterministic model, the same at all steps, lacks."""
    if error > TOLERANCE:
        return "no smooth, deterministic model predicts the held-out transitions."
    if np.sum(surface(test.inputs).ended != test.ended) > MISJUDGED_ENDS * test.ended.sum():
        return "no simple rule predicts when the held-out episodes end."
    if _drifts(surface, test):
        return STEP_MATTERS
    return None


def has_random_outliers(surface: Surface) -> bool:
    """Whether outlying residuals are scattered, as from rare events, and not from collisions."""
    steps = surface.steps
    residuals = divide(surface.residuals, steps.usual)[:, :-1]
    large = np.flatnonzero(np.abs(residuals).max(axis=1) > OUTLIER)
    others = steps.tree.query(steps.inputs[large], [2, 3, 4], eps=1.0)[1]
    # A large residual that its neighbours share is only a curve that the polynomials lack.
    outliers = np.abs(residuals[large] - np.median(residuals[others], axis=1)).max(axis=1) > OUTLIER
    if outliers.sum() < FEWEST_OUTLIERS:
        return False
    return bool(np.isin(others[outliers, 0], large).mean() < CLUSTERED)


def misses_rewards(surface: Surface, inputs: Array, rewards: Array) -> bool:
    """Whether it mispredicts the rewards of steps that did not end their episodes."""
    errors = surface(inputs, ended=np.zeros(len(inputs), bool)).outputs[:, -1] - rewards
    return bool(np.sqrt(np.mean(errors**2)) > 2 * TOLERANCE * surface.steps.usual[-1])


def errors_persist(surface: Surface, test: Steps) -> bool:
    """Whether errors are autocorrelated within episodes, as independent noise is not."""
    errors = np.sign(np.nan_to_num(_errors(surface, test)).round(2))  # under 0.5% is no error
    successive = np.diff(test.times) == 1
    products = (errors[1:] * errors[:-1])[successive]
    pairs = np.count_nonzero(products, axis=0)
    return bool(np.any(products.sum(axis=0) > np.maximum(PERSISTENT * pairs, 4 * np.sqrt(pairs))))


def _errors(surface: Surface, test: Steps) -> Array:
    """(n, d + 1) as shares of the usual."""
    errors = test.outputs - surface(test.inputs, ended=test.ended).outputs
    return divide(errors, surface.steps.usual)


def _drifts(surface: Surface, test: Steps) -> bool:
    """Whether errors grow with the time between a step and the logged one that corrects it.

    Errors that depend on the state alone cancel between the two, however states change in time.
    """
    test = test[~test.ended]
    nearest = surface.steps.tree.query(test.inputs, eps=1.0)[1]
    apart = test.times - surface.steps.times[nearest]
    errors = _errors(surface, test)
    largest = np.quantile(np.abs(errors), 0.9, axis=0)
    errors = errors.clip(-largest, largest)  # so that a few collisions decide nothing
    terms = apart[:, None] * np.column_stack([np.ones(len(apart)), test.inputs])
    explained = terms @ np.linalg.lstsq(terms, errors, rcond=None)[0]
    shares = divide((explained**2).sum(axis=0), (errors**2).sum(axis=0))
    return bool(np.any((shares > DRIFT) & (largest > ROUNDING)))
