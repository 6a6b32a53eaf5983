"""A clinic whose doctors see something that the logs leave out."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from opereg import Policy, Trajectories
from opereg_plugins.environments.mdp import MDP
from opereg_plugins.environments.partially_observed import PartiallyObserved, outcomes, walk
from opereg_plugins.environments.tabular import Tabular

HEALTHS = 4
FRESH = [(0.5, 0), (0.5, 1)]
"""A bad day or a good one, drawn afresh at each step."""


def _visit(good_day: int, health: int, treated: int) -> list[tuple]:
    healths = walk(health, 0.15 + 0.3 * good_day + 0.1 * treated, 0.35 - 0.2 * good_day, HEALTHS)
    return outcomes(FRESH, healths, HEALTHS, 0.2 * health + good_day + 0.1 * treated, 0.1)


@cache
def _clinic() -> MDP:
    table = {
        state: {treated: _visit(*divmod(state, HEALTHS), treated) for treated in (0, 1)}
        for state in range(2 * HEALTHS)
    }
    return MDP.from_table(table, np.full(2 * HEALTHS, 0.5 / HEALTHS))


@dataclass(frozen=True, kw_only=True)
class Confounded(PartiallyObserved):
    """Treat a patient or wait, seeing a health of 0 to 3. Doctors also see whether it is a good
    day, and treat more on those, so the logs overrate a target that favours treatment.

    Overall they treat half of the time, and that is the propensity in the logs. Every estimator
    is biased here, and the sensitivity bounds hold from `factor` on.

    Attributes:
        factor: the odds of treatment on a good day, and against it on a bad one.
    """

    horizon: float = 10
    factor: float = 2.0
    n_observations = HEALTHS

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_option("factor", least=1)

    @property
    def dynamics(self) -> MDP:
        return _clinic()

    @property
    def behavior(self) -> Policy:
        """What the doctors do on average, which is all that the logs state."""
        return self.policy_of(np.full((HEALTHS, 2), 0.5), "behavior")

    @property
    def target(self) -> Policy:
        return self.policy_of(np.linspace([0.1, 0.9], [0.3, 0.7], HEALTHS), "target")

    def collect(
        self, episodes: int | None = None, seed: int = 0, policy: Any = None
    ) -> Trajectories:
        if policy is not None:
            return super().collect(episodes, seed, policy)
        logs = _FullyObserved(**vars(self)).collect(episodes, seed)
        return replace(
            logs,
            observations=self.observe(logs.observations),
            final_observations=self.observe(np.asarray(logs.final_observations)),
            log_propensities=np.full(logs.n_steps, np.log(0.5)) if self.propensities else None,
        )

    def bounds(self) -> None:
        """None: no estimator from these logs is consistent."""


@dataclass(frozen=True, kw_only=True)
class _FullyObserved(Tabular):
    """The clinic as the doctors see it."""

    factor: float

    @property
    def dynamics(self) -> MDP:
        return _clinic()

    @property
    def behavior(self) -> Policy:
        odds = np.array([[self.factor, 1], [1, self.factor]]) / (1 + self.factor)
        return Policy(lambda states: odds[states // HEALTHS], "behavior")

    target = behavior
