"""The empirical Markov chain of logs whose states recur, under the target policy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from opereg.base.arrays import Array, distinct, divide, group, leaves
from opereg.data.sample import Sample

LEVELS = 64
"""The most distinct rewards; more are merged with their neighbours."""
TEST_LEVEL, FEWEST_UNITS = 1e-3, 10
"""The level of the test of the Markov property, and the units that each of its terms needs."""


def joint_codes(*columns: Array) -> Array:
    """Number the distinct combinations of some columns' rows, from 0."""
    codes = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        positions, part = distinct(column)
        codes = distinct(codes * len(positions) + part)[1]
    return codes


def recurring_states(sample: Sample) -> Array | None:
    """(M,) each point's state, or None unless a table of states and actions can be filled."""
    if not sample.discrete or sample.target.depends_on == "history":
        return None
    states = joint_codes(*leaves(sample.timeless))[sample.points]
    return states if states.max() < len(states) / 5 else None


def rejects_markov(sample: Sample, states: Array, residuals: Array) -> bool:
    """Whether the return so far predicts the Bellman residual, given the step, state and action.

    The covariance is tested overall, and for each state and action, since its sign may differ.
    """
    pairs = joint_codes(states[: sample.n_steps], sample.actions)
    cells, units = joint_codes(sample.steps, pairs), distinct(sample.keys)[1][sample.episodes]
    earned = sample.previous(sample.cumulative(sample.discounts * sample.logged_rewards), first=0.0)
    counts = np.bincount(cells, sample.row_weights)
    past, future = (
        it - (np.bincount(cells, sample.weighted_rows(it)) / counts)[cells]
        for it in (earned, residuals)
    )
    clear = np.minimum(abs(past), abs(future)) > sample.census.rounding
    products = sample.weighted_rows(past * future * clear)
    for kinds in 0 * pairs, pairs:
        sums = sparse.csr_array((sample.discounts * products, (units, kinds)))
        # Self-normalised sums of a few units are far from normal, so those are left out.
        tested = (sums != 0).sum(axis=0) >= FEWEST_UNITS
        squares = sums.sum(axis=0)[tested] ** 2 / sums.power(2).sum(axis=0)[tested]
        if len(squares) and chdtrc(len(squares), squares.sum()) < TEST_LEVEL:
            return True
    return False


@dataclass(frozen=True, eq=False)
class Layer:
    """The outcomes that one step may have, and matrices of their probabilities under the target.

    Attributes:
        leaving: (S, outcomes) by the state that they follow.
        arriving: (S, outcomes) by the state that they lead to.
    """

    outcomes: Array
    leaving: sparse.csr_array
    arriving: sparse.csr_array


