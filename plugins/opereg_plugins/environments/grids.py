"""gymnasium's grid worlds, simulated from its own transition tables."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from opereg.plugin import Array
from opereg_plugins.environments.mdp import MDP
from opereg_plugins.environments.qlearning import q_learning
from opereg_plugins.environments.tabular import Planned


@cache
def _mdp(source: Any, **options: Any) -> MDP:
    # By class, since the registered ids differ between gymnasium's versions.
    env = source(**options)
    return MDP.from_table(env.P, env.initial_state_distrib)


@cache
def _learned_cliff_actions() -> Array:
    mdp = _mdp(CliffWalkingEnv)
    one_hot = np.eye(mdp.n_states)
    weights = q_learning(mdp, lambda states: one_hot[states], time_limit=400, rate=0.5)
    return weights.argmax(axis=1)


@dataclass(frozen=True, kw_only=True)
class CliffWalking(Planned):
    """4 x 12 cells; -1 a step, and -100 and back to the start for a fall.

    Attributes:
        greedy: value-iteration, or q-learning (tabular) as in the paper.
    """

    horizon: float = 400
    greedy: Literal["value-iteration", "q-learning"] = "value-iteration"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_option("greedy")

    @property
    def dynamics(self) -> MDP:
        return _mdp(CliffWalkingEnv)

    def greedy_actions(self, observations: Array) -> Array:
        if self.greedy == "q-learning":
            return _learned_cliff_actions()[observations]
        return super().greedy_actions(observations)


@dataclass(frozen=True, kw_only=True)
class SlipperyCliff(Planned):
    """Cliff Walking where a move goes ahead, to its left or to its right equally often."""

    horizon: float = 200
    episodes: int = 500
    behavior_mix: float = 0.7

    @property
    def dynamics(self) -> MDP:
        return _mdp(CliffWalkingEnv, is_slippery=True)


@dataclass(frozen=True, kw_only=True)
class FrozenLake(Planned):
    """4 x 4 slippery cells; the goal pays 1, and a hole ends the episode."""

    horizon: float = 100
    behavior_mix: float = 0.5

    @property
    def dynamics(self) -> MDP:
        return _mdp(FrozenLakeEnv, map_name="4x4")


@dataclass(frozen=True, kw_only=True)
class FrozenLake8x8(Planned):
    """8 x 8 slippery cells; the goal pays 1, and a hole ends the episode."""

    horizon: float = 200
    behavior_mix: float = 0.6

    @property
    def dynamics(self) -> MDP:
        return _mdp(FrozenLakeEnv, map_name="8x8")


@dataclass(frozen=True, kw_only=True)
class Taxi(Planned):
    """Fetch a passenger: -1 a step, -10 for a wrong pick-up or drop-off, 20 on delivery."""

    horizon: float = 200
    behavior_mix: float = 0.6

    @property
    def dynamics(self) -> MDP:
        return _mdp(TaxiEnv)
