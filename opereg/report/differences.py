"""Paired differences between estimates from the same logs, and the level at which all hold."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.special import ndtr

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.contracts.estimate import Estimate
from opereg.report.report import Report
from opereg.report.sizing import Sizing, check_sizable, episodes_for
from opereg.stats import inference

DRAWS = 20_000
ROUNDING = 1e-9
NO_BASELINE = (
    "the logs do not show the logging policy's own value, since their episodes stop short of the "
    "horizon. Give a horizon that they reach, or make the logging policy a candidate and read "
    "the differences from it."
)
PAIRED = ("normal", "bernstein", "betting", "likelihood")
"""The interval methods that differences have."""


def check_paired(method: str, purpose: str) -> None:
    if method not in PAIRED:
        raise InputError(f"{purpose} has no {method} interval. Use {' or '.join(PAIRED)}.")


@dataclass(frozen=True, eq=False)
class Difference:
    """One policy's value minus another's.

    Attributes:
        level: the nominal coverage of this interval alone.
        trusted: False if either estimate is unreliable.
        rounding: the size under which a difference may be nothing but floating-point error.
        minimize: whether it is a negative difference that favours the first policy.
    """

    value: float
    stderr: float
    interval: tuple[float, float]
    level: float
    trusted: bool
    method: str = field(repr=False)
    rounding: float = field(repr=False)
    n_episodes: int = field(repr=False)
    estimate: Estimate = field(repr=False)
    minimize: bool = field(default=False, repr=False)

    @classmethod
    def of(cls, report: Report, other: Report | None, level: float) -> Difference:
        """Of two headlines, or with no `other`, against the logging policy."""
        first, second = headline(report), headline(other) if other else report.logged
        if second is None:
            raise InputError(NO_BASELINE)
        estimate = subtract(first, second)
        interval = inference.interval(estimate, level)
        if report.shares and first is not second:
            interval = report.shares.difference(other.shares if other else None, level)
        return cls(
            value=float(estimate.value),
            stderr=inference.standard_error(estimate),
            interval=interval,
            level=level,
            trusted=all(it.verdict != "unreliable" for it in (report, other) if it),
            method=report.interval_method,
            rounding=ROUNDING * float(np.fmax(abs(first.value), abs(second.value))),
            n_episodes=report.n_episodes,
            estimate=estimate,
            minimize=report.minimize,
        )

    @property
    def gain(self) -> Difference:
        """The same, with the sign that makes it positive where the first policy is better."""
        if not self.minimize:
            return self
        low, high = self.interval
        return replace(
            self,
            value=0.0 - self.value,
            interval=(0.0 - high, 0.0 - low),
            estimate=scaled(self.estimate, -1.0),
            minimize=False,
        )

    @property
    def sign(self) -> int:
        """1 if the logs show the first policy to be better, -1 if worse, 0 if they cannot tell."""
        return self.exceeds(0) - (self.trusted and self.gain.interval[1] < -self.rounding)

    def exceeds(self, margin: float) -> bool:
        """Whether the logs show that the first policy is better by more than `margin`."""
        return self.trusted and self.gain.interval[0] > margin + self.rounding

    def figures(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("value", "stderr", "interval", "trusted")}

    def episodes_for(self, width: float) -> Sizing:
        """How many episodes would narrow the interval to `width`."""
        check_sizable(self.method)
        return episodes_for(self.estimate, self.interval, self.level, self.n_episodes, width)


def headline(report: Report) -> Estimate:
    return report[report.estimator].estimate


def subtract(first: Estimate, second: Estimate) -> Estimate:
    """first - second, episode by episode. Either may be wrong in any way that it allows for."""
    if first is second:
        return Estimate(0.0, np.zeros(len(first.influence)))
    firsts, seconds = _readings(first), _readings(second)
    alike = _alike(first, second)
    # Policies that the logs cannot tell apart are both right under the same reading.
    pairs = zip(firsts, seconds, strict=False) if alike else product(firsts, seconds)
    return _minus(first, second, tuple(_minus(*pair) for pair in pairs)[1:])


def scaled(estimate: Estimate, factor: float) -> Estimate:
    """The estimate of `factor` times the value, as far as its interval goes."""
    return replace(
        estimate,
        value=factor * estimate.value,
        influence=factor * estimate.influence,
        bias=factor * estimate.bias,
        allowance=abs(factor) * estimate.allowance,
        model_error=abs(factor) * estimate.model_error,
        leverage=None if estimate.leverage is None else factor * estimate.leverage,
        rivals=tuple(scaled(rival, factor) for rival in estimate.rivals),
    )


def _alike(first: Estimate, second: Estimate) -> bool:
    """Whether the logs cannot tell them apart. Without events, only their weights can."""
    return first.value == second.value and all(
        np.array_equal(getattr(first, name), getattr(second, name))
        for name in ("influence", "leverage")
    )


def _readings(estimate: Estimate) -> list[Estimate]:
    return [estimate, *(each for rival in estimate.rivals for each in _readings(rival))]


def _minus(first: Estimate, second: Estimate, rivals: tuple[Estimate, ...] = ()) -> Estimate:
    with np.errstate(invalid="ignore", over="ignore"):  # an estimate may have overflowed
        mine, its = (np.zeros(1) if it.leverage is None else it.leverage for it in (first, second))
        below, above = np.maximum(first.event_sizes, second.event_sizes)
        alike = _alike(first, second)
        return Estimate(
            value=first.value - second.value,
            influence=first.influence - second.influence,
            bias=first.bias - second.bias,
            allowance=first.allowance + second.allowance,
            unsupported=max(first.unsupported, second.unsupported),
            inflation=max(first.inflation, second.inflation),
            model_error=0.0 if alike else math.hypot(first.model_error, second.model_error),
            leverage=mine - its,
            event_sizes=(0.0, 0.0) if alike else (below, above),
            rivals=rivals,
        )


def simultaneous_level(estimates: Sequence[Estimate], level: float, seed: int) -> float:
    """The level for each pair's interval at which all hold together with probability `level`.

    It is 2 Phi(c) - 1, where c is that quantile of max_ij |Z_i - Z_j| / sd(Z_i - Z_j), and Z is
    Gaussian with the covariance of the influence values. Unbounded intervals hold anyway.
    """
    if len(columns := _bounded(estimates)) < 3:
        return level
    root, draws = _gaussian(columns, seed)
    largest, pairs = np.zeros(DRAWS), 0
    for i in range(1, len(columns)):
        spreads = np.linalg.norm(root[:, :i] - root[:, [i]], axis=0)
        apart = np.flatnonzero(spreads > ROUNDING * np.linalg.norm(root[:, i]))
        scores = np.abs(draws[:, apart] - draws[:, [i]]) / spreads[apart]
        largest, pairs = np.maximum(largest, scores.max(axis=1, initial=0)), pairs + len(apart)
    return _level(largest, pairs, level)


def band_level(estimates: Sequence[Estimate], level: float, seed: int) -> float:
    """The same for the estimates' own intervals, from max_i |Z_i| / sd(Z_i)."""
    if len(columns := [it for it in _bounded(estimates) if it.any()]) < 2:
        return level
    root, draws = _gaussian(columns, seed)
    return _level(np.abs(draws / np.linalg.norm(root, axis=0)).max(axis=1), len(columns), level)


def _bounded(estimates: Sequence[Estimate]) -> list[Array]:
    return [
        it.influence - it.influence.mean()
        for it in estimates
        if math.isfinite(it.value + it.allowance + inference.standard_error(it))
    ]


def _gaussian(columns: Sequence[Array], seed: int) -> tuple[Array, Array]:
    """A root of the covariance, in which near twins keep the digits of their gap, and draws."""
    root = np.asarray(np.linalg.qr(np.column_stack(columns), mode="r"))
    return root, np.random.default_rng(seed).standard_normal((DRAWS, len(root))) @ root


def _level(largest: Array, intervals: int, level: float) -> float:
    bonferroni = 1 - (1 - level) / max(intervals, 1)
    return float(np.clip(2 * ndtr(np.quantile(largest, level)) - 1, level, bonferroni))
