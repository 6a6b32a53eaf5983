"""A fishery whose growth and prices change with the step."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from opereg import Policy
from opereg.plugin import Bounds
from opereg_plugins.environments.mdp import MDP
from opereg_plugins.environments.partially_observed import PartiallyObserved, outcomes, walk

YEAR, STOCKS = 24, 6
EFFORTS = (0.0, 0.5, 1.0)


def _fish(week: int, stock: int, effort: float) -> list[tuple]:
    warmth = (1 + math.cos(math.pi * week / (YEAR - 1))) / 2
    stocks = walk(stock, (0.05 + 0.6 * warmth) * (1 - effort / 2), 0.05 + 0.5 * effort, STOCKS)
    pay = (3 - 2.5 * warmth) * (0.2 + effort) * stock / 2
    return outcomes([(1.0, (week + 1) % YEAR)], stocks, STOCKS, pay, 0.5)


@cache
def _fishery() -> MDP:
    table = {
        state: dict(enumerate(_fish(*divmod(state, STOCKS), effort) for effort in EFFORTS))
        for state in range(YEAR * STOCKS)
    }
    return MDP.from_table(table, (np.arange(YEAR * STOCKS) < STOCKS) / STOCKS)


@dataclass(frozen=True, kw_only=True)
class Seasons(PartiallyObserved):
    """Rest, fish lightly or fish hard, seeing a stock of 0 to 5. Over a year of 24 steps the
    stock's growth falls from 0.65 to 0.05 and the price rises sixfold; then the year restarts.

    The logs run the stock down and the target keeps it up, so a large stock is logged mostly
    at low prices, and a model that pools the steps undervalues the target.
    """

    horizon: float = YEAR
    n_observations = STOCKS

    @property
    def dynamics(self) -> MDP:
        return _fishery()

    @property
    def behavior(self) -> Policy:
        return self.policy_of(np.tile([0.35, 0.35, 0.3], (STOCKS, 1)), "behavior")

    @property
    def target(self) -> Policy:
        return self.policy_of(np.linspace([0.8, 0.15, 0.05], [0.35, 0.45, 0.2], STOCKS), "target")

    def bounds(self) -> Bounds | None:
        # The pooled bound needs dynamics that stay the same.
        bounds = super().bounds()
        return bounds and bounds._replace(pooled=math.inf)
