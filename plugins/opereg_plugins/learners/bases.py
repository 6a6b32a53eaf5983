"""Feature maps phi(s) over standardised inputs."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from opereg.arrays import Array

MOST_PRODUCTS = 80
CANDIDATES = 4096


@dataclass(frozen=True, eq=False)
class Basis:
    """phi(x) = (1, x, products x_i x_j, Gaussian bumps exp(-|x - centre|^2 / 2 width^2)).

    Away from the data the bumps fade, and the polynomial terms extrapolate.
    """

    n_inputs: int
    products: Array = field(default_factory=lambda: np.empty((2, 0), int))
    centres: Array = field(default_factory=lambda: np.empty((0, 0)))
    width: float = 1.0

    @property
    def blocks(self) -> list[int]:
        """Where each kind of feature ends."""
        return np.cumsum([1, self.n_inputs, self.products.shape[1], len(self.centres)]).tolist()

    def __call__(self, x: Array) -> Array:
        _, linear, quadratic, size = self.blocks
        phi = np.empty((len(x), size))
        phi[:, 0], phi[:, 1:linear] = 1, x
        phi[:, linear:quadratic] = x[:, self.products[0]] * x[:, self.products[1]]
        if len(self.centres):
            exponents = squared_distances(x, self.centres) * (-0.5 / self.width**2)
            # Single precision is several times quicker, and any fixed features would do.
            phi[:, quadratic:] = np.exp(exponents.clip(-20).astype(np.float32))
        return phi


def kernel_basis(inputs: Array, bumps: int, bandwidth: float, seed: int) -> Basis:
    """A basis whose bumps cover the inputs, each `bandwidth` times as wide as they are apart."""
    rng = np.random.default_rng(seed)
    candidates = inputs[rng.integers(len(inputs), size=CANDIDATES)]
    numeric = np.flatnonzero([len(np.unique(column)) > 2 for column in candidates.T])
    products = numeric[np.array(np.triu_indices(len(numeric)))]
    if products.shape[1] > MOST_PRODUCTS:
        products = np.tile(numeric[:MOST_PRODUCTS], (2, 1))
    centres = spread_out(candidates, bumps, rng)
    if len(centres) < 2:
        return Basis(inputs.shape[1], products)
    nearest = np.sort(squared_distances(centres, centres), axis=1)[:, 1]
    return Basis(inputs.shape[1], products, centres, bandwidth * np.sqrt(np.median(nearest)))


def spread_out(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` distinct points, each drawn by its squared distance from those before it."""
    chosen, gaps = [], np.full(len(points), 1e12)
    while len(chosen) < count and gaps.max() > 1e-9:
        chosen.append(rng.choice(len(points), p=gaps / gaps.sum()))
        gaps = np.minimum(gaps, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
    return points[chosen]


def squared_distances(left: Array, right: Array) -> Array:
    """(len(left), len(right))."""
    distances = left @ (-2 * right.T)
    distances += (left**2).sum(axis=1)[:, None]
    distances += (right**2).sum(axis=1)
    return distances
