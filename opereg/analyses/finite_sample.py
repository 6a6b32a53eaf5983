"""The `bernstein`, `betting` and `likelihood` intervals, from each episode's weighted return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opereg.analyses.base import Analysis, Context
from opereg.base.arrays import Array, distinct
from opereg.base.errors import InputError
from opereg.contracts.components import Nuisances
from opereg.contracts.estimate import Finding
from opereg.data.densities import why_no_ratio
from opereg.data.sample import Sample
from opereg.engine.settings import Settings
from opereg.report.report import Report, Result
from opereg.stats.diagnostics import judge
from opereg.stats.finite_sample import BOUNDS, METHODS, Shares, mean_bounds


@dataclass(frozen=True)
class FiniteSample(Analysis):
    method: str
    low: float
    high: float

    @classmethod
    def asked(cls, settings: Settings) -> FiniteSample | None:
        given, method = settings.return_range, settings.interval
        if method not in METHODS:
            if given is not None:
                raise InputError(
                    f"a return range serves only these intervals: {', '.join(METHODS)}."
                )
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
        above, below = mean_bounds(self.method, shares.target, report.level)
        interval = self.low + span * above, self.high - span * below
        sizes = "at any size" if self.method in BOUNDS else "in large samples"
        note = (
            f"The {self.method} interval is for the value, whichever the estimator. It holds "
            f"{sizes} if the propensities are right and returns lie "
            f"from {self.low:g} to {self.high:g}."
        )
        if context.units is not None:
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
    return sample.episode_sum(sample.discounts * sample.logged_rewards)


def _finished(sample: Sample) -> Array:
    ends = sample.terminal | (sample.steps + 1 == sample.horizon)
    return (ends & (sample.outcome_factors > 0))[sample.last]


def _with(result: Result, interval: tuple[float, float]) -> Result:
    result = replace(result, interval=interval)
    if not (result.value < interval[0] or result.value > interval[1]):
        return result
    doubt = "The estimate lies outside an interval that assumes less. Trust the interval."
    return replace(result, **judge([*result.findings, Finding("outside", "caution", doubt)]))
