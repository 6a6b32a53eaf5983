"""Positivity: those who stay in the logs can stand for those who leave only if some do stay."""

from __future__ import annotations

import numpy as np

from opereg.base.arrays import Array, divide
from opereg.contracts.components import Nuisances
from opereg.data.sample import Sample

HARDLY = 0.05
"""Staying is nearly impossible at under this share of the step's own probability."""


def _stays(sample: Sample) -> tuple[Array, Array]:
    """(N,) the probability that the log shows what follows a row, and where that is all but 0."""
    shares, staying, steps = sample.census.shares, sample.staying, sample.steps
    onward = ~sample.terminal & (steps + 1 < sample.census.length)
    own = staying.observed * np.where(onward, staying.continued, 1.0)
    usual = shares.observed[steps] * np.where(onward, shares.continued[steps], 1.0)
    return own, own < HARDLY * usual


def unreplaced(sample: Sample) -> Array:
    """(N,) at rows where staying is nearly impossible, 1 - stayed / its probability.

    That averages 0 if the few who stay make up for the rest, and 1 if none does.
    """
    probabilities, unlikely = _stays(sample)
    stayed, last = sample.outcome_factors > 0, sample.last
    stayed[last] &= sample.terminal[last] | (sample.steps[last] + 1 == sample.census.length)
    return unlikely * (1 - divide(stayed, probabilities))


def exposed(sample: Sample, _: Nuisances) -> float:
    """The episodes that would reach such a row, were none cut before it."""
    unlikely = _stays(sample)[1]
    first = unlikely & (sample.cumulative(unlikely.astype(float)) < 1.5)
    return float(sample.step_sum(first / sample.censoring_survival) @ sample.census.discounts)
