"""A return's distribution with its sampling error, and the estimate of it from whole episodes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from opereg.base.arrays import Array, distinct
from opereg.data.sample import Sample

GRID = 512
"""The most returns on a grid."""
BATCHES = 1000
"""Past this many units, influences are summed in batches, which keeps their variance."""
NEGLIGIBLE = 1e-3
"""Steps count towards a return until the discount is this small."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Curve:
    """P(G <= x) among the episodes that the logs show. `Risk` explains the fields.

    Attributes:
        errors: (batches, K) sums of the influence function, which add up to the estimate's error.
    """

    grid: Array
    cdf: Array
    errors: Array
    size: float
    missing: float
    blur: float
    method: str

    @property
    def width(self) -> float:
        """About how wide its interval is at the median."""
        return self.missing + 2 / math.sqrt(self.size)

    def within(self, least: float, most: float) -> Curve:
        """With the points past either end, which only rounding and padding reach, moved to it."""
        grid = self.grid.clip(least, most)
        kept = np.diff(grid, append=np.inf) > 0
        return replace(self, grid=grid[kept], cdf=self.cdf[kept], errors=self.errors[:, kept])


def effective_horizon(sample: Sample) -> int:
    """The steps that make up a return, to within `truncation_error`."""
    cutoff = math.log(NEGLIGIBLE, max(sample.gamma, NEGLIGIBLE)) if sample.gamma < 1 else math.inf
    return math.ceil(min(sample.horizon, cutoff))


def truncation_error(sample: Sample) -> float:
    """The most that the later steps can move a return."""
    steps = effective_horizon(sample)
    most = np.abs(sample.census.value_range(steps)).max()
    return float(sample.gamma**steps * most) if steps < sample.horizon else 0.0


def by_batch(
    sample: Sample, episodes: Array, kinds: Array, weights: Array, size: int
) -> sparse.csr_array:
    """(batches, size) sums of `weights` by kind. A unit's episodes share a batch."""
    batches = distinct(sample.keys)[1] % BATCHES
    return sparse.csr_array((weights, (batches[episodes], kinds)), (batches.max() + 1, size))


def weighted_curve(sample: Sample, log_cumulative_ratio: Array) -> Curve:
    """F(x) = sum W 1{G <= x} / sum W, with IPCW weights: nu / K at the end, or 0 if censored.

    W averages 1 where the logs show all that the target does. A clear shortfall is `missing`.
    """
    steps, n = effective_horizon(sample), sample.n_episodes
    ends = np.minimum(sample.last, sample.first + steps - 1)
    finished = sample.terminal[ends] | (sample.steps[ends] + 1 == steps)
    returns = sample.episode_sum(sample.discounts * sample.logged_rewards * (sample.steps < steps))
    observed = sample.outcome_factors[ends]
    returns[observed == 0] = returns[observed.argmax()]  # so that they add no point to the grid
    weights = sample.weighted(
        finished
        * observed
        * np.exp(log_cumulative_ratio[ends].clip(max=200))
        / sample.censoring_survival[ends]
    )
    grid, blur = np.unique(returns), 0.0
    grid = grid[np.diff(grid, prepend=-np.inf) > sample.census.rounding]
    if len(grid) > GRID:
        grid, spacing = np.linspace(grid[0], grid[-1], GRID, retstep=True)
        blur = spacing / 2
    places = ((grid[1:] + grid[:-1]) / 2).searchsorted(returns)
    total = weights.sum()
    # Without any weight, the curve is all `missing`, and the logged returns are a placeholder.
    shares = weights / total if total else np.full(n, 1 / n)
    below = by_batch(sample, np.arange(n), places, shares, len(grid)).toarray().cumsum(axis=1)
    cdf = below.sum(axis=0)
    shortfall, variance = 1 - total / n, weights.var(ddof=1) / n
    return Curve(
        grid=grid,
        cdf=cdf,
        errors=below - below[:, -1:] * cdf,
        size=float(1 / (shares @ shares)) if total else 1.0,
        missing=max(shortfall - 4 * variance / shortfall, 0.0) if shortfall > 1e-9 else 0.0,
        blur=blur + truncation_error(sample),
        method="weighting",
    )
