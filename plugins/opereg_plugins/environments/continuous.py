"""Gaussian policies, and gymnasium environments over batched dynamics with continuous actions."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium
import numpy as np

from opereg.arrays import Array
from opereg_plugins.environments.simulation import Batch, Batched, Process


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


class Control(Process, Protocol):
    """A process with continuous actions that never terminates."""

    @property
    def action_space(self) -> gymnasium.Space: ...

    def advance(
        self, states: Array, actions: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """New arrays of the next states and the (n,) rewards."""


class Lockstep(Batch):
    """Copies that all end at the time limit, and so reset together."""

    dynamics: Control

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
        return self.observe(), rewards, np.zeros_like(self.ended), self.ended.copy(), {}


@dataclass(frozen=True, kw_only=True)
class Controlled(Batched):
    """A task with continuous actions."""

    @property
    @abstractmethod
    def dynamics(self) -> Control: ...

    def copies(self, n: int) -> Lockstep:
        return Lockstep(self.dynamics, self.dynamics.action_space, n, self.time_limit)
