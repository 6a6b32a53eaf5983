"""A plant with many continuous readings on unlike scales."""

from dataclasses import dataclass
from functools import cached_property

import gymnasium
import numpy as np
from scipy.special import softmax

from opereg import Policy
from opereg.plugin import Array
from opereg_plugins.environments.simulation import Dynamics, Simulated

ACTIONS = 3


class Plant(Dynamics):
    """The readings are scale * (z + offset), where z_0 ~ N(0, 1) and

    z' ~ N(0.6 z + 0.3 tanh(z coupling) + push_a, 0.5^2)
    r  ~ N(u + sin(v) - 0.2 u^2 + 0.5 z . gain_a, 0.5^2), with (u, v) = z readout

    The coefficients are random, and the same for a given number of features.
    """

    action_space = gymnasium.spaces.Discrete(ACTIONS)

    def __init__(self, features: int) -> None:
        rng = np.random.default_rng(features)

        def directions(n: int) -> Array:
            drawn = rng.normal(size=(features, n))
            return drawn / np.linalg.norm(drawn, axis=0)

        self.scale = rng.permutation(np.logspace(-3, 4, features))
        self.offset = rng.uniform(-5, 5, features)
        self.coupling, self.readout = directions(features), directions(2)
        self.gain, self.habit = directions(ACTIONS), directions(ACTIONS)
        self.push = 0.5 * directions(ACTIONS).T + np.outer([-0.4, 0, 0.4], self.readout[:, 0])

    @cached_property
    def observation_space(self) -> gymnasium.Space:
        return gymnasium.spaces.Box(-np.inf, np.inf, self.scale.shape, np.float64)

    def standardise(self, readings: Array) -> Array:
        return readings / self.scale - self.offset

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return self.scale * (rng.normal(size=(n, len(self.scale))) + self.offset)

    def advance(
        self, states: Array, actions: Array, steps: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        z = self.standardise(states)
        u, v = (z @ self.readout).T
        pay = u + np.sin(v) - 0.2 * u**2 + 0.5 * (z @ self.gain)[np.arange(len(z)), actions]
        following = rng.normal(0.6 * z + 0.3 * np.tanh(z @ self.coupling) + self.push[actions], 0.5)
        return self.scale * (following + self.offset), rng.normal(pay, 0.5), np.zeros(len(z), bool)


@dataclass(frozen=True, kw_only=True)
class Sensors(Simulated):
    """Three actions, and readings on scales from 0.001 to 10,000 with mildly nonlinear dynamics
    and rewards. Both policies are softmaxes; the target leans to the actions that pay.

    Attributes:
        features: the number of readings, from 5 to 20.
    """

    horizon: float = 20
    features: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_option("features", 5, 20)

    @cached_property
    def dynamics(self) -> Plant:
        return Plant(self.features)

    @property
    def behavior(self) -> Policy:
        return self._softmax(0.4 * self.dynamics.habit, 0.0, "behavior")

    @property
    def target(self) -> Policy:
        return self._softmax(0.8 * self.dynamics.gain, 0.5, "target")

    def _softmax(self, weights: Array, lean: float, name: str) -> Policy:
        plant, bias = self.dynamics, lean * np.arange(ACTIONS)
        return Policy(lambda batch: softmax(plant.standardise(batch) @ weights + bias, 1), name)
