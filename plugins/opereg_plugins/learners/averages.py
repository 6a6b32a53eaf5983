"""Marginal ratio learners of Kallus and Uehara (2020): local averages of the cumulative ratio."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from opereg import Claims, Fold, InputError, Sample, Weights
from opereg.plugin import Array, Model, Tags, divide
from opereg_plugins.learners.functions.bases import squared_distances
from opereg_plugins.learners.functions.cells import Cells
from opereg_plugins.learners.functions.families import StateFamily, weighted
from opereg_plugins.learners.observations.catalog import Catalog
from opereg_plugins.learners.observations.inputs import Inputs
from opereg_plugins.learners.solvers.forward import fit_chained, fit_on_states

BINS = 128


class _Average(Inputs):
    @property
    def tags(self) -> Tags:
        return replace(super().tags, sample_weights=True)


@dataclass(frozen=True)
class Histogram(_Average):
    """w_t(s) = the mean of nu_{t-1} over the episodes with s_t = s."""

    @property
    def claims(self) -> Claims:
        return Claims(exact=not (self.history or self.encoder))

    def fit_ratio(self, fold: Fold) -> Model[Weights]:
        cells = fold.shared(self, lambda: Cells(Catalog.of(self.inputs, fold)))
        return fit_on_states(cells, fold)


@dataclass(frozen=True)
class Epanechnikov(_Average):
    """w_t(s) = the mean of nu_{t-1}, weighted by max(0, 1 - |s - s_t|^2 / h^2): Nadaraya-Watson.

    Options: `bandwidth` multiplies h, which follows Scott's rule at each step; `chained` averages
    w_{t-1} eta_{t-1} in place of nu_{t-1}. States are merged into 128 bins, so that time is
    linear in the number of episodes.
    """

    bandwidth: float = 1.0
    chained: bool = False

    claims = Claims(any_order=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.bandwidth > 0:
            raise InputError(f"bandwidth is {self.bandwidth}. Give a positive factor.")

    def fit_ratio(self, fold: Fold) -> Model[Weights]:
        family = fold.shared(self, lambda: _Averages(self.matrix(fold.sample), self.bandwidth))
        return (fit_chained if self.chained else fit_on_states)(family, fold)


class _Averages(StateFamily):
    def __init__(self, inputs: Array, bandwidth: float) -> None:
        self._inputs, self._bandwidth = inputs, bandwidth

    def encode(self, sample: Sample, points: Array) -> Array:
        return self._inputs[sample.points[points]]

    def regress(
        self, states: Array, targets: Array, weights: Array | None = None
    ) -> Callable[[Array], Array]:
        n, d = states.shape
        # The kernel's spread along an axis is h / sqrt(d + 4).
        h = self._bandwidth * np.sqrt(d + 4) * n ** (-1 / (d + 4))
        spread = states.std(axis=0)
        scale = divide(np.ones(d), h * spread * (spread > 1e-9))
        anchors = scale * states[np.linspace(0, n - 1, min(n, BINS), dtype=int)]
        bins = squared_distances(scale * states, anchors).argmin(axis=1)
        size = len(anchors)
        totals = np.column_stack(
            [np.bincount(bins, it, size) for it in (weighted(targets, weights), weights)]
        )
        overall = np.average(targets, weights=weights)

        def average(queries: Array) -> Array:
            sums, counts = ((1 - squared_distances(scale * queries, anchors)).clip(0) @ totals).T
            return divide(sums, counts, overall)

        return average
