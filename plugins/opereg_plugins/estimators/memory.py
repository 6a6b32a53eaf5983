"""Is the observation Markov? If so, earlier actions say nothing about a Bellman residual."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opereg.arrays import Array
from opereg.sample import Sample

LAGS = (0, 2, 8, 32)
SIGNIFICANT = 4.0


class Memory(NamedTuple):
    """What actions more than `lag` steps back, up to the next of LAGS, add to the residuals.

    `bias` is the first-order error of ignoring them, and `z` its ratio to its standard error.
    """

    lag: int
    bias: float
    z: float


def find_memory(sample: Sample, log_action_ratio: Array, residuals: Array) -> list[Memory]:
    """Expanding nu_t about 1 gives the bias sum_t g^t eta_t e_t sum_{k<t} (eta_k - 1)."""
    eta = np.exp(log_action_ratio)
    total = sample.previous(sample.cumulative(eta - 1), first=0.0)
    # Rounding error in exact residuals can follow any pattern.
    residuals = np.where(np.abs(residuals) > sample.rounding, residuals, 0)
    weighted = sample.discounts * eta * residuals / sample.uncut
    lags = [lag for lag in LAGS if lag + 1 < sample.length]
    older = [total[sample.rows_back(lag)] for lag in lags] + [0.0]
    found = []
    for index, lag in enumerate(lags):
        terms = sample.episode_sum(weighted * (older[index] - older[index + 1]))
        found.append(Memory(lag, terms.mean(), terms.sum() / (np.linalg.norm(terms) or 1.0)))
    return found
