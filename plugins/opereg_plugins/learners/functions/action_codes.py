"""c(a), the numbers by which an action enters the dense features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Literal

import numpy as np
from scipy import linalg

from opereg import Sample
from opereg.plugin import Array, divide
from opereg_plugins.learners.functions.bases import Basis, quadratic_basis, with_rbf
from opereg_plugins.learners.subsamples import draw_values

RBF_PER_AXIS, MOST_RBF = 6, 24
MOST_CONTRASTED = 32


@dataclass(frozen=True, eq=False)
class ActionCode:
    """Helmert contrasts between discrete actions, or a basis over continuous ones.

    Attributes:
        of: from actions (...) or (..., d) to their codes (..., c).
        leading: how many of the c are contrasts or linear terms, which come first.
        examples: (1, k) every discrete action, or (1, k, d) a few logged continuous ones.
    """

    of: Callable[[Array], Array]
    leading: int
    examples: Array

    @property
    def discrete(self) -> bool:
        return self.examples.ndim == 2

    @property
    def size(self) -> int:
        return self.of(self.examples[:, :1]).shape[-1]

    def combine(self, slopes: Array, menu: Array) -> Array:
        """(n, k) each row's (n, c) slopes times the codes of its menu."""
        codes = self.of(menu)
        return slopes @ codes[0].T if len(codes) == 1 else np.einsum("nc,nkc->nk", slopes, codes)

    def expected(self, sample: Sample, points: Array) -> Array:
        """(n, c) the mean code under the target."""
        if (features := sample.target.features) is not None:  # each action is coded once
            items, draws = np.unique(np.asarray(sample.target.draws)[points], return_inverse=True)
            codes, draws = self.of(features[items]), draws.reshape(len(points), sample.n_actions)
            return reduce(add, (codes[draw] for draw in draws.T)) / sample.n_actions
        codes = self.of(sample.target.menu(points))
        if len(codes) == 1:
            return sample.target.probabilities(points) @ codes[0]
        return sample.target.mean(codes, points)


class Indicators(ActionCode):
    """An indicator for each of many discrete actions, which needs no products with a matrix."""

    def combine(self, slopes: Array, menu: Array) -> Array:
        return np.take_along_axis(slopes, menu, axis=1)

    def expected(self, sample: Sample, points: Array) -> Array:
        return sample.target.probabilities(points)


def action_code(
    sample: Sample, shape: Literal["linear", "quadratic", "rbf"], seed: int = 0
) -> ActionCode:
    """`shape` says how rich a basis continuous actions get."""
    every = np.arange(sample.n_actions)
    if sample.discrete and len(every) > MOST_CONTRASTED:
        return Indicators(
            lambda actions: 1.0 * (actions[..., None] == every), len(every), every[None]
        )
    if sample.discrete:
        contrasts = linalg.helmert(sample.n_actions).T
        return ActionCode(contrasts.__getitem__, sample.n_actions - 1, every[None])
    actions = draw_values(sample.actions, sample, seed)
    mean, width = actions.mean(axis=0), actions.shape[1]
    scale = divide(np.ones(width), actions.std(axis=0))
    points = (actions - mean) * scale
    basis = Basis(width) if shape == "linear" else quadratic_basis(points)
    if shape == "rbf":
        basis = with_rbf(basis, points, np.eye(width), min(RBF_PER_AXIS**width, MOST_RBF), 1.0)

    def code(actions: Array) -> Array:
        terms = basis(((actions - mean) * scale).reshape(-1, width))[:, 1:]
        return terms.reshape(*actions.shape[:-1], terms.shape[1])

    return ActionCode(code, width, actions[None, :4])
