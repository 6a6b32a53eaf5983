"""A clinic whose doctors see something that the logs leave out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opereg import Policy, Trajectories
from opereg.plugin import table_policy
from opereg_plugins.environments.partially_observed import POMDP, Move, walk
from opereg_plugins.environments.tabular import Tabular

HEALTHS = 4
FRESH = [(0.5, 0), (0.5, 1)]
"""A bad day or a good one, drawn afresh at each step."""


def _visit(good_day: int, health: int, treated: int) -> Move:
    healths = walk(health, 0.15 + 0.3 * good_day + 0.1 * treated, 0.35 - 0.2 * good_day, HEALTHS)
    return FRESH, healths, 0.2 * health + good_day + 0.1 * treated


@dataclass(frozen=True, kw_only=True)
class Confounded(Tabular):
    """Treat a patient or wait, seeing a health of 0 to 3. Doctors also see whether it is a good
    day, and treat more on those, so the logs overrate a target that favours treatment.

    Overall they treat half of the time, and that is the propensity in the logs. Every estimator
    is biased here, and the sensitivity bounds hold from `factor` on.

    Attributes:
        factor: the odds of treatment on a good day, and against it on a bad one.
    """

    horizon: float = 10
    factor: float = 2.0

    dynamics = POMDP.of(_visit, (2, HEALTHS, 2), starts=2, noise=0.1)
    behavior = table_policy(np.full((HEALTHS, 2), 0.5), "behavior")
    """What the doctors do on average, which is all that the logs state."""
    target = table_policy(np.linspace([0.1, 0.9], [0.3, 0.7], HEALTHS), "target")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_option("factor", least=1)

    def collect(
        self, episodes: int | None = None, seed: int = 0, policy: Any = None
    ) -> Trajectories:
        if policy is not None:
            return super().collect(episodes, seed, policy)
        logs = _FullyObserved(**vars(self)).collect(episodes, seed)
        return replace(
            logs,
            observations=self.dynamics.observe(logs.observations),
            final_observations=self.dynamics.observe(np.asarray(logs.final_observations)),
            log_propensities=np.full(logs.n_steps, np.log(0.5)) if self.propensities else None,
        )

    def bounds(self) -> None:
        """None: no estimator from these logs is consistent."""


@dataclass(frozen=True, kw_only=True)
class _FullyObserved(Tabular):
    """The clinic as the doctors see it."""

    factor: float

    dynamics = replace(Confounded.dynamics, n_observations=2 * HEALTHS)

    @property
    def behavior(self) -> Policy:
        odds = np.array([[self.factor, 1], [1, self.factor]]) / (1 + self.factor)
        return Policy(lambda states: odds[states // HEALTHS], "behavior")

    target = behavior
