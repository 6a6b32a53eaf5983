"""Intervals that hold at any sample size, given right propensities and a range of returns.

With nu an episode's ratio, nu (G - low) and nu (high - G) are never negative, and their means
are at most V - low and high - V. A lower bound on each mean bounds one side of the value V.
Episodes that were cut count as 0, and so do those that the logging policy never makes. Neither
needs a bound on nu (Waudby-Smith, Wu, Ramdas, Karampatziakis and Mineiro, 2022).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.stats.likelihood import likelihood_bound

STAKES = np.append(0.5 ** np.arange(1, 12), [0.75, 0.95])
"""The shares of their capital that the bettors stake at each episode. They never depend on n."""


def betting_bound(x: Array, alpha: float) -> float:
    """The greatest m at which the mean over stakes c of prod (1 + c (x / m - 1)) reaches 1 / alpha.

    At the true mean that is a martingale, so by Ville's inequality it holds at all n at once.
    """
    low, high = 0.0, 1.0
    for _ in range(30):
        mean = (low + high) / 2
        capitals = [np.log1p(stake * (x / mean - 1)).sum() for stake in STAKES]
        rejected = logsumexp(capitals) >= math.log(len(STAKES) / alpha)
        low, high = (mean, high) if rejected else (low, mean)
    return low


def bernstein_bound(x: Array, alpha: float) -> float:
    """(sum l x - sum psi(l) (x - m)^2 - log(1 / alpha)) / sum l, with psi(l) = -log(1 - l) - l.

    The rate l, the centre m <= 1 and the cap on x use only earlier values, in the order given.
    """
    n, budget = len(x), -math.log(alpha)

    def earlier_mean(values: Array, prior: float) -> Array:
        return (prior + np.append(0.0, np.cumsum(values)[:-1])) / np.arange(1, n + 1)

    tamed = np.minimum(x, math.sqrt(n))
    centres = earlier_mean(tamed, 0.5).clip(max=1)
    rates = np.sqrt(2 * budget / (n * earlier_mean((tamed - centres) ** 2, 0.25))).clip(max=0.5)
    psi = -np.log1p(-rates) - rates
    x = np.minimum(x, centres + rates / (2 * psi))  # past this, more would only lower the bound
    return float(np.clip((rates @ x - psi @ (x - centres) ** 2 - budget) / rates.sum(), 0, 1))


BOUNDS = {"bernstein": bernstein_bound, "betting": betting_bound}
METHODS = (*BOUNDS, "likelihood")
"""The methods that work on `Shares`. Empirical likelihood holds only in large samples."""


@dataclass(frozen=True, eq=False)
class Shares:
    """(2, units) nu (G - low) and nu (high - G), over the `span` high - low, in a random order."""

    method: str
    span: float
    target: Array
    logged: Array

    def difference(self, other: Shares | None, level: float) -> tuple[float, float]:
        """Of this value V less the other's W, by default the logging policy's.

        One policy's first share plus the other's second has a mean of at most 1 + (V - W) / span.
        """
        sums = self.target + (self.logged if other is None else other.target)[::-1]
        above, below = mean_bounds(self.method, sums / 2, level)
        return self.span * (2 * above - 1), self.span * (1 - 2 * below)


def mean_bounds(method: str, shares: Array, level: float) -> tuple[float, float]:
    """A lower bound on the mean of each of two rows, whose means add up to at most 1."""
    bound = BOUNDS.get(method) or (lambda x, alpha: likelihood_bound(x, shares.sum(axis=0), alpha))
    above, below = (bound(x, (1 - level) / 2) for x in shares)
    if above + below > 1:
        raise InputError(
            f"the two sides of the {method} interval cross: the weights average well over 1. "
            "Check that each propensity is the probability of the action taken."
        )
    return above, below
