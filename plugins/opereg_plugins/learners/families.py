"""What the recursions ask of a class of functions. Each is built once for a whole sample."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from opereg.arrays import Array
from opereg.sample import Sample


class StateFamily(Protocol):
    """Functions of the state."""

    def encode(self, sample: Sample, points: Array) -> Array:
        """The family's own form of the states at `points`, one row each."""

    def regress(self, states: Array, targets: Array) -> Callable[[Array], Array]:
        """The fitted E[target | state]."""


class Family(StateFamily, Protocol):
    """Functions of the state, and of the state and action."""

    def fit(self, states: Array, actions: Array, targets: Array, guess: Any = None) -> Any:
        """The parameters of E[target | state, action]; where the data are silent, `guess`'s."""

    def predict(self, parameters: Any, states: Array) -> Array:
        """(n, actions) a fitted function at every action."""


@dataclass(frozen=True)
class Sums:
    """All that a linear family needs of the transitions. They add over episodes.

    With f the features of (s, a), and F their mean under the target:

    Attributes:
        gram: sum f f^T.
        successors: sum f(s, a) F(s')^T, where F is 0 after termination.
        rewards: sum f r.
        count: the number of transitions.
    """

    gram: Any
    successors: Any
    rewards: Array
    count: int

    def __add__(self, other: Sums) -> Sums:
        return Sums(**{name: value + getattr(other, name) for name, value in vars(self).items()})


class LinearFamily(Family, Protocol):
    """q = f . theta. Its operators are anything that has `@` and `.T`."""

    one: Array
    """The theta of the function that is 1 everywhere."""

    def refit(self, states: Array, actions: Array, residuals: Array) -> tuple[Array, float]:
        """The theta that fits `residuals`, and the degrees of freedom it spends."""

    def sums(self, sample: Sample) -> Sums: ...

    def mean_features(self, sample: Sample, points: Array) -> Array:
        """(d,) the mean of F over `points`."""

    def operators(self, sums: Sums) -> tuple[Any, Any]:
        """P, which turns sum f y into the theta that fits y, and C = sum f F^T."""

    def apply_gram(self, sums: Sums, theta: Array) -> Array:
        """(d,) G theta."""

    def minimax_q(self, sums: Sums, gamma: float) -> Array:
        """The theta that minimises |b + g C theta - G theta| in the norm of P."""

    def minimax_weights(self, sums: Sums, gamma: float, start: Array) -> tuple[Array, float]:
        """The alpha that minimises |start + g C^T alpha - G alpha| in the norm of P.

        Also the discounted visits of the target to pairs (s, a) that the sums never saw.
        """


def at_actions(values: Array, actions: Array) -> Array:
    """(n,) each row's entry for its action, from the first n rows of a (rows, actions) array."""
    return values[np.arange(len(actions)), actions]


def under_target(values: Array, sample: Sample, points: Array | slice) -> Array:
    """(n,) each row's mean under the target."""
    return np.einsum("na,na->n", values, sample.target(points))
