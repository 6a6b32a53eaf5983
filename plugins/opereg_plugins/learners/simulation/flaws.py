"""Specification tests of the fitted dynamics, on its held-out errors."""

import numpy as np

from opereg import Sample
from opereg.plugin import Array, divide
from opereg_plugins.learners.simulation.network import random_features
from opereg_plugins.learners.simulation.ridge import with_constant
from opereg_plugins.learners.simulation.steps import Steps

SIGNIFICANT, ROUNDING = 5.0, 1e-4
OUTLYING = 4.0
"""Errors are clipped at this many deviations, so that a few collisions decide nothing."""
MOST_ROWS = 2**15
DRIFT = 0.02
"""The share of the errors that the step may explain."""
LAG, PERSISTENT = 8, 0.1
"""The correlation, this many steps apart, between errors that suggests hidden state."""


def standardised(errors: Array, steps: Steps) -> Array:
    """(n, j) the columns of errors that are more than rounding, in their own deviations."""
    spread, usual = errors.std(axis=0), steps.outputs.std(axis=0)
    real = (spread > ROUNDING * usual) & (np.ptp(steps.outputs, axis=0) > 0)
    return ((errors - errors.mean(axis=0))[:, real] / spread[real]).clip(-OUTLYING, OUTLYING)


def drift(
    errors: Array, steps: Steps, sample: Sample, actions: Array, rng: np.random.Generator
) -> float:
    """The greatest share of an error's variance that the step explains, if that is beyond chance.

    The step enters as a trend, as one for each of the (n, a) codes of `actions`, and as a mark of
    the last step. What the inputs say of it is taken off first: an error that goes with the state
    is no drift, however states change in time.
    """
    few = rng.permutation(len(steps))[:MOST_ROWS]
    errors, steps, actions = errors[few], steps[few], actions[few]
    times, probe = sample.steps[steps.rows], random_features(steps.inputs.shape[1], rng)
    terms = np.column_stack([times, times[:, None] * actions, times + 1 == sample.census.length])
    inputs = with_constant(steps.inputs, probe(steps.inputs)).astype(float)
    terms = terms - inputs @ np.linalg.lstsq(inputs.T @ inputs, inputs.T @ terms, rcond=1e-9)[0]
    return explained_share(errors, terms)


def explained_share(errors: Array, terms: Array) -> float:
    """The most that (n, p) terms explain of a column of (n, j) errors, if that is beyond chance."""
    explained = terms @ np.linalg.lstsq(terms, errors, rcond=1e-9)[0]
    shares = divide((explained**2).sum(axis=0), (errors**2).sum(axis=0))
    chance = (terms.shape[1] + SIGNIFICANT**2) / len(errors)
    return float(shares[shares > chance].max(initial=0))


def persistence(errors: Array, steps: Steps, sample: Sample) -> float:
    """The greatest correlation of errors within episodes, if that is beyond chance.

    A model's own error goes with the state, and so fades in a few steps. Hidden state lasts.
    """
    lag, errors = min(LAG, sample.census.length // 2), errors - errors.mean(axis=0)
    paired = steps.rows[lag:] - steps.rows[:-lag] == lag
    paired &= sample.steps[steps.rows[lag:]] >= lag
    pairs = max(int(paired.sum()), 1)
    correlations = divide(
        (errors[lag:] * errors[:-lag])[paired].sum(axis=0), pairs * errors.var(axis=0)
    )
    return float(correlations[correlations > SIGNIFICANT / pairs**0.5].max(initial=0))
