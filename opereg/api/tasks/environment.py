"""The contract of an environment: a task on which the right answer is known."""

import math
from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import gymnasium
import numpy as np

from opereg.api.rollouts.collection import collect
from opereg.base.arrays import Array, concatenate, take
from opereg.base.checks import check_choice, check_count, check_number, check_share
from opereg.base.errors import InputError
from opereg.contracts.estimate import Bounds
from opereg.data.trajectories import PER_STEP, Trajectories

ROLLOUT_STEPS = 1_000_000
"""The most steps that rollouts hold in memory at once."""

NEGLIGIBLE_DISCOUNT = 1e-6
"""Rollouts of an infinite horizon stop once gamma^t is this small."""


class Truth(NamedTuple):
    """A policy's value, and its standard error: 0 where the value is exact."""

    value: float
    stderr: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Environment(ABC):
    """A gymnasium environment, a policy that logs it and a policy to evaluate.

    A subclass is a frozen dataclass that supplies `make`, `behavior`, `target` and a default for
    `horizon`. Each policy is anything that `opereg.as_policy` takes, a method included.

    Attributes:
        horizon: the steps that count towards the value; inf needs gamma < 1.
        gamma: the discount.
        episodes: the size of a log, unless another is asked for.
        length: the step at which logs are truncated when the horizon is inf.
        rollouts: the episodes behind a true value that is not exact.
        cuts: the probability that an episode of the behaviour is censored after each step.
        propensities: whether the behaviour's logs hold the probabilities of their actions.
    """

    horizon: float
    gamma: float = 1.0
    episodes: int = 1000
    length: int = 100
    rollouts: int = 10_000
    cuts: float = 0.0
    propensities: bool = True

    def __post_init__(self) -> None:
        check_share("cuts", self.cuts)
        if not isinstance(self.propensities, bool):
            raise InputError(f"propensities is {self.propensities!r}. Give true or false.")
        check_share("gamma", self.gamma)
        check_count("episodes", self.episodes)
        check_count("length", self.length)
        check_count("rollouts", self.rollouts, 2)
        if self.horizon == math.inf:
            if self.gamma == 1:
                raise InputError("horizon=inf needs a discount below 1. Add, say, gamma=0.95.")
        elif isinstance(self.horizon, Real) and self.horizon >= 1 and self.horizon % 1 == 0:
            object.__setattr__(self, "horizon", int(self.horizon))
        else:
            raise InputError(f"horizon is {self.horizon!r}. Give a whole number of steps, or inf.")

    def check_option(self, name: str, least: float = -math.inf, most: float = math.inf) -> None:
        """Refuse a field that is not of its type (int, float or a Literal), or out of range."""
        value, kind = getattr(self, name), get_type_hints(type(self))[name]
        if get_origin(kind) is Literal:
            return check_choice(name, value, *get_args(kind))
        check_number(name, value)
        if not least <= value <= most or (kind is int and not isinstance(value, Integral)):
            noun = "whole number" if kind is int else "number"
            limits = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
            raise InputError(f"{name} is {value!r}. Give a {noun} {limits}.")

    @abstractmethod
    def make(self) -> gymnasium.Env:
        """A new copy of the environment, whose time limit, if any, is at least `time_limit`."""

    @property
    @abstractmethod
    def behavior(self) -> Any:
        """The policy that writes the logs."""

    @property
    @abstractmethod
    def target(self) -> Any:
        """The policy whose value is wanted."""

    @property
    def time_limit(self) -> int:
        """The step at which logs are truncated."""
        return self.length if self.horizon == math.inf else int(self.horizon)

    def make_vector(self, episodes: int) -> gymnasium.vector.VectorEnv:
        """Copies that step together, as many as suit a log of `episodes` episodes."""
        return gymnasium.vector.SyncVectorEnv([self.make] * min(episodes, 64))

    def collect(
        self, episodes: int | None = None, seed: int = 0, policy: Any = None
    ) -> Trajectories:
        """A fresh log of `policy`; by default of the behaviour, with `cuts` and `propensities`."""
        if policy is None:
            logs = self.collect(episodes, seed, self.behavior)
            logs = _censor_at_random(logs, self.cuts, seed) if self.cuts else logs
            return logs if self.propensities else replace(logs, log_propensities=None)
        episodes = self.episodes if episodes is None else episodes
        check_count("episodes", episodes)
        with closing(self.make_vector(episodes)) as copies:
            return collect(copies, policy, episodes=episodes, seed=seed, horizon=self.time_limit)

    def truth(self) -> Truth:
        """The target's value."""
        return self.value_of(self.target)

    def value_of(self, policy: Any) -> Truth:
        """E[sum over t < horizon of gamma^t r_t] under `policy`, from `rollouts` episodes."""
        if self.horizon == math.inf:
            return with_finite_horizon(self).value_of(policy)
        batch = max(1, ROLLOUT_STEPS // self.time_limit)
        sizes = np.diff([*range(0, self.rollouts, batch), self.rollouts])
        seeds = np.random.SeedSequence(0).generate_state(len(sizes))
        batches = zip(sizes.tolist(), seeds.tolist(), strict=True)
        returns = np.concatenate([self._returns(policy, *batch) for batch in batches])
        return Truth(float(returns.mean()), float(returns.std(ddof=1) / math.sqrt(len(returns))))

    def bounds(self) -> Bounds | None:
        """The exact efficiency bounds, where they are known."""
        return None

    def _returns(self, policy: Any, episodes: int, seed: int) -> Array:
        logs = self.collect(episodes, seed, policy)
        cut = logs.lengths[~logs.terminated].min(initial=self.time_limit)
        if cut < self.time_limit:
            raise InputError(
                f"{type(self).__name__} cuts episodes at step {cut}, but its true value needs "
                f"{self.time_limit} steps. Lower the horizon, or have make() pass "
                "max_episode_steps=self.time_limit."
            )
        return logs.returns(self.gamma)


def with_finite_horizon(task: Environment) -> Environment:
    """The task, with an infinite horizon truncated where the discount is negligible."""
    if task.horizon < math.inf:
        return task
    steps = math.log(NEGLIGIBLE_DISCOUNT, max(task.gamma, NEGLIGIBLE_DISCOUNT))
    return replace(task, horizon=math.ceil(steps))


def _censor_at_random(logs: Trajectories, probability: float, seed: int) -> Trajectories:
    """Collected logs, with each episode censored after every step with the given probability."""
    # A stream apart from the one that drew the episodes, so that censoring says nothing about them.
    rng = np.random.default_rng(seed).spawn(1)[0]
    lengths = np.minimum(logs.lengths, rng.geometric(probability, logs.n_episodes))
    kept, censored = np.flatnonzero(logs.steps < lengths[logs.episodes]), lengths < logs.lengths
    following = logs.n_steps + np.arange(logs.n_episodes)
    following[censored] = (logs.offsets[:-1] + lengths)[censored]
    seen = concatenate([logs.observations, logs.final_observations])
    given = [name for name in PER_STEP if getattr(logs, name) is not None]
    return replace(
        logs,
        offsets=np.append(0, lengths.cumsum()),
        terminated=logs.terminated & ~censored,
        final_observations=take(seen, following),
        **{name: take(getattr(logs, name), kept) for name in given},
    )
