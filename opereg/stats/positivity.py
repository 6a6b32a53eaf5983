"""Positivity: those who stay in the logs can stand for those who leave only if some do stay."""

from __future__ import annotations

import numpy as np

from opereg.base.arrays import Array, divide
from opereg.contracts.components import Nuisances
from opereg.data.sample import Sample

HARDLY = 0.05
"""Staying is nearly impossible at under this share of the step's own probability."""
HEAVY = 0.01
"""A row that carries this share of the target's episodes has few like it to stand for it."""


def _stays(sample: Sample) -> tuple[Array, Array]:
    """(N,) the probability that the log shows what follows a row, and where that is all but 0."""
    shares, staying, steps = sample.census.shares, sample.staying, sample.steps
    onward = ~sample.terminal & (steps + 1 < sample.census.length)
    own = staying.observed * np.where(onward, staying.continued, 1.0)
    usual = shares.observed[steps] * np.where(onward, shares.continued[steps], 1.0)
    return own, own < HARDLY * usual


def unreplaced(sample: Sample, weights: Array) -> Array:
    """(2, T) the weight that leaves with nothing to stand for it, and its variance.

    That is W / K (1 - stayed / its probability), which averages 0 if those who stay make up for
    the rest. It is summed where staying is nearly impossible, and over the outcomes of heavy rows.
    Elsewhere a shortfall is the model's error, which q corrects.
    """
    if not (sample.modelled or sample.census.n_unobserved):
        return np.zeros((2, sample.census.length))
    weights = weights / sample.censoring_survival
    heavy = np.abs(sample.weighted_rows(weights)) > HEAVY * sample.census.n_episodes
    lost, usual = heavy * (1 - sample.outcome_factors), sample.census.shares.observed[sample.steps]
    # Where most stay, a few who all leave are beyond chance, though their own squares hide it.
    variances = np.maximum(heavy * np.minimum((1 - usual) / usual, 1), lost.clip(max=0) ** 2)
    probabilities, unlikely = _stays(sample)
    stayed, last = sample.outcome_factors > 0, sample.last
    stayed[last] &= sample.terminal[last] | (sample.steps[last] + 1 == sample.census.length)
    lost = np.where(unlikely, 1 - divide(stayed, probabilities), lost)
    variances = sample.weighted_rows(weights**2 * np.where(unlikely, lost**2, variances))
    return np.array([sample.step_sum(weights * lost), sample.step_sum(variances)])


def exposed(sample: Sample, _: Nuisances) -> float:
    """How many episodes would, uncensored, take a target's action after which hardly any stay."""
    unlikely, target = _stays(sample)[1], sample.target.log_probabilities
    first = unlikely & (sample.cumulative(unlikely.astype(float)) < 1.5)
    weights = first / sample.censoring_survival
    if sample.discrete and target is not None:
        logged = sample.log_propensities
        weights *= target > -np.inf if logged is None else np.exp((target - logged).clip(max=200))
    return float(sample.step_sum(weights) @ sample.census.discounts)
