"""A contextual bandit: every episode is one step."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import gymnasium
import numpy as np
from scipy.special import softmax

from opereg import Policy, Truth, as_policy
from opereg.plugin import Array
from opereg_plugins.environments.simulation import Copies, Dynamics, Simulated, Single

FEATURES = 3
BEHAVIOR_WEIGHTS = np.array([[1, -1, 0, 0.5, 0], [0, 0.5, 1, -1, 0], [-0.5, 0, 0, 0.5, 1]])
NODES = 48
"""Quadrature points for each feature. More change the value by less than 1e-9."""


def mean_rewards(contexts: Array) -> Array:
    """(n, 5) E[r | context, action]."""
    x, y, z = contexts.T
    bump = np.exp(-3 * (x**2 + z**2))
    arms = [np.sin(3 * x), 2 * y * z, 2 * bump - 0.5, np.tanh(3 * (y - x)), 1.5 * z**2 - 0.3]
    return np.column_stack(arms) + np.cos(2 * y)[:, None]


class Offers(Dynamics):
    """Contexts are uniform on [-1, 1]^3, and r ~ N(mean_rewards, 0.5^2)."""

    observation_space = gymnasium.spaces.Box(-1, 1, (FEATURES,), np.float64)
    action_space = gymnasium.spaces.Discrete(5)

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return rng.uniform(-1, 1, (n, FEATURES))

    def advance(
        self, states: Array, actions: Array, steps: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        rewards = rng.normal(mean_rewards(states)[np.arange(len(states)), actions], 0.5)
        return states.copy(), rewards, np.ones(len(states), bool)


@dataclass(frozen=True, kw_only=True)
class Bandit(Simulated):
    """One choice among five actions, given three features, with nonlinear rewards. The logs
    follow a linear softmax; the target is a softmax of three times the mean rewards.
    """

    horizon: float = 1
    episodes: int = 5000

    dynamics = Offers()
    behavior = Policy(lambda contexts: softmax(contexts @ BEHAVIOR_WEIGHTS, 1), "behavior")
    target = Policy(lambda contexts: softmax(3 * mean_rewards(contexts), 1), "target")

    def make(self) -> gymnasium.Env:
        # The one step terminates. gymnasium's checker refuses a first step that also truncates.
        return Single(Copies(self.dynamics, 1, time_limit=2))

    def value_of(self, policy: Any) -> Truth:
        """The policy's mean reward, by Gauss-Legendre quadrature over the contexts."""
        nodes, weights = np.polynomial.legendre.leggauss(NODES)
        grid = np.array(list(product(range(NODES), repeat=FEATURES)))
        means = mean_rewards(nodes[grid])
        values = (as_policy(policy, np.arange(means.shape[1]))(nodes[grid]) * means).sum(axis=1)
        return Truth(float(np.average(values, weights=weights[grid].prod(axis=1))))
