"""The analysis behind `report.risk`: the narrowest sound estimate of the return's distribution."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from opereg.analyses.base import Analysis, Context
from opereg.analyses.chain import Chain, recurring_states, rejects_markov
from opereg.analyses.curves import Curve, effective_horizon, weighted_curve
from opereg.analyses.distribution import Risk, RiskOptions
from opereg.analyses.recursion import recursive_curve
from opereg.base.arrays import divide
from opereg.base.errors import InputError
from opereg.contracts.components import Need, Nuisances
from opereg.contracts.estimate import Finding
from opereg.contracts.tags import Tags
from opereg.data.densities import why_no_ratio
from opereg.data.sample import Sample
from opereg.engine.settings import Settings
from opereg.report.report import Report
from opereg.score import residuals
from opereg.stats import diagnostics
from opereg.stats.diagnostics import ENOUGH_EFFECTIVE, FEWEST_EFFECTIVE, MOSTLY_UNSEEN

DRAWS = 1000
"""The Gaussian draws from which a simultaneous band's width is read."""
UNBOUNDED = -np.inf, np.inf


class Curves(NamedTuple):
    weighted: Curve
    recursive: Curve | None


@dataclass(frozen=True)
class RiskAnalysis(Analysis):
    """The distribution of the return, with its quantiles and CVaR."""

    options: RiskOptions = field(default_factory=RiskOptions)

    tags = Tags(sample_weights=True)

    @classmethod
    def asked(cls, settings: Settings) -> RiskAnalysis | None:
        """A threshold asks for it too."""
        given = settings.risk
        extra = () if settings.threshold is None else (settings.threshold,)
        if not isinstance(given, bool | np.bool_ | RiskOptions | None):
            raise InputError(
                f"risk is {given!r}. Give True, or figures such as opereg.RiskOptions(cvar=0.05)."
            )
        if not (given or extra):
            return None
        options = given if isinstance(given, RiskOptions) else RiskOptions()
        return cls(replace(options, thresholds=(*options.thresholds, *extra)))

    def needs(self, sample: Sample) -> list[str | Need]:
        if sample.census.loose:
            sample.census.require_whole_episodes()
        if why := why_no_ratio(sample):
            raise InputError(f"it weighs by action ratios, but {why}.")
        if recurring_states(sample) is None:
            return ["behavior"]
        poolable = sample.target.depends_on == "observation" and sample.transitions.any()
        pooled = [Need("pooled_q", optional=True)] if poolable else []
        return ["behavior", "q", *pooled]

    def measure(self, sample: Sample, nuisances: Nuisances) -> Curves:
        weighted = weighted_curve(sample, nuisances.log_cumulative_ratio)
        states = recurring_states(sample)
        if states is None or rejects_markov(sample, states, residuals(sample, nuisances.q)):
            return Curves(weighted, None)
        stationary = sample.target.depends_on == "observation" and "pooled_q" in nuisances
        pooled = stationary and not nuisances["pooled_q"].drift
        chain = Chain.of(sample, states, effective_horizon(sample), pooled)
        return Curves(weighted, recursive_curve(sample, chain) if chain else None)

    def conclude(self, report: Report, measured: Sequence[Curves], context: Context) -> Report:
        curve, recursive = measured[-1]
        if recursive and recursive.width < curve.width and _agrees(recursive, report):
            curve = recursive
        event_sizes = report[report.estimator].estimate.event_sizes
        least, most = context.census.possible if np.isfinite(event_sizes).all() else UNBOUNDED
        curve = curve.within(least, most)
        binomial, variance = curve.cdf * (1 - curve.cdf), np.sum(curve.errors**2, axis=0)
        sizes = divide(binomial, variance * (binomial > 1e-9), np.inf)
        size = min(curve.size, len(report[report.estimator].influence))
        risk = Risk(
            grid=curve.grid,
            cdf=curve.cdf.clip(0, 1),
            sizes=sizes.clip(1, size),
            size=size,
            critical=_critical(curve, report),
            missing=float(curve.missing),
            blur=float(curve.blur),
            possible=(least, most),
            event_sizes=event_sizes,
            level=report.level,
            minimize=report.minimize,
            method=curve.method,
            options=self.options,
            **diagnostics.judge(_findings(curve, report)),
        )
        return report.with_section("risk", risk)


def _agrees(curve: Curve, report: Report) -> bool:
    """Whether its mean lies in the headline's interval, give or take its own error."""
    errors = curve.errors[:, :-1] @ np.diff(curve.grid)
    slack = np.linalg.norm(errors) + curve.blur + (curve.missing + 1e-5) * np.ptp(curve.grid)
    mean, (low, high) = np.diff(curve.cdf, prepend=0.0) @ curve.grid, report.interval
    return not (mean < low - slack or mean > high + slack)


def _critical(curve: Curve, report: Report) -> float:
    """The quantile of the largest standardised error over the grid, by multiplier bootstrap."""
    # A column of ones keeps it from falling below a single normal's.
    errors = np.column_stack([curve.errors, np.ones(len(curve.errors))])
    norms = np.linalg.norm(errors, axis=0)
    draws = np.random.default_rng(report.seed).standard_normal((DRAWS, len(errors)))
    largest = np.abs(draws @ (errors[:, norms > 1e-9] / norms[norms > 1e-9])).max(axis=1)
    return float(np.quantile(largest, report.level))


def _findings(curve: Curve, report: Report) -> Iterator[Finding]:
    if curve.missing > 0.01:
        yield diagnostics.doubt(
            "unsupported",
            curve.missing > MOSTLY_UNSEEN,
            f"The logs do not show how {curve.missing:.0%} of the target's episodes end, and the "
            "intervals let those earn anything. Log more, or log a policy nearer the target.",
        )
    if curve.size < min(ENOUGH_EFFECTIVE, report.n_episodes / 2):
        yield diagnostics.doubt(
            "small-effective-size",
            curve.size < FEWEST_EFFECTIVE,
            f"For whole returns, the logs are worth about {curve.size:.0f} of the target's "
            "episodes. Log more, log a policy nearer the target, or shorten the horizon.",
        )
    if report.verdict != "reliable":
        yield diagnostics.doubt(
            "doubted-value", report.verdict == "unreliable", "The doubts about the value apply too."
        )