@dataclass(frozen=True, eq=False, kw_only=True)
class Chain:
    """S states, of which the last is the end, and the U distinct outcomes (s, a, r, s') logged.

    A cell is a state and an action, and unless `pooled` a step. One logged only once shows
    nothing of its spread, so it is left out, and the chain loses the episodes that reach it.

    Attributes:
        starts, start_shares: (n,) each episode's first state, and its share of the weight.
        rows, weights, outcomes: the rows that are used, and the weight and outcome of each.
        rewards: the distinct rewards.
        steps, states, cells, levels, successors: (U,) each outcome's; a level is a reward's place.
        choices: (U,) the target's probability of its action.
    """

    pooled: bool
    n_states: int
    length: int
    starts: Array
    start_shares: Array
    rows: Array
    weights: Array
    outcomes: Array
    rewards: Array
    steps: Array
    states: Array
    cells: Array
    levels: Array
    successors: Array
    choices: Array

    @classmethod
    def of(cls, sample: Sample, states: Array, length: int, pooled: bool) -> Chain | None:
        """The chain of `length` steps, or None if no cell recurs."""
        ends = sample.terminal if pooled else sample.terminal | (sample.steps + 1 == length)
        # Rows with a next state stand for those without, so that endings are not overcounted.
        weights = np.where(ends & (not pooled), sample.outcome_factors, sample.transition_factors)
        weights = sample.weighted_rows(weights.astype(float))
        steps, here = sample.steps * (not pooled), states[: sample.n_steps]
        cells = joint_codes(steps, here, sample.actions)
        choices = np.exp(np.asarray(sample.target.log_probabilities))
        used = (weights > 0) & (choices > 0) & (steps < length)
        rows = np.flatnonzero(used & (np.bincount(cells, used)[cells] > 1))
        if len(rows) == 0:
            return None
        rewards, levels = _levels(sample.logged_rewards[rows], weights[rows])
        successors = np.where(ends, states.max() + 1, states[sample.successors])[rows]
        examples, outcomes = distinct(joint_codes(cells[rows], levels, successors))
        return cls(
            pooled=pooled,
            n_states=int(states.max()) + 2,
            length=length,
            starts=states[sample.starts],
            start_shares=sample.weighted(np.full(sample.n_episodes, 1 / sample.n_episodes)),
            rows=rows,
            weights=weights[rows],
            outcomes=outcomes,
            rewards=rewards,
            steps=steps[rows[examples]],
            states=here[rows[examples]],
            cells=distinct(cells[rows[examples]])[1],
            levels=levels[examples],
            successors=successors[examples],
            choices=choices[rows[examples]],
        )

    @cached_property
    def initial(self) -> Array:
        """(S,) the distribution of the first state."""
        return np.bincount(self.starts, self.start_shares, self.n_states)

    @cached_property
    def counts(self) -> Array:
        """(U,) the weight of the rows in each outcome's cell."""
        return np.bincount(self.cells[self.outcomes], self.weights)[self.cells]

    @cached_property
    def effective_counts(self) -> Array:
        """(U,) how many equally weighted rows those are worth."""
        return self.counts**2 / np.bincount(self.cells[self.outcomes], self.weights**2)[self.cells]

    @cached_property
    def shares(self) -> Array:
        """(U,) each outcome's probability within its cell."""
        return np.bincount(self.outcomes, self.weights) / self.counts

    @cached_property
    def layers(self) -> list[Layer]:
        """One for each step."""

        def layer(outcomes: Array) -> Layer:
            probabilities, size = (self.choices * self.shares)[outcomes], len(outcomes)
            leaving, arriving = (
                sparse.csr_array(
                    (probabilities, (it[outcomes], np.arange(size))), (self.n_states, size)
                )
                for it in (self.states, self.successors)
            )
            return Layer(outcomes, leaving, arriving)

        if self.pooled:
            return [layer(np.arange(len(self.steps)))] * self.length
        return [layer(outcomes) for outcomes in group(self.steps, self.length)]

    @cached_property
    def size(self) -> float:
        """The effective sample size: the harmonic mean of count / visits, weighted by visits."""
        visits, probabilities = np.zeros(len(self.steps)), self.initial
        for layer in self.layers:
            here = probabilities[self.states[layer.outcomes]]
            visits[layer.outcomes] += here * self.choices[layer.outcomes]
            probabilities = layer.arriving @ here
        flow = visits * self.shares
        return float(divide(flow.sum(), flow @ (visits / self.effective_counts), 1.0))

    def backward(self, factors: Array) -> Array:
        """(length + 1, S, k) the mean product of later (length, rewards, k) `factors`."""
        later = np.ones((self.length + 1, self.n_states, factors.shape[2]), factors.dtype)
        for step, layer in reversed(list(enumerate(self.layers))):
            ahead = later[step + 1][self.successors[layer.outcomes]]
            products = factors[step][self.levels[layer.outcomes]] * ahead
            later[step, :-1] = (layer.leaving @ products)[:-1]
        return later

    def gradient(self, factors: Array, later: Array) -> Array:
        """(U, k) the derivative of the whole mean product by each outcome's probability."""
        earlier = np.outer(self.initial, np.ones(factors.shape[2], factors.dtype))
        slopes = np.zeros((len(self.steps), factors.shape[2]), factors.dtype)
        for step, layer in enumerate(self.layers):
            outcomes = layer.outcomes
            reached = earlier[self.states[outcomes]] * factors[step][self.levels[outcomes]]
            slopes[outcomes] += reached * later[step + 1][self.successors[outcomes]]
            earlier = layer.arriving @ reached
        return slopes


def _levels(rewards: Array, weights: Array) -> tuple[Array, Array]:
    """At most `LEVELS` rewards, and each row's place among them. Merging keeps the mean."""
    levels = distinct(rewards)[1]
    if levels.max() >= LEVELS:
        equal_widths = np.linspace(rewards.min(), rewards.max(), LEVELS // 2, endpoint=False)
        equal_counts = np.quantile(rewards, np.arange(1, LEVELS // 2) / (LEVELS // 2))
        levels = distinct(np.union1d(equal_widths, equal_counts).searchsorted(rewards))[1]
    return np.bincount(levels, weights * rewards) / np.bincount(levels, weights), levels
