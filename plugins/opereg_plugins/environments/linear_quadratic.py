"""A linear system with quadratic costs, whose value under a linear Gaussian policy is exact."""

import math
from dataclasses import dataclass

import gymnasium
import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from opereg import ContinuousPolicy, Normal, Truth
from opereg.plugin import Array
from opereg_plugins.environments.simulation import Dynamics, Simulated

DRIFT = np.array([[0.9, 0.2, 0.0], [-0.1, 0.9, 0.2], [0.0, -0.1, 0.8]])
THRUST = np.array([[0.5, 0.0], [0.0, 0.5], [0.2, 0.2]])
NOISE, ACTION_COST = 0.3, 0.5
TARGET_GAIN = -np.array([[0.7, 0.2, 0.1], [0.0, 0.7, 0.3]])
TARGET_DEVIATION = 0.4


class System(Dynamics):
    """s_0 ~ N(0, I), s' ~ N(DRIFT s + THRUST a, NOISE^2 I), r = -|s|^2 - ACTION_COST |a|^2."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return rng.normal(size=(n, len(DRIFT)))

    def advance(
        self, states: Array, actions: Array, steps: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        costs = (states**2).sum(axis=1) + ACTION_COST * (actions**2).sum(axis=1)
        following = rng.normal(states @ DRIFT.T + actions @ THRUST.T, NOISE)
        return following, -costs, np.zeros(len(states), bool)


@dataclass(frozen=True, kw_only=True)
class LinearQuadratic(Simulated):
    """Steer three features to 0 with two continuous actions. Both policies are linear and
    Gaussian; the logs have half the target's gain, and a deviation of 0.6 to its 0.4.
    """

    horizon: float = 20

    dynamics = System()
    behavior = ContinuousPolicy(lambda seen: Normal(seen @ TARGET_GAIN.T / 2, 0.6), "Gaussian")
    target = ContinuousPolicy(
        lambda seen: Normal(seen @ TARGET_GAIN.T, TARGET_DEVIATION), "Gaussian"
    )

    def truth(self) -> Truth:
        """From v_t(s) = -s' P_t s - c_t, where, with F the closed loop and W a step's noise,

        P_t = cost + gamma F' P_{t+1} F
        c_t = noise_cost + gamma (tr(P_{t+1} W) + c_{t+1})
        """
        identity, gamma = np.eye(len(DRIFT)), self.gamma
        loop = DRIFT + THRUST @ TARGET_GAIN
        cost = identity + ACTION_COST * TARGET_GAIN.T @ TARGET_GAIN
        noise = NOISE**2 * identity + TARGET_DEVIATION**2 * THRUST @ THRUST.T
        noise_cost = ACTION_COST * TARGET_DEVIATION**2 * len(TARGET_GAIN)
        if self.horizon == math.inf:
            p = solve_discrete_lyapunov(math.sqrt(gamma) * loop.T, cost)
            c = (noise_cost + gamma * np.trace(p @ noise)) / (1 - gamma)
        else:
            p, c = np.zeros_like(cost), 0.0
            for _ in range(self.time_limit):
                c = noise_cost + gamma * (np.trace(p @ noise) + c)
                p = cost + gamma * loop.T @ p @ loop
        return Truth(-float(np.trace(p) + c))
