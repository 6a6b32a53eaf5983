"""The tabular family: one indicator feature for each state and action."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, gmres

from opereg import InputError
from opereg.arrays import Array, chunks, distinct, divide
from opereg.sample import Sample
from opereg_plugins.learners.catalog import Catalog
from opereg_plugins.learners.families import Family, Sums


class Cells(Family):
    """theta is a flat (states, actions) table. G is diagonal, and held as the cells' counts.

    A cell without data is never valued at 0. It gets the mean of its state's other actions, or
    of all the data if the state has none.
    """

    roughness, rows_to_test = 0.0, 200_000

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._shape = catalog, catalog.chances.shape
        self._targets: dict[int, sparse.csr_array] = {}
        self.one, self.examples = np.ones(catalog.chances.size), np.arange(self._shape[1])[None]

    def encode(self, sample: Sample, points: Array) -> Array:
        return self._catalog.states(sample, points)

    def regress(self, states: Array, targets: Array) -> Callable[[Array], Array]:
        size = self._shape[0]
        sums, counts = np.bincount(states, targets, size), np.bincount(states, minlength=size)
        return divide(sums, counts, targets.mean()).take

    def sway(self, states: Array) -> Callable[[Array], Array]:
        return (1 / (1 + np.bincount(states, minlength=self._shape[0]))).take

    def fit(
        self, states: Array, actions: Array, targets: Array, guess: Array | None = None
    ) -> Array:
        if guess is None:
            return self.refit(states, actions, targets)[0]
        residuals = targets - guess[self._cells(states, actions)]
        return guess + self.refit(states, actions, residuals)[0]

    def refit(self, states: Array, actions: Array, residuals: Array) -> tuple[Array, float]:
        cells = self._cells(states, actions)
        counts = np.bincount(cells, minlength=len(self.one))
        means = _Means(counts.reshape(self._shape))
        return means.of(np.bincount(cells, residuals, len(self.one))), int(np.count_nonzero(counts))

    def predict(self, parameters: Array, states: Array, menu: Array) -> Array:
        return parameters[self._cells(states[:, None], menu)]

    def sums(self, sample: Sample) -> Sums:
        """It counts next states, which `successors` spreads over their actions."""
        rows, size = np.flatnonzero(sample.transitions), len(self.one)
        states = self.encode(sample, rows)
        cells = self._cells(states, sample.actions[rows])
        weights = np.append(sample.continuation[rows], sample.stand_in[rows])
        ahead = np.append(self.encode(sample, sample.successors[rows]), states)
        used = weights != 0
        where = np.tile(cells, 2)[used], ahead[used]
        starts = np.bincount(self.encode(sample, sample.starts), minlength=self._shape[0])
        return Sums(
            gram=np.bincount(cells, minlength=size),
            successors=sparse.csr_array((weights[used], where), (size, self._shape[0])),
            rewards=np.bincount(cells, sample.rewards[rows], size),
            count=len(rows),
            starts=self._target(0).T @ starts,
            n_starts=len(sample.starts),
        )

    def inverse(self, sums: Sums) -> LinearOperator:
        means = _Means(sums.gram.reshape(self._shape))
        return LinearOperator((len(self.one),) * 2, means.of, means.transposed, dtype=float)

    def successors(self, sums: Sums, step: int = 0) -> LinearOperator:
        return aslinearoperator(sums.successors) @ aslinearoperator(self._target(step))

    def apply_gram(self, sums: Sums, theta: Array) -> Array:
        return sums.gram * theta

    def weighted_residuals(self, sample: Sample, alphas: Array, thetas: Array) -> Array:
        rows = np.arange(sample.n_steps)
        states = self.encode(sample, rows)
        cells = self._cells(states, sample.actions)
        by_cell, later = np.ascontiguousarray(alphas.T), np.zeros((self._shape[0], len(alphas)))
        for step in range(1, len(alphas)):
            later[:, step - 1] = self._target(step) @ thetas[step]

        def weighted_value(at: Array) -> Array:
            """sum_t alpha_t(s, a) v_{t+1}(at), once for each distinct pair."""
            positions, codes = distinct(cells * self._shape[0] + at)
            pieces = chunks(positions, 1 + 2**20 // len(alphas))
            sums = [np.einsum("nt,nt->n", by_cell[cells[i]], later[at[i]]) for i in pieces]
            return np.concatenate(sums)[codes]

        ahead = weighted_value(self.encode(sample, sample.successors))
        here = weighted_value(states) if sample.stand_in.any() else ahead
        terms = alphas.sum(axis=0)[cells] * sample.rewards
        terms += sample.gamma * sample.following(ahead, here, rows)
        return sample.transitions * (terms - np.einsum("td,td->d", alphas, thetas[:-1])[cells])

    def unseen(self, sums: Sums, visits: Array, sample: Sample) -> tuple[float, float]:
        """By Good and Turing's rule, chance hides about as much as the logs show just once.

        It does not excuse a pair where a tenth of the target's episodes rest on each transition.
        """
        totals = visits.sum(axis=0)
        thin = (totals > 0.1 * (sums.gram + 0.5)) & (sums.gram < 5)
        never, once = (sums.gram == 0) & ~thin, (sums.gram == 1) & ~thin
        # A pair that draws no more than a few episodes' worth of visits is missed by chance too.
        excused = 2 * totals @ once + totals @ (never & (totals * sample.census.n_episodes < 3))
        rare = min(excused, totals @ never)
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

    def _cells(self, states: Array, actions: Array) -> Array:
        return states * self._shape[1] + actions

    def _target(self, step: int) -> sparse.csr_array:
        """(states, cells) from theta to v."""
        step *= self._catalog.policy is not None
        if step not in self._targets:
            cells = np.arange(len(self.one) + 1)
            chances = self._catalog.chances_at(step).ravel()
            self._targets[step] = sparse.csr_array((chances, cells[:-1], cells[:: self._shape[1]]))
        return self._targets[step]


class _Means:
    """The linear map P from the cells' sums to their means, with empty cells filled."""

    def __init__(self, counts: Array) -> None:
        self._counts, self._empty = counts, counts == 0
        self._across = np.ones(counts.shape[1])
        self._state_counts = counts @ self._across

    def of(self, sums: Array) -> Array:
        table = sums.reshape(self._counts.shape)
        overall = sums.sum() / self._state_counts.sum()
        by_state = divide(table @ self._across, self._state_counts, overall)
        return divide(table, self._counts, by_state[:, None]).ravel()

    def transposed(self, visits: Array) -> Array:
        table = visits.reshape(self._counts.shape)
        stray = (table * self._empty) @ self._across
        overall = stray[self._state_counts == 0].sum() / self._state_counts.sum()
        shared = divide(stray, self._state_counts)[:, None] + overall
        return (divide(table, self._counts) + shared * ~self._empty).ravel()


def _fixed_point(step: LinearOperator, offset: Array) -> Array:
    """The x with x = offset + step x."""
    system = aslinearoperator(sparse.eye_array(len(offset))) - step
    solution, failed = gmres(system, offset, rtol=1e-12, restart=100, maxiter=1000)
    if failed:
        raise InputError("the tabular values did not converge. Use a gamma further below 1.")
    return solution
