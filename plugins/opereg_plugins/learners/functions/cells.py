"""The tabular family: one indicator feature for each state and action."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, gmres

from opereg import InputError, Sample
from opereg.plugin import Array, distinct, divide
from opereg_plugins.learners.functions.families import Family, Sums, total_weight, weighted
from opereg_plugins.learners.observations.catalog import Catalog


class Cells(Family):
    """theta is a flat (states, actions) table. G is diagonal, and held as the cells' counts.

    A cell without data is never valued at 0. It gets the mean of its state's other actions, or
    of all the data if the state has none.
    """

    approximation_error, rows_to_test = 0.0, 200_000

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._shape = catalog, catalog.probabilities.shape
        self._targets: dict[int, sparse.csr_array] = {}
        self.one = np.ones(catalog.probabilities.size)
        self.examples = np.arange(self._shape[1])[None]

    def encode(self, sample: Sample, points: Array) -> Array:
        return self._catalog.states(sample, points)

    def regress(
        self, states: Array, targets: Array, weights: Array | None = None
    ) -> Callable[[Array], Array]:
        mean = np.average(targets, weights=weights)
        return _by_key(
            states, self._shape[0], targets, weights, lambda sums, n: divide(sums, n, mean)
        )

    def leverage(self, states: Array) -> Callable[[Array], Array]:
        return _by_key(states, self._shape[0], None, None, lambda _, counts: 1 / (1 + counts))

    def fit(
        self,
        states: Array,
        actions: Array,
        targets: Array,
        guess: Any = None,
        weights: Array | None = None,
    ) -> Any:
        cells = self._cells(states, actions)
        if guess is not None:
            return guess + self.refit(states, actions, targets - guess[cells], weights)[0]
        if _worth_a_table(len(self.one), cells):
            return self.refit(states, actions, targets, weights)[0]
        by_cell = _by_key(
            cells, len(self.one), targets, weights, lambda sums, n: divide(sums, n, np.nan)
        )
        return _FewCells(by_cell, self.regress(states, targets, weights), self._shape[1])

    def refit(
        self, states: Array, actions: Array, residuals: Array, weights: Array | None = None
    ) -> tuple[Array, float]:
        cells = self._cells(states, actions)
        counts = np.bincount(cells, weights, len(self.one))
        sums = np.bincount(cells, weighted(residuals, weights), len(self.one))
        return _Means(counts.reshape(self._shape)).of(sums), int(np.count_nonzero(counts))

    def predict(self, parameters: Array, states: Array, menu: Array) -> Array:
        return parameters[self._cells(states[:, None], menu)]

    def sums(self, sample: Sample) -> Sums:
        """The counts are of next states, which `successors` spreads over the target's actions."""
        starts = np.bincount(
            self.encode(sample, sample.starts), sample.start_weights, self._shape[0]
        )
        counted = sample.for_all_targets(
            (Cells, self._catalog.inputs, self._shape), lambda: self._counted(sample)
        )
        return replace(counted, starts=self._target(0).T @ starts, n_starts=starts.sum())

    def inverse(self, sums: Sums) -> LinearOperator:
        means = _Means(sums.gram.reshape(self._shape))
        return _Map(len(self.one), means.of, means.transposed)

    def successors(self, sums: Sums, step: int = 0) -> LinearOperator:
        moves, target = sums.successors, self._target(step)
        sources, choices = moves.T, target.T
        return _Map(
            len(self.one), lambda x: moves @ (target @ x), lambda x: choices @ (sources @ x)
        )

    def apply_gram(self, sums: Sums, theta: Array) -> Array:
        return sums.gram * theta

    def weighted_residuals(self, sample: Sample, spans: Iterable[tuple[Array, Array]]) -> Array:
        key = Cells._pairs, self._catalog.inputs, self._shape
        pairs, codes = sample.for_all_targets(key, lambda: self._pairs(sample))
        sums, step = np.zeros((3, len(pairs[0]))), 0
        for alphas, thetas in spans:
            for alpha, theta, later in zip(alphas, thetas, thetas[1:], strict=False):
                weights, step = alpha[pairs[0]], step + 1
                sums[0] += weights
                sums[1] += weights * theta[pairs[0]]
                if later.any():
                    sums[2] += weights * (self._target(step) @ later)[pairs[1]]
        weights, q, v = sums[:, codes]
        v = sample.at_next(v, slice(None))
        return sample.transition_factors * (weights * sample.logged_rewards + sample.gamma * v - q)

    def unseen(self, sums: Sums, visits: Iterable[Array], sample: Sample) -> tuple[float, float]:
        """Good-Turing: the mass that sampling missed is about that of the pairs seen just once.

        A pair counts as out of support, even if seen, where each of its few transitions stands for
        over a tenth of the target's episodes.
        """
        totals = reduce(np.add, (span.sum(axis=0) for span in visits))
        thin = (totals > 0.1 * (sums.visits + 0.5)) & (sums.visits < 5)
        never, once = (sums.visits == 0) & ~thin, (sums.visits == 1) & ~thin
        # Sampling may also miss a pair that the target would visit under three times in all.
        missed = 2 * totals @ once + totals @ (never & (totals * sample.census.n_episodes < 3))
        rare = min(missed, totals @ never)
        return rare, totals @ (never | thin) - rare

    def novel(self, sums: Sums, sample: Sample) -> Array:
        states = self.encode(sample, np.arange(sample.n_steps))
        return sums.gram[self._cells(states, sample.actions)] == 0

    def minimax_q(self, sums: Sums, gamma: float) -> Array:
        solve, successors = self.inverse(sums), self.successors(sums)
        return _fixed_point(gamma * solve @ successors, solve @ sums.rewards)

    def minimax_weights(self, sums: Sums, gamma: float, start: Array) -> tuple[Array, Array]:
        solve, successors = self.inverse(sums), self.successors(sums)
        visits = _fixed_point(gamma * (solve @ successors).T, start)
        return solve.T @ visits, visits

    def _counted(self, sample: Sample) -> Sums:
        rows, size = np.flatnonzero(sample.transition_factors), len(self.one)
        cells = self._cells(self.encode(sample, rows), sample.actions[rows])
        weights, moves = sample.fit_weights(rows, pooled=True), sample.successors[rows] >= 0
        ahead = self.encode(sample, sample.successors[rows[moves]])
        where = cells[moves].astype(np.int32), ahead.astype(np.int32)
        counts = np.ones(len(ahead)) if weights is None else weights[moves]
        visits = np.bincount(cells, minlength=size)
        return Sums(
            gram=visits if weights is None else np.bincount(cells, weights, size),
            successors=sparse.csr_array((counts, where), (size, self._shape[0])),
            rewards=np.bincount(cells, weighted(sample.logged_rewards[rows], weights), size),
            count=total_weight(len(rows), weights),
            visits=visits,
        )

    def _pairs(self, sample: Sample) -> tuple[tuple[Array, Array], Array]:
        """The distinct (cell, next state) pairs, and each row's index among them."""
        states = self.encode(sample, np.arange(sample.n_steps))
        cells, ahead = self._cells(states, sample.actions), self.encode(sample, sample.successors)
        positions, codes = distinct(cells * self._shape[0] + ahead)
        return (cells[positions], ahead[positions]), codes

    def _cells(self, states: Array, actions: Array) -> Array:
        return states * self._shape[1] + actions

    def _target(self, step: int) -> sparse.csr_array:
        """(states, cells) from theta to v."""
        step *= self._catalog.policy is not None
        if step not in self._targets:
            cells = np.arange(len(self.one) + 1, dtype=np.int32)
            probabilities = self._catalog.probabilities_at(step).ravel()
            self._targets[step] = sparse.csr_array(
                (probabilities, cells[:-1], cells[:: self._shape[1]])
            )
        return self._targets[step]


