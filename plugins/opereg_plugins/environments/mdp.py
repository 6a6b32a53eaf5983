"""A finite Markov decision process: simulation and planning from one list of outcomes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import gymnasium
import numpy as np
from scipy import sparse

from opereg.plugin import Array
from opereg_plugins.environments.simulation import Dynamics

PLANNING_DISCOUNT = 0.99
TIE = 1e-9
"""Actions whose values differ by less are equally good, so that rounding decides nothing."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MDP(Dynamics):
    """S states, A actions, and the K things that can follow an action.

    Attributes:
        initial: (S,) the distribution of the first state.
        pairs: (K,) s * A + a of each outcome, in rising order. Every pair has an outcome.
        probabilities: (K,) each outcome's probability, given its pair.
        successors: (K,) its next state.
        rewards: (K,) its reward.
        ends: (K,) whether it terminates the episode.
    """

    n_actions: int
    initial: Array
    pairs: Array
    probabilities: Array
    successors: Array
    rewards: Array
    ends: Array

    @classmethod
    def from_table(cls, table: Mapping[int, Mapping[int, list]], initial: Array) -> MDP:
        """As in gymnasium, table[s][a] lists (probability, next state, reward, terminated)."""
        n_actions = len(table[0])
        outcomes = [
            (state * n_actions + action, *outcome)
            for state in range(len(table))
            for action in range(n_actions)
            for outcome in table[state][action]
        ]
        pairs, probabilities, successors, rewards, ends = map(np.array, zip(*outcomes, strict=True))
        return cls(
            n_actions=n_actions,
            initial=np.asarray(initial, float),
            pairs=pairs,
            probabilities=probabilities.astype(float),
            successors=successors,
            rewards=rewards.astype(float),
            ends=ends.astype(bool),
        )

    @property
    def n_states(self) -> int:
        return len(self.initial)

    @cached_property
    def observation_space(self) -> gymnasium.Space:
        return gymnasium.spaces.Discrete(self.n_states)

    @cached_property
    def action_space(self) -> gymnasium.Space:
        return gymnasium.spaces.Discrete(self.n_actions)

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return rng.choice(self.n_states, n, p=self.initial)

    def advance(
        self, states: Array, actions: Array, steps: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        pairs = states * self.n_actions + actions
        drawn = self._cumulative.searchsorted(pairs + rng.random(len(pairs)), side="right")
        # Rounding in the running sum must not hand a draw to a neighbouring pair.
        drawn = drawn.clip(self._firsts[pairs], self._firsts[pairs + 1] - 1)
        return self.successors[drawn], self.rewards[drawn], self.ends[drawn]

    def expect(self, per_outcome: Array) -> Array:
        """(S, A) the mean of a (K,) quantity, given the state and the action."""
        sums = np.add.reduceat(self.probabilities * per_outcome, self._firsts[:-1])
        return sums.reshape(-1, self.n_actions)

    def variance(self, per_outcome: Array) -> Array:
        """(S, A) its variance. Centring first keeps that of a certain outcome at exactly 0."""
        return self.expect((per_outcome - self.expect(per_outcome).take(self.pairs)) ** 2)

    def payoffs(self, v: Array, gamma: float) -> Array:
        """(K,) r + gamma v(s'), where v is 0 after termination."""
        return self.rewards + np.where(self.ends, 0.0, (gamma * v).take(self.successors))

    def backup(self, v: Array, gamma: float) -> Array:
        """(S, A) E[r + gamma v(s')]."""
        return self.mean_rewards + gamma * (self.transitions @ v).reshape(-1, self.n_actions)

    def under(self, policy: Array) -> sparse.csr_array:
        """(S, S) the sum over a of policy[s, a] P(s' and no termination | s, a)."""
        rows = np.arange(policy.size + 1, step=self.n_actions)
        return sparse.csr_array((policy.ravel(), np.arange(policy.size), rows)) @ self.transitions

    @cached_property
    def mean_rewards(self) -> Array:
        return self.expect(self.rewards)

    @cached_property
    def transitions(self) -> sparse.csr_array:
        """(S * A, S) the probability of reaching each state without terminating."""
        shape = (self.n_states * self.n_actions, self.n_states)
        return sparse.csr_array(
            (self.probabilities * ~self.ends, (self.pairs, self.successors)), shape
        )

    @cached_property
    def greedy(self) -> Array:
        """(S,) the first best action at PLANNING_DISCOUNT."""
        return self.best_actions(PLANNING_DISCOUNT).argmax(axis=1)

    def best_actions(self, gamma: float) -> Array:
        """(S, A) whether each action is optimal, by value iteration."""
        v, change = np.zeros(self.n_states), np.inf
        while change > TIE / 1000:
            q = self.backup(v, gamma)
            v, change = q.max(axis=1), np.abs(q.max(axis=1) - v).max()
        return q > v[:, None] - TIE

    @cached_property
    def _cumulative(self) -> Array:
        """(K,) pair p's outcomes share the interval from p to p + 1."""
        return np.cumsum(self.probabilities)

    @cached_property
    def _firsts(self) -> Array:
        return self.pairs.searchsorted(np.arange(self.n_states * self.n_actions + 1))
