"""A quick test of conditional dependence: does a column predict something, given other things?

The target's residual is averaged by the column's values in half of the episodes, and these means
predict it in the other half. The z statistic of their covariance is clustered by episode.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opereg.plugin import Array, Observations, leaves

SIGNIFICANT = 3.0
"""The z beyond which chance is ruled out. A question needs two such results."""
LEAST_SHARE = 0.005
"""The share of the variance that a column must explain beyond a regression on the observation.

Less may be that regression's misfit.
"""
BINS, MOST_COORDINATES, MOST_FEATURES, ROWS_PER_TERM = 6, 128, 48, 5


def codes_of(*arrays: Array) -> Array:
    """(n,) a number from 0 for each distinct row of some arrays."""
    codes = np.zeros(len(arrays[0]), np.int64)
    for values in (column for it in arrays for column in it.reshape(len(it), -1).T):
        own = np.unique(values, return_inverse=True)[1]
        codes = np.unique(codes * len(own) + own, return_inverse=True)[1]
    return codes


def quantile_bins(numbers: Array) -> Array:
    """(n,) codes of equally full ranges, and one more for NaN."""
    edges = np.sort(numbers)[np.arange(1, BINS) * np.isfinite(numbers).sum() // BINS]
    return np.where(np.isnan(numbers), BINS, np.searchsorted(edges, numbers))


def coordinates(batch: Observations) -> list[Array]:
    """An (n,) array for each coordinate; of very many, an even selection."""
    flat = (leaf.reshape(len(leaf), math.prod(leaf.shape[1:])) for leaf in leaves(batch))
    every = [column for leaf in flat for column in leaf.T]
    return every[:: 1 + len(every) // MOST_COORDINATES]


def matrix(columns: Sequence[Array]) -> Array:
    """(n, d) standardised numbers. Labels, and a lone integer, add their commonest indicators."""
    parts = []
    for values in columns:
        if values.dtype.kind in "biuf":
            parts.append(np.nan_to_num(values.astype(float)))
        if values.dtype.kind not in "biuf" or (values.dtype.kind != "f" and len(columns) == 1):
            codes = codes_of(values)
            parts += [codes == code for code in np.argsort(-np.bincount(codes))[:BINS]]
    numbers = np.array(parts, float).T
    numbers /= np.abs(numbers).max(axis=0).clip(min=1e-300)  # so that no square overflows
    return (numbers - numbers.mean(axis=0)) / numbers.std(axis=0).clip(min=1e-12)


class Residual:
    """What is left of an (n, k) `target`, given the observation, some numbers and a group.

    Discrete observations form strata. Others are regressed on, with the `numbers`, in each group.
    """

    def __init__(
        self,
        target: Array,
        clusters: Array,
        groups: Array,
        observations: Sequence[Array] = (),
        numbers: Sequence[Array] = (),
    ) -> None:
        n, rng = len(target), np.random.default_rng(0)
        self.clusters, self.groups, self.strata = clusters, groups, groups
        self.least_share = 0.0
        self.half = rng.integers(2, size=clusters.max() + 1)[clusters]
        if len(observations) == 1 and observations[0].dtype.kind != "f":
            self.strata = codes_of(groups, *observations)
        elif observations and (states := codes_of(*observations)).max() < n / ROWS_PER_TERM:
            self.strata = codes_of(groups, states)
        else:
            numbers = [*observations, *numbers]
            self.least_share = LEAST_SHARE if observations else 0.0
        self.values = _centred(target, 2 * self.strata + self.half)
        if numbers := [it for it in numbers if (it != it[0]).any()]:
            linear = matrix(numbers)
            mixed = linear @ rng.normal(size=(linear.shape[1], MOST_FEATURES))
            relu = (mixed / np.sqrt(linear.shape[1]) + rng.normal(size=MOST_FEATURES)).clip(min=0)
            basis = _centred(np.hstack([linear, relu]), 2 * self.strata + self.half)
            for group in np.flatnonzero(np.bincount(groups) >= ROWS_PER_TERM):
                rows = np.flatnonzero(groups == group)
                x = basis[rows, : len(rows) // ROWS_PER_TERM]
                gram = x.T @ x + 1e-6 * len(rows) * np.eye(x.shape[1])
                self.values[rows] -= x @ np.linalg.solve(gram, x.T @ self.values[rows])
        self.values = self.values[:, self.values.var(axis=0) > 1e-4]  # the rest is explained

    def depends_on(self, codes: Array) -> bool:
        """Whether the (n,) codes of a column's values predict it."""
        if not self.values.size:
            return False
        predicted = np.zeros_like(self.values)
        for level in (self.groups,) if self.strata is self.groups else (self.groups, self.strata):
            cells = level * (codes.max() + 1) + codes
            cells = cells if cells.max() < len(cells) else codes_of(cells)
            own, other = 2 * cells + self.half, 2 * cells + 1 - self.half
            size = 2 * cells.max() + 2
            counts = np.bincount(own, minlength=size) + ROWS_PER_TERM  # shrinks small cells
            for values, guess in zip(self.values.T, predicted.T, strict=True):
                guess += (np.bincount(own, values, size) / counts)[other]
        scores = np.bincount(self.clusters, (predicted * self.values).sum(axis=1))
        # Each half's score mirrors the other's, which doubles the variance of their sum.
        significant = scores.sum() > SIGNIFICANT * np.sqrt(2 * (scores**2).sum())
        both = (predicted**2).sum() * (self.values**2).sum()
        return bool(significant and scores.sum() ** 2 >= self.least_share * both)


def _centred(values: Array, cells: Array) -> Array:
    counts = np.bincount(cells).clip(min=1)
    return values - np.column_stack([(np.bincount(cells, it) / counts)[cells] for it in values.T])
