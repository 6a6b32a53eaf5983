"""Tabular POMDPs, whose state is a hidden level and an observed one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import gymnasium
import numpy as np

from opereg.plugin import Array
from opereg_plugins.environments.mdp import MDP

Distribution = list[tuple[float, int]]
"""A distribution over levels, as (probability, level) pairs."""
Move = tuple[Distribution, Distribution, float]
"""The next hidden level, the next observed one, which is independent of it, and the mean reward."""


def walk(level: int, up: float, down: float, size: int) -> Distribution:
    """One step up or down with the given probabilities, staying within 0 to size - 1."""
    return [(up, min(level + 1, size - 1)), (down, max(level - 1, 0)), (1 - up - down, level)]


@dataclass(frozen=True, eq=False, kw_only=True)
class POMDP(MDP):
    """The state is hidden * `n_observations` + observation."""

    n_observations: int

    @classmethod
    def of(
        cls, move: Callable[..., Move], shape: tuple[int, int, int], starts: int, noise: float
    ) -> Self:
        """From `move(hidden, observed, action)`, whose arguments have `shape` values.

        Episodes start uniformly in the lowest `starts` hidden levels. r is its mean +- `noise`.
        """
        _, size, n_actions = shape

        def outcomes(hidden: Distribution, shown: Distribution, pay: float) -> list[tuple]:
            return [
                (p * q / 2, unseen * size + seen, pay + error, False)
                for (p, unseen), (q, seen), error in product(hidden, shown, (-noise, noise))
            ]

        table = {
            state: {action: outcomes(*move(*levels, action)) for action in range(n_actions)}
            for state, levels in enumerate(np.ndindex(shape[:2]))
        }
        initial = (np.arange(len(table)) < starts * size) / (starts * size)
        return cls(**vars(MDP.from_table(table, initial)), n_observations=size)

    @cached_property
    def observation_space(self) -> gymnasium.Space:
        return gymnasium.spaces.Discrete(self.n_observations)

    def observe(self, states: Array) -> Array:
        return states % self.n_observations
