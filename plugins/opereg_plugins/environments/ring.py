"""A random walk on a ring, on which the gap between the efficiency bounds is plain to see."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from opereg_plugins.environments.mdp import MDP
from opereg_plugins.environments.tabular import Planned

JUMP = 0.4


@cache
def _ring(size: int) -> MDP:
    pay = (1 + np.cos(2 * np.pi * np.arange(size) / size)) / 2
    jumps = [(JUMP / size, state, pay[state], False) for state in range(size)]
    table = {
        state: {
            action: [(1 - JUMP, neighbour, pay[neighbour], False), *jumps]
            for action, neighbour in enumerate([(state - 1) % size, (state + 1) % size])
        }
        for state in range(size)
    }
    return MDP.from_table(table, np.full(size, 1 / size))


@dataclass(frozen=True, kw_only=True)
class Ring(Planned):
    """Step left or right, but with probability 0.4 land anywhere. Arriving at s pays
    (1 + cos(2 pi s / states)) / 2, and nothing ends an episode.

    The jumps keep the ratio of state distributions bounded at any horizon, while the variance
    of the cumulative ratio grows exponentially.

    Attributes:
        states: the size of the ring.
    """

    horizon: float = 20
    target_mix: float = 0.6
    behavior_mix: float = 0.2
    states: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_option("states", least=3)

    @property
    def dynamics(self) -> MDP:
        return _ring(self.states)
