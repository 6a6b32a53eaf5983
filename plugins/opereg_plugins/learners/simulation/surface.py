"""A response surface for one step: polynomials in state and action, plus a nearby residual.

A small tree on the predicted state says when an episode ends.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from opereg.plugin import Array


@dataclass(frozen=True, eq=False)
class Steps:
    """Logged steps.

    Attributes:
        inputs: (n, k) standardised states, then coded actions.
        outputs: (n, d + 1) standardised changes of state, NaN after an ending, then rewards.
        ended, times: (n,) whether the episode ended there, and the step's number in it.
    """

    inputs: Array
    outputs: Array
    ended: Array
    times: Array

    def __getitem__(self, rows: Array) -> Steps:
        return Steps(self.inputs[rows], self.outputs[rows], self.ended[rows], self.times[rows])

    @cached_property
    def usual(self) -> Array:
        """(d + 1,) the size of each coordinate's change, and the spread of the rewards."""
        sizes = np.sqrt(np.nanmean(self.outputs**2, axis=0))
        if np.ptp(rewards := self.outputs[:, -1]):  # the std of a constant need not round to 0
            sizes[-1] = rewards.std()
        return sizes

    @cached_property
    def tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.inputs, balanced_tree=False)


class Outcome(NamedTuple):
    """What follows n steps, as in `Steps`, and how far each lies from the nearest logged one."""

    outputs: Array
    ended: Array
    distances: Array


class Surface:
    """The model of one degree. `residuals` (n, d + 1) are its polynomials' errors on `steps`."""

    def __init__(self, steps: Steps, degree: int) -> None:
        self.degree, self.steps = degree, steps
        terms, moved = monomials(steps.inputs, degree), ~steps.ended
        self._change = _ridge(terms[moved], steps.outputs[moved, :-1])
        # An ending may bring a reward of its own.
        rewards = steps.outputs[:, -1]
        self._reward = _ridge(np.column_stack([terms, steps.ended]), rewards - rewards.mean())
        self._reward[0] += rewards.mean()  # free of the ridge
        changes = terms @ self._change
        self.residuals = np.nan_to_num(steps.outputs - self._outputs(terms, changes, steps.ended))
        self._after = steps.inputs[:, : changes.shape[1]] + changes

    def __call__(
        self,
        inputs: Array,
        uniforms: Array | None = None,
        candidates: int = 1,
        ended: Array | None = None,
    ) -> Outcome:
        """The likeliest outcome, or with (n, 2) `uniforms` a random one.

        Its residual is drawn from the `candidates` nearest logged steps. `ended` may be known.
        """
        distances, near = self.steps.tree.query(inputs, range(1, candidates + 1), eps=1.0)
        uniforms = np.full((len(inputs), 2), 0.5) if uniforms is None else uniforms
        nearest = near[np.arange(len(near)), (uniforms[:, 0] * candidates).astype(int)]
        terms = monomials(inputs, self.degree)
        changes = terms @ self._change
        if ended is None:
            ended = uniforms[:, 1] < self._ends(inputs[:, : changes.shape[1]] + changes)
        outputs = self._outputs(terms, changes, ended) + self.residuals[nearest]
        return Outcome(outputs, ended, distances[:, 0])

    def _outputs(self, terms: Array, changes: Array, ended: Array) -> Array:
        return np.column_stack([changes, terms @ self._reward[:-1] + self._reward[-1] * ended])

    @cached_property
    def _ends(self) -> Callable[[Array], Array]:
        if not self.steps.ended.any():
            return lambda after: np.zeros(len(after))
        # Imported here, since scikit-learn takes longer to load than most logs to evaluate.
        from sklearn.tree import DecisionTreeClassifier

        tree = DecisionTreeClassifier(max_leaf_nodes=16, min_samples_leaf=2, random_state=0)
        tree.fit(self._after, self.steps.ended)
        return lambda after: tree.predict_proba(after.astype(np.float32), check_input=False)[:, 1]


def monomials(x: Array, degree: int) -> Array:
    """(n, terms) every product of up to `degree` of the columns.

    PolynomialFeatures takes 0.4 s to import, and up to twice as long on a step of the rollouts.
    """
    columns, terms = x.T.copy(), np.ones((math.comb(x.shape[1] + degree, degree), len(x)))
    places: dict[tuple[int, ...], int] = {(): 0}
    for size in range(1, degree + 1):
        for factors in combinations_with_replacement(range(len(columns)), size):
            places[factors] = len(places)
            np.multiply(
                terms[places[factors[:-1]]], columns[factors[-1]], out=terms[len(places) - 1]
            )
    return terms.T


def _ridge(terms: Array, targets: Array) -> Array:
    gram = terms.T @ terms
    return np.linalg.solve(gram + np.diag(1e-9 * (gram.diagonal() + 1)), terms.T @ targets)
