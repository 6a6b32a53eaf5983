"""The toy task of Kallus and Uehara (2020), as their released code has it."""

from dataclasses import dataclass

import gymnasium
import numpy as np
from scipy.special import expit

from opereg import Policy
from opereg.plugin import Array
from opereg_plugins.environments.simulation import Dynamics, Simulated

NOISE = 0.2


class Drift(Dynamics):
    """With every standard deviation NOISE, and s_0 ~ N(0.5):

    s_{t+1} ~ N(s_t - 0.3 (a_t - 0.5) + 0.02 ((t + 1) mod 2))
    r_t     ~ N(0.9 s_t + 0.3 a_t - 0.02 (t mod 2))
    """

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gymnasium.spaces.Discrete(2)

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return rng.normal(0.5, NOISE, (n, 1))

    def advance(
        self, states: Array, actions: Array, steps: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        state, odd = states[:, 0], steps % 2
        following = rng.normal(state - 0.3 * (actions - 0.5) + 0.02 * (1 - odd), NOISE)
        rewards = rng.normal(0.9 * state + 0.3 * actions - 0.02 * odd, NOISE)
        return following[:, None], rewards, np.zeros(len(states), bool)


def _logistic(scale: float, floor: float, name: str) -> Policy:
    def probabilities(observations: Array) -> Array:
        probability = scale * expit(0.1 * observations[:, 0]) + floor
        return np.column_stack([1 - probability, probability])

    return Policy(probabilities, name)


@dataclass(frozen=True, kw_only=True)
class Toy(Simulated):
    """One Gaussian state, two actions. With z = 1 / (1 + exp(-0.1 s)), action 1 has probability
    0.2 z + 0.1 in the logs and 0.9 z + 0.05 under the target.
    """

    horizon: float = 30
    episodes: int = 1500
    rollouts: int = 500_000

    dynamics = Drift()
    behavior = _logistic(0.2, 0.1, "behavior")
    target = _logistic(0.9, 0.05, "target")
