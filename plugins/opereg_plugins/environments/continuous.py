"""Gaussian policies, and gymnasium environments over batched dynamics with continuous actions."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space

from opereg.arrays import Array
from opereg.environment import Environment
from opereg_plugins.environments.simulation import MOST_COPIES, Copies, Single


@dataclass(frozen=True)
class Gaussian:
    """a ~ N(mean(observation), deviation^2 I), where `mean` gives (n, d) for n observations."""

    mean: Callable[[Array], Array]
    deviation: float

    def sample(self, observations: Array, rng: np.random.Generator) -> Array:
        return rng.normal(self.mean(observations), self.deviation)

    def log_prob(self, observations: Array, actions: Array) -> Array:
        """(n,) the log density of (n, d) actions."""
        z = (actions - self.mean(observations)) / self.deviation
        return -(z**2 + np.log(2 * np.pi * self.deviation**2)).sum(axis=1) / 2


class Control(Protocol):
    """A process that never terminates, whose state is its observation."""

    @property
    def observation_space(self) -> gymnasium.Space: ...

    @property
    def action_space(self) -> gymnasium.Space: ...

    def start(self, n: int, rng: np.random.Generator) -> Array:
        """n initial states."""

    def advance(
        self, states: Array, actions: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """New arrays of the next states and the (n,) rewards."""


class Lockstep(Copies):
    """Copies that all end at the time limit, and so reset together."""

    dynamics: Control  # type: ignore[assignment]

    def __init__(self, dynamics: Control, num_envs: int, time_limit: int) -> None:
        self.dynamics, self.num_envs, self.max_episode_steps = dynamics, num_envs, time_limit
        self.single_observation_space = dynamics.observation_space
        self.single_action_space = dynamics.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict]:
        if self.ended.all():
            self.reset()
            rewards = np.zeros(self.num_envs)
        else:
            self.states, rewards = self.dynamics.advance(
                self.states, np.asarray(actions), self.np_random
            )
            self.steps += 1
        self.ended = self.steps >= self.max_episode_steps
        observations = self.states.astype(self.single_observation_space.dtype)
        return observations, rewards, np.zeros_like(self.ended), self.ended.copy(), {}


class _Single(Single):
    def __init__(self, batch: Lockstep) -> None:
        self.batch = batch
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space


@dataclass(frozen=True, kw_only=True)
class Controlled(Environment):
    """A task with continuous actions, whose dynamics are array code."""

    rollouts: int = 100_000

    @property
    @abstractmethod
    def dynamics(self) -> Control: ...

    def make(self) -> gymnasium.Env:
        return _Single(self.make_vector(1))

    def make_vector(self, episodes: int) -> Lockstep:
        return Lockstep(self.dynamics, min(episodes, MOST_COPIES), self.time_limit)
