"""gymnasium environments, single and vectorised, over dynamics written once for whole batches."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete, flatdim
from gymnasium.vector.utils import batch_space

from opereg import Environment, InputError, Policy
from opereg.plugin import Array

MOST_COPIES = 10_000
"""More copies than this are no faster per step."""


class Dynamics(ABC):
    """A Markov process, with discrete or continuous actions."""

    @property
    @abstractmethod
    def observation_space(self) -> gymnasium.Space: ...

    @property
    @abstractmethod
    def action_space(self) -> gymnasium.Space: ...

    @abstractmethod
    def start(self, n: int, rng: np.random.Generator) -> Array:
        """n initial states."""

    @abstractmethod
    def advance(
        self, states: Array, actions: Array, steps: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """New arrays of the next states, the (n,) rewards and the (n,) terminations."""

    def observe(self, states: Array) -> Array:
        """A new array of what policies see of the states."""
        return states.astype(self.observation_space.dtype)


class Copies(gymnasium.vector.VectorEnv):
    """Copies of a process. As in gymnasium, the step after an episode's end only resets it."""

    def __init__(self, dynamics: Dynamics, num_envs: int, time_limit: int) -> None:
        self.dynamics, self.num_envs, self.max_episode_steps = dynamics, num_envs, time_limit
        if hasattr(gymnasium.vector, "AutoresetMode"):  # since 1.1, wrappers ask for it
            self.metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}
        self.single_observation_space = dynamics.observation_space
        self.single_action_space = dynamics.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict]:
        super().reset(seed=seed)
        self.states = self.dynamics.start(self.num_envs, self.np_random)
        self.steps = np.zeros(self.num_envs, int)
        self.ended = np.zeros(self.num_envs, bool)
        return self.dynamics.observe(self.states), {}

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict]:
        actions, space = np.asarray(actions), self.single_action_space
        if isinstance(space, Discrete) and (actions.min() < 0 or actions.max() >= space.n):
            raise InputError(f"unknown action. Use 0 to {space.n - 1}.")
        self.states, rewards, terminated = self.dynamics.advance(
            self.states, actions, self.steps, self.np_random
        )
        self.steps += 1
        if len(fresh := np.flatnonzero(self.ended)):
            self.states[fresh] = self.dynamics.start(len(fresh), self.np_random)
            self.steps[fresh], rewards[fresh], terminated[fresh] = 0, 0.0, False
        truncated = self.steps >= self.max_episode_steps
        self.ended = terminated | truncated
        return self.dynamics.observe(self.states), rewards, terminated, truncated, {}


class Single(gymnasium.Env):
    """A batch of one copy, as a plain environment."""

    def __init__(self, batch: Copies) -> None:
        self.batch = batch
        self.observation_space = self.batch.single_observation_space
        self.action_space = self.batch.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.batch.np_random = self.np_random
        return self.batch.reset()[0][0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observations, rewards, terminated, truncated, _ = self.batch.step([action])
        return observations[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), {}


@dataclass(frozen=True, kw_only=True)
class Simulated(Environment):
    """A task whose dynamics are array code."""

    rollouts: int = 100_000

    @property
    @abstractmethod
    def dynamics(self) -> Dynamics: ...

    def make(self) -> gymnasium.Env:
        return Single(Copies(self.dynamics, 1, self.time_limit))

    def make_vector(self, episodes: int) -> gymnasium.vector.VectorEnv:
        return Copies(self.dynamics, min(episodes, MOST_COPIES), self.time_limit)


@dataclass(frozen=True, kw_only=True)
class Mixed(Simulated):
    """A task whose policies mix one greedy rule with uniform noise.

    Attributes:
        target_mix: the weight of the greedy action in the target policy.
        behavior_mix: its weight in the behaviour policy.
    """

    target_mix: float = 0.9
    behavior_mix: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_option("target_mix", 0, 1)
        self.check_option("behavior_mix", 0, 1)

    @abstractmethod
    def greedy_actions(self, observations: Array) -> Array:
        """(n,) the greedy action at each observation."""

    @property
    def behavior(self) -> Policy:
        return self._mix(self.behavior_mix)

    @property
    def target(self) -> Policy:
        return self._mix(self.target_mix)

    def _mix(self, weight: float) -> Policy:
        size = flatdim(self.dynamics.action_space)
        rows = weight * np.eye(size) + (1 - weight) / size
        return Policy(lambda batch: rows.take(self.greedy_actions(batch), axis=0), f"mix({weight})")
