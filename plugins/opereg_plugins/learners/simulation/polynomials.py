"""The simple models of a step: polynomials in the state and the action."""

from __future__ import annotations

import math
from itertools import combinations_with_replacement

import numpy as np

from opereg.plugin import Array
from opereg_plugins.learners.simulation.ridge import ridge
from opereg_plugins.learners.simulation.steps import Forecast, Steps

PENALTY = 1e-9


class Polynomial:
    """Its noise is the residual of a logged step at random.

    With `nearest`, it adds that of the nearest logged step instead. That mends what is exact but
    not smooth, such as a wall.
    """

    def __init__(self, steps: Steps, degree: int, nearest: bool = False) -> None:
        self.degree, self._tree = degree, None
        terms, moved = monomials(steps.inputs, degree), steps.moved
        self._changes = ridge(terms[moved], steps.changes[moved], PENALTY)
        # An ending may bring a reward of its own.
        self._rewards = ridge(np.column_stack([terms, steps.ended]), steps.rewards, PENALTY)
        self._residuals = steps.errors(self._forecast(terms))[moved]
        if nearest:
            from scipy.spatial import KDTree

            self._tree = KDTree(steps.inputs[moved], balanced_tree=False)

    def __call__(self, inputs: Array, rng: np.random.Generator) -> Forecast:
        plain = self._forecast(self.features(inputs))
        if self._tree is None:
            drawn = rng.integers(len(self._residuals), size=len(inputs))
            return plain._replace(noise=self._residuals[drawn, :-1])
        near = self._residuals[self._tree.query(inputs, eps=1.0)[1]]
        return plain._replace(
            changes=plain.changes + near[:, :-1], rewards=plain.rewards + near[:, -1:]
        )

    def features(self, inputs: Array) -> Array:
        return monomials(inputs, self.degree)

    def _forecast(self, terms: Array) -> Forecast:
        changes, rewards = terms @ self._changes, terms @ self._rewards[:-1]
        rewards = np.column_stack([rewards, rewards + self._rewards[-1]])
        return Forecast(changes, np.zeros_like(changes), changes[:, :0], rewards)


def n_terms(inputs: int, degree: int) -> int:
    return math.comb(inputs + degree, degree)


def monomials(x: Array, degree: int) -> Array:
    """(n, terms) every product of up to `degree` of the columns.

    PolynomialFeatures takes 0.4 s to import, and up to twice as long on a step of the rollouts.
    """
    columns, terms = x.T.astype(float, order="C"), np.ones((n_terms(x.shape[1], degree), len(x)))
    places: dict[tuple[int, ...], int] = {(): 0}
    for size in range(1, degree + 1):
        for factors in combinations_with_replacement(range(len(columns)), size):
            places[factors] = len(places)
            np.multiply(
                terms[places[factors[:-1]]], columns[factors[-1]], out=terms[len(places) - 1]
            )
    return terms.T
