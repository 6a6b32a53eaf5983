"""Mountain Car, with gymnasium's equations."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import gymnasium
import numpy as np

from opereg.plugin import Array
from opereg_plugins.environments.qlearning import q_learning
from opereg_plugins.environments.simulation import Dynamics, Mixed

LOW, HIGH = np.array([-1.2, -0.07]), np.array([0.6, 0.07])
GOAL, FORCE, GRAVITY = 0.5, 0.001, 0.0025
CENTRES = 20
"""Radial basis functions along each axis: 400 in all."""
CELLS = 256
"""The learned actions are kept on a grid with this many cells a side, which is quick to read."""


class Car(Dynamics):
    """The state is (position, velocity); the actions push left, not at all, and right."""

    observation_space = gymnasium.spaces.Box(LOW.astype(np.float32), HIGH.astype(np.float32))
    action_space = gymnasium.spaces.Discrete(3)

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return np.column_stack([rng.uniform(-0.6, -0.4, n), np.zeros(n)])

    def advance(
        self, states: Array, actions: Array, steps: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        position, velocity = states.T
        push = (actions - 1) * FORCE - GRAVITY * np.cos(3 * position)
        velocity = (velocity + push).clip(LOW[1], HIGH[1])
        position = (position + velocity).clip(LOW[0], HIGH[0])
        velocity[(position == LOW[0]) & (velocity < 0)] = 0
        arrived = (position >= GOAL) & (velocity >= 0)
        return np.column_stack([position, velocity]), np.full(len(states), -1.0), arrived


def _in_unit_square(observations: Array) -> Array:
    return (observations - LOW) / (HIGH - LOW)


def _rbf(coordinates: Array) -> Array:
    """(..., CENTRES) Gaussians along one axis, as wide as they are far apart."""
    return np.exp(-0.5 * (coordinates[..., None] * (CENTRES - 1) - np.arange(CENTRES)) ** 2)


def _features(observations: Array) -> Array:
    position, velocity = _rbf(_in_unit_square(observations).T)
    return (position[:, :, None] * velocity[:, None, :]).reshape(len(observations), -1)


@cache
def _learned_actions() -> Array:
    """(CELLS, CELLS) the greedy action at the centre of each cell."""
    weights = q_learning(Car(), _features, time_limit=200, rate=0.5).reshape(CENTRES, CENTRES, -1)
    rbf = _rbf((np.arange(CELLS) + 0.5) / CELLS)
    q = np.einsum("pi,ija->pja", rbf, weights)
    return np.einsum("vj,pja->pva", rbf, q).argmax(axis=2)


@dataclass(frozen=True, kw_only=True)
class MountainCar(Mixed):
    """Rock a weak car up to position 0.5, at -1 a step.

    Attributes:
        greedy: momentum (push the way the car moves), or q-learning (on 400 radial basis
            functions) as in the paper.
    """

    horizon: float = 200
    greedy: Literal["momentum", "q-learning"] = "momentum"

    dynamics = Car()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_option("greedy")

    def greedy_actions(self, observations: Array) -> Array:
        if self.greedy == "momentum":
            return np.where(observations[:, 1] >= 0, 2, 0)
        cells = (_in_unit_square(observations) * CELLS).astype(int).clip(0, CELLS - 1)
        return _learned_actions()[cells[:, 0], cells[:, 1]]
