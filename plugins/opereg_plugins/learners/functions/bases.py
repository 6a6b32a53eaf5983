"""Feature maps phi(s) over standardised inputs."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace

import numpy as np

from opereg.plugin import Array

MOST_PRODUCTS = 80
LLOYD_STEPS = 5


@dataclass(frozen=True, eq=False)
class Basis:
    """phi(x) = (1, x, products x_i x_j, RBF features exp(-|x metric - centre|^2)).

    Away from the data the RBF features fade, and the polynomial terms extrapolate.
    """

    n_inputs: int
    products: Array = field(default_factory=lambda: np.empty((2, 0), int))
    metric: Array = field(default_factory=lambda: np.empty((0, 0)))
    centres: Array = field(default_factory=lambda: np.empty((0, 0)))
    leading: int = 0
    """How many of the inputs come first in importance."""

    @property
    def ends(self) -> list[int]:
        """Where each kind of term ends."""
        linear = 1 + self.n_inputs
        quadratic = linear + self.products.shape[1]
        return [1, linear, quadratic, quadratic + len(self.centres)]

    def __call__(self, x: Array) -> Array:
        _, linear, quadratic, size = self.ends
        phi = np.empty((len(x), size))
        phi[:, 0], phi[:, 1:linear] = 1, x
        # PolynomialFeatures takes 6 times as long on a batch of 1,024 rows of 4 inputs.
        phi[:, linear:quadratic] = x[:, self.products[0]] * x[:, self.products[1]]
        if len(self.centres):
            # Single precision is several times quicker, and any fixed features would do.
            distances = squared_distances(x @ self.metric, self.centres).astype(np.float32)
            phi[:, quadratic:] = np.exp(-distances.clip(max=30, out=distances), out=distances)
        return phi


def quadratic_basis(points: Array) -> Basis:
    """All products of two inputs. If too many, only those of non-binary inputs, or only squares."""
    numeric = np.array([len(np.unique(column)) > 2 for column in points.T], bool)
    pairs = np.array(np.triu_indices(len(numeric)))
    squares, both = pairs[0] == pairs[1], numeric[pairs].all(axis=0)
    affordable = (kept for kept in (both | ~squares, both) if kept.sum() <= MOST_PRODUCTS)
    products = pairs[:, next(affordable, both & squares)][:, :MOST_PRODUCTS]
    return Basis(points.shape[1], products)


def with_rbf(basis: Basis, points: Array, metric: Array, count: int, bandwidth: float) -> Basis:
    """Add RBF features at k-means centres, `bandwidth` times as wide as they are apart."""
    points = points @ metric
    centres = kmeans_plus_plus(points, count)
    if len(centres) < 2:
        return basis
    from scipy.cluster.vq import kmeans2  # scikit-learn's KMeans takes 0.5 s to import

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")  # its centre stays put
        centres = kmeans2(points, centres, LLOYD_STEPS, minit="matrix")[0]
    nearest = np.sort(squared_distances(centres, centres), axis=1)[:, 1]
    width = bandwidth * np.sqrt(2 * np.median(nearest))
    return replace(basis, metric=metric / width, centres=centres / width)


def spectral_metric(spread: Array, power: float, floor: float) -> Array:
    """The metric that scales each axis of a symmetric matrix by a power of its relative size."""
    eigenvalues, axes = np.linalg.eigh(spread)
    return axes * (eigenvalues.clip(0) / (eigenvalues.max(initial=0) or 1) + floor) ** power


def kmeans_plus_plus(points: Array, count: int) -> Array:
    """Up to `count` distinct points, each drawn in proportion to its squared gap to the others."""
    rng, gaps = np.random.default_rng(0), np.full(len(points), 1e12)
    chosen: list[int] = []
    while len(chosen) < count and gaps.max() > 1e-9:
        totals = np.cumsum(gaps)
        chosen.append(int(totals.searchsorted(rng.random() * totals[-1])))
        offsets = points - points[chosen[-1]]
        gaps = np.minimum(gaps, np.einsum("nd,nd->n", offsets, offsets))
    return points[chosen]


def squared_distances(left: Array, right: Array) -> Array:
    """(len(left), len(right)), as one matrix product."""
    ones, norms = np.ones((len(left), 1)), np.einsum("nd,nd->n", left, left)[:, None]
    return np.hstack([left, norms, ones]) @ np.vstack(
        [-2 * right.T, np.ones(len(right)), np.einsum("nd,nd->n", right, right)]
    )
