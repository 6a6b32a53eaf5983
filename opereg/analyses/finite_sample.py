"""Intervals that hold at any sample size, given right propensities and a range of returns.

With nu an episode's ratio, nu (G - low) and nu (high - G) are never negative, and their means
are at most V - low and high - V. A lower bound on each mean bounds one side of the value V.
Episodes that were cut count as 0, and so do those that the logging policy never makes. Neither
needs a bound on nu (Waudby-Smith, Wu, Ramdas, Karampatziakis and Mineiro, 2022).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from opereg.analyses.base import Context
from opereg.base.arrays import Array, distinct
from opereg.base.errors import InputError
from opereg.data.densities import why_no_ratio
from opereg.data.sample import Sample
from opereg.engine.nuisances import Nuisances
from opereg.engine.settings import Settings
from opereg.report.report import Report, Result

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
        above, below = _bounds(self.method, sums / 2, level)
        return self.span * (2 * above - 1), self.span * (1 - 2 * below)


def _bounds(method: str, shares: Array, level: float) -> tuple[float, float]:
    """A lower bound on the mean of each of two rows, whose means add up to at most 1."""
    above, below = (BOUNDS[method](x, (1 - level) / 2) for x in shares)
    if above + below > 1:
        raise InputError(
            f"the two sides of the {method} interval cross: the weights average well over 1. "
            "Check that each propensity is the probability of the action taken."
        )
    return above, below


@dataclass(frozen=True)
class FiniteSample:
    method: str
    low: float
    high: float

    @classmethod
    def asked(cls, settings: Settings) -> FiniteSample | None:
        given, method = settings.return_range, settings.interval
        if method not in BOUNDS:
            if given is not None:
                raise InputError("a return range serves only the bernstein and betting intervals.")
            return None
        ends = np.asarray(given)
        if not (ends.shape == (2,) and ends.dtype.kind in "iuf" and 0 < np.diff(ends)[0] < np.inf):
            raise InputError(
                f"return_range is {given!r}, and the {method} interval needs the least and the "
                "greatest return that any episode could have. Give both (--return-range LO HI)."
            )
        return cls(method, *map(float, ends))

    def needs(self, sample: Sample) -> list[str]:
        sample.census.require_whole_episodes()
        if why := why_no_ratio(sample):
            raise InputError(f"it weighs by action ratios, but {why}.")
        if sample.log_propensities is None:
            raise InputError(
                "its guarantee needs the true propensities, and the logs hold none. Give the "
                "logging policy (--behavior), or use the normal or the bootstrap interval."
            )
        returns = _returns(sample)[_finished(sample)]
        if len(returns) == 0:
            raise InputError("no logged episode ends or reaches the horizon. Shorten the horizon.")
        slack = 1e-9 * (self.high - self.low)
        if returns.min() < self.low - slack or returns.max() > self.high + slack:
            raise InputError(
                f"the logged returns run from {returns.min():g} to {returns.max():g}, outside the "
                f"return range {self.low:g} to {self.high:g}. Widen it."
            )
        return []

    def measure(self, sample: Sample, nuisances: Nuisances) -> Array:
        """(2, 2, units) each unit's mean shares, for the target and for the logging policy."""
        log_ratios = sample.target.log_probabilities - np.asarray(sample.log_propensities)
        finished, ratios = _finished(sample), np.exp(sample.episode_sum(log_ratios).clip(max=200))
        shares = ((_returns(sample) - self.low) / (self.high - self.low)).clip(0, 1)
        units = distinct(sample.keys)[1]
        sums = [
            [np.bincount(units, weights * it) for it in (shares, 1 - shares)]
            for weights in (finished * ratios, finished)
        ]
        return np.array(sums) / np.bincount(units)

    def conclude(self, report: Report, measured: Sequence[Array], context: Context) -> Report:
        # Logs may be sorted by anything, and a random order makes them independent again.
        order = np.random.default_rng(report.seed).permutation(measured[-1].shape[-1])
        span = self.high - self.low
        shares = Shares(self.method, span, *measured[-1][..., order])
        above, below = _bounds(self.method, shares.target, report.level)
        interval = self.low + span * above, self.high - span * below
        note = (
            f"The {self.method} interval is for the value, whichever the estimator. It holds at "
            "any size if the propensities are right and returns lie "
            f"from {self.low:g} to {self.high:g}."
        )
        if context.study.episodes.units is not None:
            note += " Each unit counts equally in it, however many episodes it has."
        estimates = {name: _with(result, interval) for name, result in report.estimates.items()}
        return replace(
            report,
            estimates=estimates,
            interval_method=self.method,
            shares=shares,
            notes=(*report.notes, note),
        )


def _returns(sample: Sample) -> Array:
    return sample.episode_sum(sample.discounts * sample.rewards)


def _finished(sample: Sample) -> Array:
    return sample.terminal[sample.last] | (sample.steps[sample.last] + 1 == sample.horizon)


def _with(result: Result, interval: tuple[float, float]) -> Result:
    result = replace(result, interval=interval)
    if not (result.value < interval[0] or result.value > interval[1]):
        return result
    doubt = "The estimate lies outside an interval that assumes less. Trust the interval."
    if result.verdict == "reliable":
        return replace(result, verdict="caution", reasons=(doubt,))
    return replace(result, reasons=(*result.reasons, doubt))
