"""Tabular POMDPs: tasks whose observation is only a part of the state."""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import product

import gymnasium
from gymnasium.vector.utils import batch_space

from opereg import Policy
from opereg.plugin import Array
from opereg_plugins.environments.tabular import Tabular

Distribution = list[tuple[float, int]]
"""A distribution over integers, as (probability, value) pairs."""


def walk(level: int, up: float, down: float, size: int) -> Distribution:
    """One step up or down with the given probabilities, staying within 0 to size - 1."""
    return [(up, min(level + 1, size - 1)), (down, max(level - 1, 0)), (1 - up - down, level)]


def outcomes(
    hidden: Distribution, shown: Distribution, size: int, pay: float, noise: float
) -> list[tuple]:
    """A row of gymnasium's table: the two parts move independently, and r is pay +- noise."""
    return [
        (first * second / 2, unseen * size + seen, pay + error, False)
        for (first, unseen), (second, seen), error in product(hidden, shown, (-noise, noise))
    ]


@dataclass(frozen=True, kw_only=True)
class PartiallyObserved(Tabular):
    """The state is hidden * `n_observations` + observation. Policies see the observation only."""

    @property
    @abstractmethod
    def n_observations(self) -> int: ...

    def observe(self, states: Array) -> Array:
        return states % self.n_observations

    def policy_of(self, table: Array, name: str) -> Policy:
        """The policy of an (observations, actions) table. Exact values call it on whole states."""
        return Policy(lambda states: table[self.observe(states)], name)

    def make(self) -> gymnasium.Env:
        space = gymnasium.spaces.Discrete(self.n_observations)
        return gymnasium.wrappers.TransformObservation(super().make(), self.observe, space)

    def make_vector(self, episodes: int) -> gymnasium.vector.VectorEnv:
        copies = gymnasium.wrappers.vector.TransformObservation(
            super().make_vector(episodes), self.observe
        )
        copies.single_observation_space = gymnasium.spaces.Discrete(self.n_observations)
        copies.observation_space = batch_space(copies.single_observation_space, copies.num_envs)
        return copies
