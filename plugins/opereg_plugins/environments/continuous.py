"""Gaussian policies, and gymnasium environments over batched dynamics with continuous actions."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium
import numpy as np

from opereg import ContinuousPolicy, Normal
from opereg.plugin import Array
from opereg_plugins.environments.simulation import Batch, Batched, Process


class Gaussian(ContinuousPolicy):
    """a ~ N(mean(observation), deviation^2 I), where `mean` gives (n, d) for n observations."""

    def __init__(self, mean: Callable[[Array], Array], deviation: float) -> None:
        super().__init__(lambda observations: Normal(mean(observations), deviation), "Gaussian")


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
