"""Pendulum, with gymnasium's equations."""

from dataclasses import dataclass

import gymnasium
import numpy as np

from opereg import ContinuousPolicy, Normal
from opereg.plugin import Array
from opereg_plugins.environments.simulation import Dynamics, Simulated

GRAVITY, SECONDS = 10.0, 0.05
MOST_TORQUE, MOST_SPIN = 2.0, 8.0
LIMITS = np.array([1, 1, MOST_SPIN], np.float32)


def _states(angle: Array, spin: Array) -> Array:
    return np.column_stack([np.cos(angle), np.sin(angle), spin])


class Rod(Dynamics):
    """The state is (cos, sin, spin), with angle 0 upright. Torques beyond the limit are clipped."""

    observation_space = gymnasium.spaces.Box(-LIMITS, LIMITS)
    action_space = gymnasium.spaces.Box(-MOST_TORQUE, MOST_TORQUE, (1,), np.float64)

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return _states(rng.uniform(-np.pi, np.pi, n), rng.uniform(-1, 1, n))

    def advance(
        self, states: Array, actions: Array, steps: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        cos, sin, spin = states.T
        angle, torque = np.arctan2(sin, cos), actions[:, 0].clip(-MOST_TORQUE, MOST_TORQUE)
        costs = angle**2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = (spin + SECONDS * (1.5 * GRAVITY * sin + 3 * torque)).clip(-MOST_SPIN, MOST_SPIN)
        return _states(angle + SECONDS * spin, spin), -costs, np.zeros(len(states), bool)


def _swing_up(observations: Array) -> Array:
    """(n, 1) torques from -1 to 1: balance near the top, elsewhere seek the top's energy."""
    cos, sin, spin = observations.T
    shortfall = 1.5 * GRAVITY * (1 - cos) - spin**2 / 2
    return np.tanh(np.where(cos > 0.85, -8 * sin - 2 * spin, 0.2 * shortfall * spin))[:, None]


@dataclass(frozen=True, kw_only=True)
class Pendulum(Simulated):
    """Swing a rod up with one continuous torque. Both policies add Gaussian noise to a swing-up
    rule: the target at strength 1.5 and deviation 0.7, the logs at 1 and 1.
    """

    horizon: float = 30

    dynamics = Rod()
    behavior = ContinuousPolicy(lambda states: Normal(_swing_up(states), 1.0), "Gaussian")
    target = ContinuousPolicy(lambda states: Normal(1.5 * _swing_up(states), 0.7), "Gaussian")