@dataclass(frozen=True, eq=False)
class _FewCells:
    """A theta from a few rows, in memory that grows with them and not with the table."""

    by_cell: Callable[[Array], Array]
    by_state: Callable[[Array], Array]
    n_actions: int

    def __getitem__(self, cells: Array) -> Array:
        means = self.by_cell(cells)
        return np.where(np.isnan(means), self.by_state(cells // self.n_actions), means)

    def __add__(self, table: Array) -> Array:
        return self[np.arange(len(table))] + table


def _worth_a_table(size: int, keys: Array) -> bool:
    return size <= 4 * len(keys) + 256


def _by_key(
    keys: Array,
    size: int,
    targets: Array | None,
    weights: Array | None,
    statistic: Callable[[Array, Array], Array],
) -> Callable[[Array], Array]:
    """A statistic of each key's sum and count. Of many keys, only those seen are held."""
    targets = None if targets is None else weighted(targets, weights)
    if _worth_a_table(size, keys):
        return statistic(np.bincount(keys, targets, size), np.bincount(keys, weights, size)).take
    seen, codes = np.unique(keys, return_inverse=True)
    statistics = statistic(*(np.bincount(codes, it, len(seen) + 1) for it in (targets, weights)))

    def look_up(keys: Array) -> Array:
        places = seen.searchsorted(keys)
        return statistics[np.where(seen.take(places, mode="clip") == keys, places, -1)]

    return look_up


class _Map(LinearOperator):
    """A square map and its transpose. scipy's own operators copy a matrix to transpose it."""

    def __init__(
        self, size: int, apply: Callable[[Array], Array], back: Callable[[Array], Array]
    ) -> None:
        super().__init__(float, (size, size))
        self._apply, self._back = apply, back

    def __matmul__(self, other: Any) -> Any:
        """A recursion calls this at every step, so a vector skips scipy's checks."""
        vector = isinstance(other, np.ndarray) and other.ndim == 1
        return self._apply(other) if vector else super().__matmul__(other)

    def _matvec(self, x: Array) -> Array:
        return self._apply(x)

    def _transpose(self) -> _Map:
        return _Map(self.shape[0], self._back, self._apply)

    _adjoint = _transpose


class _Means:
    """The linear map P from the cells' sums to their means, with empty cells filled."""

    def __init__(self, counts: Array) -> None:
        self._shape, self._across = counts.shape, np.ones(counts.shape[1])
        self._empty = np.flatnonzero(counts == 0)
        self._owners, state_counts = self._empty // counts.shape[1], counts @ self._across
        self._unvisited = np.flatnonzero(state_counts == 0)
        self._per_row = divide(1.0, state_counts.sum())
        self._per_cell, self._per_state = (divide(1.0, it) for it in (counts.ravel(), state_counts))
        self._filled = counts > 0

    def of(self, sums: Array) -> Array:
        means = sums.ravel() * self._per_cell
        if len(self._empty):
            by_state = sums.reshape(self._shape) @ self._across * self._per_state
            by_state[self._unvisited] = sums.sum() * self._per_row
            means[self._empty] = by_state[self._owners]
        return means

    def transposed(self, visits: Array) -> Array:
        spread = visits.ravel() * self._per_cell
        if len(self._empty):
            unfilled = np.bincount(self._owners, visits.ravel()[self._empty], self._shape[0])
            shared = unfilled * self._per_state + unfilled[self._unvisited].sum() * self._per_row
            spread += (shared[:, None] * self._filled).ravel()
        return spread


def _fixed_point(step: LinearOperator, offset: Array) -> Array:
    """The x with x = offset + step x."""
    system = aslinearoperator(sparse.eye_array(len(offset))) - step
    solution, failed = gmres(system, offset, rtol=1e-12, restart=100, maxiter=1000)
    if failed:
        raise InputError("the tabular values did not converge. Use a gamma further below 1.")
    return solution
