"""A machine whose wear is not in the logs."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from opereg import Policy
from opereg_plugins.environments.mdp import MDP
from opereg_plugins.environments.partially_observed import PartiallyObserved, outcomes, walk

QUEUES, WEARS = 4, 5


def _run(wear: int, queue: int, fast: bool) -> list[tuple]:
    health = 1 - 0.2 * wear
    wears = walk(wear, 0.4, 0.0, WEARS) if fast else walk(wear, 0.0, 0.3, WEARS)
    queues = walk(queue, 0.3, (0.6 if fast else 0.3) * health, QUEUES)
    return outcomes(wears, queues, QUEUES, (2.0 if fast else 1.2) * health - 0.1 * queue, 0.5)


@cache
def _machine() -> MDP:
    table = {
        state: dict(enumerate(_run(*divmod(state, QUEUES), fast) for fast in (False, True)))
        for state in range(WEARS * QUEUES)
    }
    return MDP.from_table(table, (np.arange(WEARS * QUEUES) < 2 * QUEUES) / (2 * QUEUES))


@dataclass(frozen=True, kw_only=True)
class HiddenState(PartiallyObserved):
    """Run a machine slowly or fast, seeing only a queue of 0 to 3 jobs. Running fast pays more
    now, but adds unseen wear, which lowers later pay and heals only on slow steps.

    The target runs fast more often than the logs, so a Markov model of the queue overvalues it.
    Both policies read the queue alone, so the logged propensities are right.
    """

    horizon: float = 20
    n_observations = QUEUES

    @property
    def dynamics(self) -> MDP:
        return _machine()

    @property
    def behavior(self) -> Policy:
        return self.policy_of(np.linspace([0.7, 0.3], [0.5, 0.5], QUEUES), "behavior")

    @property
    def target(self) -> Policy:
        return self.policy_of(np.linspace([0.55, 0.45], [0.3, 0.7], QUEUES), "target")

    def bounds(self) -> None:
        """None: the bounds of the whole state do not hold for logs that lack the wear."""
