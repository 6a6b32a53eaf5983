"""Exact values and efficiency bounds of tabular tasks, by dynamic programming.

Policies are (S, A) tables; d_t(s, a) is a policy's probability of being alive at (s, a) at step t.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from opereg import Truth, as_policy
from opereg.plugin import Array, Bounds
from opereg_plugins.environments.mdp import MDP
from opereg_plugins.environments.simulation import Mixed, Simulated


@dataclass(frozen=True, kw_only=True)
class Tabular(Simulated):
    """A task on an `MDP`, whose policies depend on the observation alone."""

    @property
    @abstractmethod
    def dynamics(self) -> MDP: ...

    def value_of(self, policy: Any) -> Truth:
        mdp, table = self.dynamics, self._table(policy)
        if self.horizon == math.inf:
            return Truth(float(mdp.initial @ stationary_values(mdp, table, self.gamma)))
        return Truth(float(mdp.initial @ values(mdp, table, self.gamma, self.time_limit)[0]))

    def bounds(self) -> Bounds | None:
        if self.cuts:
            return None
        solve = stationary_bounds if self.horizon == math.inf else finite_bounds
        tables = self._table(self.behavior), self._table(self.target)
        return solve(self.dynamics, *tables, self.gamma, self.time_limit)

    def _table(self, policy: Any) -> Array:
        states, actions = np.arange(self.dynamics.n_states), np.arange(self.dynamics.n_actions)
        return np.asarray(as_policy(policy, actions)(self.dynamics.observe(states)))


@dataclass(frozen=True, kw_only=True)
class Planned(Tabular, Mixed):
    """A tabular task whose greedy actions come from value iteration."""

    def greedy_actions(self, observations: Array) -> Array:
        return self.dynamics.greedy[observations]


def values(mdp: MDP, policy: Array, gamma: float, horizon: int) -> Array:
    """(horizon + 1, S) v_t = E_policy[r + gamma v_{t+1}], from v_horizon = 0."""
    rewards, moves = (policy * mdp.mean_rewards).sum(axis=1), mdp.under(policy)
    v = np.zeros((horizon + 1, mdp.n_states))
    for t in reversed(range(horizon)):
        v[t] = rewards + gamma * (moves @ v[t + 1])
    return v


def stationary_values(mdp: MDP, policy: Array, gamma: float) -> Array:
    """(S,) the solution of v = E_policy[r + gamma v]."""
    return _discounted_sum(mdp.under(policy), (policy * mdp.mean_rewards).sum(axis=1), gamma)


def finite_bounds(mdp: MDP, behavior: Array, target: Array, gamma: float, horizon: int) -> Bounds:
    """With y_t = r + gamma v_{t+1}(s'), and D the sum of d_t^b over t, Var v_0 plus:

    nmdp:   sum over t, s, a of gamma^2t E_b[nu_t^2; s, a] Var(y_t | s, a)
    mdp:    sum over t, s, a of gamma^2t (d_t^e)^2 / d_t^b Var(y_t | s, a)
    pooled: sum over s, a of Var(sum over t of gamma^t d_t^e y_t | s, a) / D
    """
    v = values(mdp, target, gamma, horizon)
    # E_b[nu_t^2; s, a] moves forward like the visits of a "policy" pe^2 / pb.
    squared = np.divide(target**2, behavior, out=np.zeros_like(target), where=behavior > 0)
    walks = zip(*(_visits(mdp, each, horizon) for each in (behavior, target, squared)), strict=True)
    nmdp = markov = _initial_variance(mdp, v[0])
    all_logged, all_wanted = np.zeros_like(target), np.zeros_like(target)
    pooled_payoffs = np.zeros_like(mdp.rewards)
    for t, (logged, wanted, second_moment) in enumerate(walks):
        payoffs = gamma**t * mdp.payoffs(v[t + 1], gamma)
        noise = mdp.variance(payoffs)
        nmdp += float(second_moment[noise > 0] @ noise[noise > 0])
        markov += _per_visit(wanted**2 * noise, wanted, logged)
        pooled_payoffs += wanted.take(mdp.pairs) * payoffs
        all_logged += logged
        all_wanted += wanted
    pooled = _per_visit(mdp.variance(pooled_payoffs), all_wanted, all_logged)
    # `squared` leaves out the actions never logged, on which no bound is finite.
    if (all_wanted[behavior == 0] > 0).any():
        nmdp = math.inf
    return Bounds(nmdp, markov, _initial_variance(mdp, v[0]) + pooled)


def stationary_bounds(
    mdp: MDP, behavior: Array, target: Array, gamma: float, length: int
) -> Bounds:
    """pooled = Var v + sum over s, a of (sum over t of gamma^t d_t^e)^2 Var(y | s, a) / D.

    Logs truncated at `length` say nothing of later steps unless the dynamics stay the same, so the
    other two bounds are infinite.
    """
    v = stationary_values(mdp, target, gamma)
    wanted = _discounted_sum(mdp.under(target).T, mdp.initial, gamma)[:, None] * target
    # The solve leaves rounding noise at states that are never reached.
    wanted[wanted < np.finfo(float).eps] = 0
    logged = sum(_visits(mdp, behavior, length), np.zeros_like(behavior))
    pooled = _per_visit(wanted**2 * mdp.variance(mdp.payoffs(v, gamma)), wanted, logged)
    return Bounds(math.inf, math.inf, _initial_variance(mdp, v) + pooled)


def _visits(mdp: MDP, policy: Array, horizon: int) -> Iterator[Array]:
    """(S, A) d_t, for each t below the horizon."""
    states, moves = mdp.initial, mdp.under(policy).T
    for _ in range(horizon):
        yield states[:, None] * policy
        states = moves @ states


def _per_visit(variance: Array, wanted: Array, logged: Array) -> float:
    """The sum of variance / logged; inf if the target goes where the logs never do."""
    seen = logged > 0
    return math.inf if wanted[~seen].any() else float((variance[seen] / logged[seen]).sum())


def _discounted_sum(moves: sparse.sparray, first: Array, gamma: float) -> Array:
    """The sum over t of (gamma moves)^t first."""
    return spsolve((sparse.eye_array(len(first)) - gamma * moves).tocsc(), first)


def _initial_variance(mdp: MDP, v: Array) -> float:
    return float(mdp.initial @ (v - mdp.initial @ v) ** 2)
