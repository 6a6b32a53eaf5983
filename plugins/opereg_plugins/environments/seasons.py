"""A fishery whose growth and prices change with the step."""

import math
from dataclasses import dataclass

import numpy as np

from opereg.plugin import Bounds, table_policy
from opereg_plugins.environments.partially_observed import POMDP, Move, walk
from opereg_plugins.environments.tabular import Tabular

YEAR, STOCKS = 24, 6
EFFORTS = (0.0, 0.5, 1.0)


def _fish(week: int, stock: int, action: int) -> Move:
    effort = EFFORTS[action]
    warmth = (1 + math.cos(math.pi * week / (YEAR - 1))) / 2
    stocks = walk(stock, (0.05 + 0.6 * warmth) * (1 - effort / 2), 0.05 + 0.5 * effort, STOCKS)
    pay = (3 - 2.5 * warmth) * (0.2 + effort) * stock / 2
    return [(1.0, (week + 1) % YEAR)], stocks, pay


@dataclass(frozen=True, kw_only=True)
class Seasons(Tabular):
    """Rest, fish lightly or fish hard, seeing a stock of 0 to 5. Over a year of 24 steps the
    stock's growth falls from 0.65 to 0.05 and the price rises sixfold; then the year restarts.

    The logs run the stock down and the target keeps it up, so a large stock is logged mostly
    at low prices, and a model that pools the steps undervalues the target.
    """

    horizon: float = YEAR

    dynamics = POMDP.of(_fish, (YEAR, STOCKS, len(EFFORTS)), starts=1, noise=0.5)
    behavior = table_policy(np.tile([0.35, 0.35, 0.3], (STOCKS, 1)), "behavior")
    target = table_policy(np.linspace([0.8, 0.15, 0.05], [0.35, 0.45, 0.2], STOCKS), "target")

    def bounds(self) -> Bounds | None:
        # The pooled bound needs dynamics that stay the same.
        bounds = super().bounds()
        return bounds and bounds._replace(pooled=math.inf)
