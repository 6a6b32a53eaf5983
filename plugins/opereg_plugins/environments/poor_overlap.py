"""A task with no answer: the target goes where the logs do not."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from opereg.plugin import table_policy
from opereg_plugins.environments.mdp import MDP
from opereg_plugins.environments.tabular import Tabular

DOORS = 10


@cache
def _corridor(prize: float) -> MDP:
    def move(room: int, pay: float) -> list[tuple]:
        return [(0.5, room, pay + error, False) for error in (-0.5, 0.5)]

    table = {room: {0: move(0, 0.5), 1: move(room + 1, 0.4)} for room in range(DOORS)}
    table[DOORS] = dict.fromkeys((0, 1), move(DOORS, prize))
    return MDP.from_table(table, np.eye(DOORS + 1)[0])


@dataclass(frozen=True, kw_only=True)
class PoorOverlap(Tabular):
    """Go through the next of ten doors, or back to the start; either pays about 0.5. The target
    goes on with probability 0.97 and the logs with 0.2, so about one log in 750 reaches the
    last room, where an episode stays.

    Attributes:
        prize: the mean pay of a step in the last room. Nothing elsewhere hints at it.
    """

    horizon: float = 25
    prize: float = -7.0

    behavior = table_policy([[0.8, 0.2]] * (DOORS + 1), "behavior")
    target = table_policy([[0.03, 0.97]] * (DOORS + 1), "target")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_option("prize")

    @property
    def dynamics(self) -> MDP:
        return _corridor(self.prize)
