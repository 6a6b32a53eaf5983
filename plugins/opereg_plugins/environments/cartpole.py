"""CartPole, with gymnasium's equations."""

from dataclasses import dataclass

import gymnasium
import numpy as np

from opereg.plugin import Array
from opereg_plugins.environments.simulation import Dynamics, Mixed

GRAVITY, FORCE, SECONDS = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
MOST_POSITION, MOST_ANGLE = 2.4, np.radians(12)
LIMITS = np.array([2 * MOST_POSITION, np.inf, 2 * MOST_ANGLE, np.inf], np.float32)


class Cart(Dynamics):
    """The state is (position, velocity, angle, spin); the actions push left and right."""

    observation_space = gymnasium.spaces.Box(-LIMITS, LIMITS)
    action_space = gymnasium.spaces.Discrete(2)

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return rng.uniform(-0.05, 0.05, (n, 4))

    def advance(
        self, states: Array, actions: Array, steps: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        _, velocity, angle, spin = states.T
        sin, cos = np.sin(angle), np.cos(angle)
        push = (FORCE * (2.0 * actions - 1) + POLE_MASS * HALF_LENGTH * spin**2 * sin) / TOTAL_MASS
        inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / TOTAL_MASS)
        spin_rate = (GRAVITY * sin - cos * push) / inertia
        acceleration = push - POLE_MASS * HALF_LENGTH * spin_rate * cos / TOTAL_MASS
        states = states + SECONDS * np.column_stack([velocity, acceleration, spin, spin_rate])
        fallen = (np.abs(states[:, 0]) > MOST_POSITION) | (np.abs(states[:, 2]) > MOST_ANGLE)
        return states, np.ones(len(states)), fallen


@dataclass(frozen=True, kw_only=True)
class CartPole(Mixed):
    """Keep a pole up, at 1 a step. Greedy pushes right when angle + 0.3 * spin > 0."""

    horizon: float = 200
    gamma: float = 0.99
    target_mix: float = 0.5
    behavior_mix: float = 0.3

    dynamics = Cart()

    def greedy_actions(self, observations: Array) -> Array:
        return (observations[:, 2] + 0.3 * observations[:, 3] > 0).astype(int)
