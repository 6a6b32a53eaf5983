"""Empirical likelihood for a weighted mean whose weights average 1 and have no known bound.

After Karampatziakis, Langford and Mineiro, "Empirical Likelihood for Contextual Bandits" (2020).
"""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import stdtrit

from opereg.base.arrays import Array


def likelihood_bound(x: Array, weights: Array, alpha: float) -> float:
    """The least mean of x = w r, for 0 <= r <= 1, under distributions that the rows do not reject.

    Those give w a mean of 1, and may put mass on weights that were not logged. With
    L(u) = max over 0 <= b <= 1 of mean log(1 + b (w - 1) + u x), and Student's quantile t, the
    dual is the greatest (exp(L(u) - L(0) - t^2 / 2n) - 1) / u over u > 0.
    """
    n, excess = len(x), weights - 1
    floor = _log_likelihood(excess, np.ones(n)) + stdtrit(n - 1, alpha) ** 2 / (2 * n)

    def negative_dual(log_u: float) -> float:
        u = math.exp(log_u)
        return -math.expm1(_log_likelihood(excess, 1 + u * x) - floor) / u

    best = minimize_scalar(negative_dual, bounds=(-20, 20), options={"xatol": 1e-4})
    return float(np.clip(-best.fun, 0, 1))


def _log_likelihood(excess: Array, base: Array) -> float:
    """The greatest mean log(base + b excess) over 0 <= b <= 1, which is concave in b."""

    def slope(b: float) -> float:
        return float(np.mean(excess / (base + b * excess)))

    most = 1 - 1e-12  # at 1, a weight of 0 has no logarithm
    b = 0.0 if slope(0) <= 0 else most if slope(most) >= 0 else brentq(slope, 0, most, xtol=1e-9)
    return float(np.log(base + b * excess).mean())
