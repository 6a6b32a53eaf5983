"""A machine whose wear is not in the logs."""

from dataclasses import dataclass

import numpy as np

from opereg.plugin import table_policy
from opereg_plugins.environments.partially_observed import POMDP, Move, walk
from opereg_plugins.environments.tabular import Tabular

QUEUES, WEARS = 4, 5


def _run(wear: int, queue: int, fast: int) -> Move:
    health = 1 - 0.2 * wear
    wears = walk(wear, 0.4, 0.0, WEARS) if fast else walk(wear, 0.0, 0.3, WEARS)
    queues = walk(queue, 0.3, (0.6 if fast else 0.3) * health, QUEUES)
    return wears, queues, (2.0 if fast else 1.2) * health - 0.1 * queue


@dataclass(frozen=True, kw_only=True)
class HiddenState(Tabular):
    """Run a machine slowly or fast, seeing only a queue of 0 to 3 jobs. Running fast pays more
    now, but adds unseen wear, which lowers later pay and heals only on slow steps.

    The target runs fast more often than the logs, so a Markov model of the queue overvalues it.
    Both policies read the queue alone, so the logged propensities are right.
    """

    horizon: float = 20

    dynamics = POMDP.of(_run, (WEARS, QUEUES, 2), starts=2, noise=0.5)
    behavior = table_policy(np.linspace([0.7, 0.3], [0.5, 0.5], QUEUES), "behavior")
    target = table_policy(np.linspace([0.55, 0.45], [0.3, 0.7], QUEUES), "target")

    def bounds(self) -> None:
        """None: the bounds of the whole state do not hold for logs that lack the wear."""
