"""The distribution of a return, and the figures that are read from it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtri

from opereg.analyses.base import Figure
from opereg.base.arrays import Array
from opereg.base.checks import check_number
from opereg.base.errors import InputError
from opereg.contracts.estimate import Finding, Verdict

TIE = 1e-9
MOST_MISSING = 0.5
"""Past this share, the episodes that the logs show do not represent the target's."""


@dataclass(frozen=True)
class RiskOptions:
    """The figures that a report lists. `Risk` gives any others.

    Attributes:
        quantiles: the shares p of `Risk.quantile`.
        cvar: the share alpha of `Risk.cvar`.
        thresholds: the returns x of `Risk.chance_of_worse`.
    """

    quantiles: tuple[float, ...] = (0.1, 0.5, 0.9)
    cvar: float = 0.1
    thresholds: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        for name in "quantiles", "thresholds":
            object.__setattr__(self, name, tuple(np.ravel(getattr(self, name)).tolist()))
        for share in *self.quantiles, self.cvar:
            _check_tail(share)
        for threshold in self.thresholds:
            check_number("threshold", threshold)


@dataclass(frozen=True, eq=False, kw_only=True)
class Risk:
    """The distribution of the target's discounted return G.

    Attributes:
        grid, cdf: (K,) rising returns x, and P(G <= x) among the episodes that the logs show.
        sizes: (K,) each estimate's effective sample size.
        size: the effective sample size of the whole, which caps those.
        critical: the standard errors that `band` spans, so that it holds at all x at once.
        missing: the share of the target's episodes whose return the logs do not show.
        blur: how far rounding to the grid may have moved a return.
        possible: the least and greatest return that the logged rewards allow.
        event_sizes: how far below and above the grid a rare event may take a return.
        method: "recursion" over recurring states, or "weighting" of whole episodes.
        minimize: whether the worst returns are the highest.
    """

    grid: Array = field(repr=False)
    cdf: Array = field(repr=False)
    sizes: Array = field(repr=False)
    size: float
    critical: float
    missing: float
    blur: float
    possible: tuple[float, float]
    event_sizes: tuple[float, float] = (0.0, 0.0)
    level: float
    method: str
    verdict: Verdict
    reasons: tuple[str, ...]
    findings: tuple[Finding, ...]
    options: RiskOptions
    minimize: bool = False

    @property
    def known(self) -> bool:
        """Whether the figures have values. If not, they are NaN, and only their intervals hold."""
        return self.missing <= MOST_MISSING

    @property
    def band(self) -> tuple[Array, Array]:
        """(K,) the least and the greatest P(G <= x) on the grid, simultaneously."""
        return self._limits_at(self.grid, self.critical, TIE)

    def chance_below(self, x: float) -> Figure:
        """P(G < x)."""
        return self._chance_up_to(x, -TIE)

    def chance_above(self, x: float) -> Figure:
        """P(G > x)."""
        value, (low, high) = self._chance_up_to(x, TIE)
        return Figure(1 - value, (1 - high, 1 - low))

    def chance_of_worse(self, x: float) -> Figure:
        """`chance_below`, or if lower is better, `chance_above`."""
        return self.chance_above(x) if self.minimize else self.chance_below(x)

    def _chance_up_to(self, x: float, tie: float) -> Figure:
        check_number("x", x)
        low, high = self._limits_at(np.array(x), self._z, tie)
        value = np.append(0.0, self.cdf)[self.grid.searchsorted(x + tie * self._scale)]
        return Figure(float(value) if self.known else math.nan, (float(low), float(high)))

    def quantile(self, p: float) -> Figure:
        """The least x with P(G <= x) >= p."""
        _check_tail(p)
        returns = np.concatenate([self.possible[:1], self.grid, self.possible[1:]])
        low, high = self._limits(self._z)
        curves = np.append(0.0, self.cdf), high, low
        return self._figure(*(returns[curve.searchsorted(p - TIE)] for curve in curves))

    def cvar(self, alpha: float) -> Figure:
        """The mean return of the worst share `alpha` of the episodes."""
        _check_tail(alpha)
        # Missing weight may earn anything. Sampling error moves weight by one rare event at most.
        (least, most), (below, above) = self.possible, self.event_sizes
        returns = np.r_[least, self.grid[0] - below, self.grid, self.grid[-1] + above, most]
        returns = returns.clip(least, most)

        def tail_mean(curve: Array) -> float:
            first, last = (1 - alpha, 1.0) if self.minimize else (0.0, alpha)
            shares = np.diff(curve.clip(first, last), prepend=first, append=last)
            return shares[shares != 0] @ returns[shares != 0] / alpha

        low, high = self._limits(self._z)
        curves = (
            np.r_[0.0, 0.0, self.cdf[:-1], 1.0, 1.0],
            np.r_[self.missing, high, 1.0],
            np.r_[0.0, low, 1 - self.missing],
        )
        return self._figure(*map(tail_mean, curves))

    def figures(self) -> dict[str, Figure]:
        """Those that `options` ask for, by title."""
        asked, side = self.options, "above" if self.minimize else "below"
        return {
            **{f"{p * 100:g}% quantile": self.quantile(p) for p in asked.quantiles},
            f"mean of the worst {asked.cvar * 100:g}% (CVaR)": self.cvar(asked.cvar),
            **{f"chance {side} {x:g}": self.chance_of_worse(x) for x in asked.thresholds},
        }

    def to_dict(self) -> dict[str, Any]:
        asked, (lower, upper) = self.options, self.band
        curves = {"grid": self.grid, "cdf": self.cdf, "lower": lower, "upper": upper}
        plain = "method", "verdict", "reasons", "findings", "missing", "size", "blur"
        return {
            **{name: getattr(self, name) for name in plain},
            "quantiles": [{"p": p, **self.quantile(p)._asdict()} for p in asked.quantiles],
            "cvar": {"alpha": asked.cvar, **self.cvar(asked.cvar)._asdict()},
            "chances_below": [{"x": x, **self.chance_below(x)._asdict()} for x in asked.thresholds],
            "chances_above": [{"x": x, **self.chance_above(x)._asdict()} for x in asked.thresholds],
            **{name: curve.tolist() for name, curve in curves.items()},
        }

    def lines(self) -> list[str]:
        figures = [f"{title}: {figure}" for title, figure in self.figures().items()]
        return [*figures, f"By {self.method}, {self.verdict}. {' '.join(self.reasons)}"]

    @property
    def _z(self) -> float:
        return float(ndtri((1 + self.level) / 2))

    @property
    def _scale(self) -> float:
        return float(np.abs(self.grid).max()) or 1.0

    def _limits(self, z: float) -> tuple[Array, Array]:
        """(K + 1,) continuity-corrected Wilson limits below and on the grid, plus `missing`."""
        sizes, sides = np.append(self.size, self.sizes), np.array([[-1], [1]])
        p, spread = (np.append(0.0, self.cdf) + sides / (2 * sizes)).clip(0, 1), z**2 / sizes
        margin = sides * np.sqrt(spread * p * (1 - p) + spread**2 / 4)
        low, high = ((1 - self.missing) * (p + spread / 2 + margin) / (1 + spread)).clip(0)
        low = np.minimum.accumulate(low[::-1])[::-1]
        return low, np.maximum.accumulate(high + self.missing).clip(max=1)

    def _limits_at(self, x: Array, z: float, tie: float) -> tuple[Array, Array]:
        (low, high), x = self._limits(z), x + tie * self._scale
        below, above = (self.grid.searchsorted(x + side * self.blur) for side in (-1, 1))
        return low[below], high[above]

    def _figure(self, value: float, low: float, high: float) -> Figure:
        ends = (np.clip([value, low - self.blur, high + self.blur], *self.possible) + 0.0).tolist()
        return Figure(ends[0] if self.known else math.nan, (min(ends), max(ends)))


def _check_tail(share: Any) -> None:
    if not (isinstance(share, Real) and 0 < float(share) <= 1):
        raise InputError(
            f"a share of the episodes is {share!r}. Give a number above 0 and at most 1, like 0.1."
        )
