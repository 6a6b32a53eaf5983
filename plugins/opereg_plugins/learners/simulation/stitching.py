"""A model that never leaves the logged states: a step goes as the nearest logged steps went.

Where a state and action were logged, that is a table. Elsewhere it borrows, as an averager does
(Gordon, ICML 1995), so it cannot run away or draw an image that does not exist. The process is
finite, so the target's value in it is exact, and the target is asked about no new state.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from opereg import InputError, Sample
from opereg.plugin import Array, distinct, divide
from opereg_plugins.learners.observations.inputs import Inputs
from opereg_plugins.learners.simulation import flaws
from opereg_plugins.learners.simulation.correction import drawn_by
from opereg_plugins.learners.simulation.result import Rollouts
from opereg_plugins.learners.simulation.states import States
from opereg_plugins.learners.simulation.support import VISITED, whereabouts
from opereg_plugins.learners.simulation.uncertainty import returns_to_go
from opereg_plugins.learners.solvers.pooling import pooled_steps

NEIGHBOURS = 4
LAST_ACTION = 0.25
"""Its weight in the distance, where a flag's is 2: it only tells like states apart."""


class Stitched:
    """A node is a state with the action before it, which matters where actions stick or lag.

    A pair is a node and an action, numbered node * A + action; a cell is a pair that was logged.
    """

    persistent = False

    def __init__(self, sample: Sample, states: States) -> None:
        self._states, n_actions = states, sample.n_actions
        moved, before = sample.successors >= 0, np.full(len(sample.points), n_actions)
        before[sample.successors[moved]] = sample.actions[moved]
        self._points, self._nodes = distinct(Inputs().codes(sample) * (n_actions + 1) + before)
        last = LAST_ACTION * np.eye(n_actions + 1, dtype=np.float32)[before[self._points]]
        self._inputs = np.hstack([states.inputs(states.logged[self._points]), last])

        self._rows = rows = np.flatnonzero(sample.transition_factors)
        pairs = self._nodes[: sample.n_steps] * n_actions + sample.actions
        self._pairs, self._cells = np.unique(pairs[rows], return_inverse=True)
        self._counts, weights = np.bincount(self._cells), sample.transition_factors[rows]
        shares = weights / np.bincount(self._cells, weights)[self._cells]
        self._means = sparse.csr_array((shares, (self._cells, np.arange(len(rows)))))
        self._shares, self._going = shares, np.flatnonzero(moved[rows])
        self._next = self._nodes[sample.successors[rows[self._going]]]
        places = self._cells[self._going], self._next
        shape = len(self._pairs), len(self._points)
        self._moves = sparse.csr_array((shares[self._going], places), shape)
        self._rewards = self._means @ sample.logged_rewards[rows]
        self._find_lenders(n_actions)

        returns = returns_to_go(sample)
        self._span, self.drifts = float(np.ptp(returns)), _drift(sample, pairs) > flaws.DRIFT
        strides = self._inputs[self._next] - self._inputs[self._nodes[rows[self._going]]]
        # A lender is trusted the less the farther it lies, and not at all past a long step's reach.
        stride = np.quantile((strides**2).sum(axis=1), 0.99)
        self._doubts = (self._distances[:, 0] ** 2 / stride).clip(max=1)

    def _find_lenders(self, n_actions: int) -> None:
        """For each pair, the nearest cells of the same action, and their distances."""
        from sklearn.neighbors import NearestNeighbors

        shape = len(self._points) * n_actions, NEIGHBOURS
        self._lenders, self._distances = np.zeros(shape, np.intp), np.zeros(shape)
        self._lenders[self._pairs] = np.arange(len(self._pairs))[:, None]
        lacking = np.setdiff1d(np.arange(shape[0]), self._pairs)
        for action in np.unique(lacking % n_actions):
            cells = np.flatnonzero(self._pairs % n_actions == action)
            if len(cells) < NEIGHBOURS:
                raise InputError("simulating needs logs that show every action in several states.")
            search = NearestNeighbors(n_neighbors=NEIGHBOURS, algorithm="brute")
            search.fit(self._inputs[self._pairs[cells] // n_actions])
            own = lacking[lacking % n_actions == action]
            self._distances[own], found = search.kneighbors(self._inputs[own // n_actions])
            self._lenders[own] = cells[found]

    def value(self, sample: Sample) -> Rollouts:
        """The value if ties for the nearest cell all lend; each of the nearest alone is a rival."""
        steps, n, gamma = pooled_steps(sample), sample.n_episodes, sample.gamma
        pi = sample.target.probabilities(self._points).astype(float)
        tied = self._counts[self._lenders] * (self._distances <= self._distances[:, :1] + 1e-3)
        lending = self._lending(pi, tied / tied.sum(axis=1, keepdims=True))
        v, starts = self._values(lending, steps, gamma), self._nodes[sample.starts]
        rivals = [self._values(self._lending(pi, it), steps, gamma)[0] for it in np.eye(NEIGHBOURS)]
        gaps = [(it - v[0])[starts].mean() for it in rivals]

        # A row's influence is sum_t g^t d_t (r + g v_{t+1}(s')), about its cell's mean.
        here, outcomes = np.bincount(starts, minlength=len(pi)) / n, np.zeros(len(self._rows))
        borrowing = (pi * self._doubts.reshape(pi.shape)).sum(axis=1)
        visits, by_step, used = np.zeros(len(pi)), np.zeros(steps), np.zeros(len(self._pairs))
        for step in range(steps):
            cells = here @ lending
            visits, by_step[step], used = visits + here, here @ borrowing, used + cells
            outcomes[self._going] += (
                gamma * cells[self._cells[self._going]] * v[step + 1, self._next]
            )
            here = gamma * cells @ self._moves
        outcomes += used[self._cells] * sample.logged_rewards[self._rows]
        spread = np.sqrt(divide(self._counts, self._counts - 1))[self._cells]
        terms = self._shares * spread * (outcomes - (self._means @ outcomes)[self._cells])
        influence = n * np.bincount(sample.episodes[self._rows], terms, n)

        shares = (visits[:, None] * pi).ravel() / visits.sum()
        doubtful = float(by_step.sum() / visits.sum())
        return Rollouts(
            scores=v[0, starts] + influence - influence.mean(),
            model="the nearest logged steps",
            model_error=float(np.sqrt(np.mean(np.square(gaps)))),
            doubtful=doubtful,
            outside=float(shares @ (self._doubts == 1)),
            where=self._where(shares, by_step, sample) if doubtful > 0 else "",
            at_stake=self._span * doubtful,
            drifts=self.drifts,
            persistent=self.persistent,
        )

    def _lending(self, pi: Array, shares: Array) -> sparse.csr_array:
        """(nodes, cells) the probability that the target's step from a node goes as a cell's do."""
        nodes = np.repeat(np.arange(len(pi)), pi.shape[1] * NEIGHBOURS)
        entries = (pi.reshape(-1, 1) * shares).ravel(), (nodes, self._lenders.ravel())
        return sparse.csr_array(entries, (len(pi), len(self._pairs)))

    def _values(self, lending: sparse.csr_array, steps: int, gamma: float) -> Array:
        """(steps + 1, nodes) v_t."""
        v = np.zeros((steps + 1, lending.shape[0]), np.float32)
        for step in reversed(range(steps)):
            v[step] = lending @ (self._rewards + gamma * (self._moves @ v[step + 1]))
        return v

    def _where(self, shares: Array, by_step: Array, sample: Sample) -> str:
        rng, n_actions = np.random.default_rng(0), sample.n_actions
        pairs = drawn_by(shares * self._doubts, VISITED, rng)
        lenders = self._pairs[self._lenders[pairs, 0]]
        gaps = (self._inputs[pairs // n_actions] - self._inputs[lenders // n_actions]) ** 2
        gaps = gaps.mean(axis=0)[: len(self._states.source)]
        return whereabouts(drawn_by(by_step, VISITED, rng), gaps, self._states, sample.names)


def _drift(sample: Sample, pairs: Array) -> float:
    """The share that the step explains of rewards and endings, within pairs."""
    rows = np.flatnonzero(sample.outcome_factors)
    groups, times = distinct(pairs[rows])[1], sample.steps[rows]

    def within(*columns: Array) -> Array:
        counts = np.bincount(groups)
        return np.column_stack([it - (np.bincount(groups, it) / counts)[groups] for it in columns])

    errors = within(sample.logged_rewards[rows], sample.terminal[rows])
    errors *= np.abs(errors) > [sample.census.rounding, 0]
    return flaws.explained_share(errors, within(times, times + 1 == sample.census.length))
