"""What the recursions ask of a class of functions. Each is built once for a whole sample."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from opereg import Sample
from opereg.plugin import Additive, Array, chunks

CHUNK, MENU_NUMBERS = 16_384, 2**20
"""The most rows, and points times actions, in one prediction."""


class StateFamily(Protocol):
    """Functions of the state."""

    approximation_error: float = 0.02
    """The share of an outcome's variance that it may miss; 0 for a table, which is exact."""

    def encode(self, sample: Sample, points: Array) -> Array:
        """The family's own form of the states at `points`, one row each."""

    def regress(
        self, states: Array, targets: Array, weights: Array | None = None
    ) -> Callable[[Array], Array]:
        """The fitted E[target | state]. In every fit, `weights` are the rows', or None for 1."""

    def regress_weights(
        self, states: Array, targets: Array, weights: Array | None = None
    ) -> Callable[[Array], Array]:
        """The same for targets that are never negative, in whatever form suits them best."""
        return self.regress(states, targets, weights)

    def leverage(self, states: Array) -> Callable[[Array], Array | float]:
        """The weight that a new row would have in its own fitted value, if added to `states`."""
        return lambda _: 0.0


class Family(StateFamily, Protocol):
    """Functions of the state, and of the state and action."""

    def fit(
        self,
        states: Array,
        actions: Array,
        targets: Array,
        guess: Any = None,
        weights: Array | None = None,
    ) -> Any:
        """The parameters of E[target | state, action]; `guess`'s where there is no data."""

    def predict(self, parameters: Any, states: Array, menu: Array) -> Array:
        """(n, k) a fitted function at each row's k actions, or at the k of a menu of one row."""

    def at(self, parameters: Any, states: Array, actions: Array) -> Array:
        """(n,) the same at one action for each row."""
        return self.predict(parameters, states, actions[:, None])[:, 0]

    def fit_each(
        self, states: Array, actions: Array, weights: Array | None = None
    ) -> Callable[[Array], Sequence[Any]]:
        """From (n, k) targets to `fit` of each column, for many fits to the same rows."""
        return lambda targets: [
            self.fit(states, actions, column, None, weights) for column in targets.T
        ]

    def at_each(self, fits: Sequence[Any], states: Array, actions: Array) -> Array:
        """(n, k) `at` for each of k fits."""
        return np.column_stack([self.at(fit, states, actions) for fit in fits])

    def regress_each_weight(
        self, states: Array, targets: Array, weights: Array | None = None
    ) -> Callable[[Array], Array]:
        """`regress_weights` for each column of (n, k) targets."""
        fits = [self.regress_weights(states, column, weights) for column in targets.T]
        return lambda at: np.column_stack([fit(at) for fit in fits])


@dataclass(frozen=True, eq=False)
class Sums(Additive):
    """The sufficient statistics of LSTDQ, which add over episodes.

    With f the features of (s, a), and F their mean under the target:

    Attributes:
        gram: sum f f^T.
        successors: sum f(s, a) F(s')^T, where F is 0 after termination.
        rewards: sum f r.
        count: the number of transitions.
        starts, n_starts: sum F over the initial states, and their number.
        visits: for a table, the transitions in each cell. All else counts them by their weights.
    """

    gram: Any
    successors: Any
    rewards: Array
    count: float
    starts: Any = 0.0
    n_starts: float = 0
    visits: Any = 0

    @property
    def start(self) -> Array:
        """(d,) m_0, the mean of F over the initial states."""
        return self.starts / self.n_starts


class LinearFamily(Family, Protocol):
    """q = f . theta. Its P and C are anything that has `@` and `.T`."""

    one: Array
    """The theta of the function that is 1 everywhere."""
    examples: Array
    """A menu of typical actions."""
    rows_to_test: int
    """The most rows that the test for drift uses."""

    def refit(
        self, states: Array, actions: Array, residuals: Array, weights: Array | None = None
    ) -> tuple[Array, float]:
        """The theta that fits `residuals`, and the degrees of freedom it spends."""

    def sums(self, sample: Sample) -> Sums: ...

    def inverse(self, sums: Sums) -> Any:
        """P, which turns sum f y into the theta that fits y."""

    def successors(self, sums: Sums, step: int = 0) -> Any:
        """C = sum f F^T, with F under the target as it acts at `step`."""

    def apply_gram(self, sums: Sums, theta: Array) -> Array:
        """(d,) G theta."""

    def weighted_residuals(self, sample: Sample, spans: Iterable[tuple[Array, Array]]) -> Array:
        """(N,) sum_t f . alpha_t (r + g F(s') . theta_{t+1} - f . theta_t) of each transition.

        Each span of steps, in order, gives its (steps, d) alphas and (steps + 1, d) thetas.
        """

    def unseen(self, sums: Sums, visits: Iterable[Array], sample: Sample) -> tuple[float, float]:
        """The target's visits that `sums` lack by sampling error, and those out of support.

        `visits` holds a (steps, d) array for each span of steps.
        """

    def novel(self, sums: Sums, sample: Sample) -> Array:
        """(N,) True where the family knows nothing of the row's pair (s, a) from `sums`."""

    def minimax_q(self, sums: Sums, gamma: float) -> Array:
        """LSTDQ: the theta that minimises |b + g C theta - G theta| in the norm of P."""

    def minimax_weights(self, sums: Sums, gamma: float, start: Array) -> tuple[Array, Array]:
        """The alpha that minimises |m - G alpha| in the norm of P, and m = start + g C^T alpha."""


def weighted(values: Array, weights: Array | None, power: float = 1) -> Array:
    """Each row of `values` times its weight. With `power` 1/2, for weighted least squares."""
    return values if weights is None else (values.T * weights**power).T


def total_weight(size: int, weights: Array | None) -> float:
    """The total weight of `size` rows."""
    return size if weights is None else float(weights.sum())


def at_rows(family: Family, parameters: Any, sample: Sample) -> Array:
    """(N,) one fitted function at every logged step."""
    batches = chunks(np.arange(sample.n_steps), CHUNK)
    return np.concatenate(
        [
            family.at(parameters, family.encode(sample, rows), sample.actions[rows])
            for rows in batches
        ]
    )


def under_target(
    family: Family,
    parameters: Any,
    states: Array,
    sample: Sample,
    points: Array,
    limits: Any = (-np.inf, np.inf),
) -> Array:
    """(n,) the target's mean of a fitted function, kept within `limits`, at the points' states."""
    features = sample.target.features  # their codes may hold every product of two
    numbers = sample.n_actions * (1 if features is None else min(features.shape[1] ** 2, 256))
    size, means = max(MENU_NUMBERS // numbers, 1), np.empty(len(points))
    for start in range(0, len(points), size):
        some = slice(start, start + size)
        values = family.predict(parameters, states[some], sample.target.menu(points[some]))
        means[some] = sample.target.mean(values.clip(*limits), points[some])
    return means
