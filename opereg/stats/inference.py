"""From influence values to a standard error and an interval."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri, stdtrit

from opereg.base.arrays import Array, divide
from opereg.contracts.estimate import Estimate

MODEL_FREEDOM = 4
"""The degrees of freedom of a model's error, which only a few rival models can show."""
PIECE = 2**14
"""How many influence values are worked on at once, which spares copies of them all."""


def standard_error(estimate: Estimate) -> float:
    """sd(influence) / sqrt(n), or one rare event's effect; and any bias and model error."""
    if not math.isfinite(estimate.value):
        return math.nan
    n = len(estimate.influence)
    spread = estimate.inflation * divide(_norm(estimate.influence), np.sqrt(n * (n - 1.0)), np.nan)
    return math.hypot(max(spread, _one_event(estimate).max()), estimate.bias, estimate.model_error)


def interval(
    estimate: Estimate,
    level: float,
    possible: tuple[float, float] = (-math.inf, math.inf),
    reach: tuple[float, float] | None = None,
) -> tuple[float, float]:
    """The interval, widened for what the estimate leaves open, and kept `possible`.

    `reach` is the sampling error below and above the value, if not the normal one.
    """
    if not math.isfinite(estimate.value):
        return math.nan, math.nan
    if math.inf in (estimate.allowance, *estimate.event_sizes):
        return -math.inf, math.inf
    reach = reach or _normal_reach(estimate, level)
    model = stdtrit(MODEL_FREEDOM, (1 + level) / 2) * estimate.model_error
    below, above = np.hypot(np.fmax(reach, unseen_reach(estimate, level)), model)
    gap = abs(estimate.bias) + estimate.allowance
    low, high = estimate.value - below - gap, estimate.value + above + gap
    for rival in estimate.rivals:
        ends = interval(rival, level)
        low, high = min(low, ends[0]), max(high, ends[1])
    return (
        float(min(max(low, possible[0]), estimate.value)),
        float(max(min(high, possible[1]), estimate.value)),
    )


def unseen_reach(estimate: Estimate, level: float) -> Array:
    """(2,) how far below and above the value it reaches even if no event has happened yet.

    This is Wilson's score interval at a count of 0: z^2 events, each weighted as the target's rows
    are. It shrinks as 1 / n, so the normal interval overtakes it once a few events are in.
    """
    return ndtri((1 + level) / 2) ** 2 * _one_event(estimate)


def _one_event(estimate: Estimate) -> Array:
    """(2,) how far one more rare event would move the value down, and up."""
    if estimate.leverage is None or math.inf in estimate.event_sizes:
        return np.zeros(2)
    # In a difference, rows on which the second policy weighs more move it the other way.
    leverage = estimate.leverage
    signed = leverage.min() < 0
    parts = (leverage.clip(0), -leverage.clip(max=0)) if signed else (leverage, leverage[:0])
    more, less = (divide(it @ it, it.sum()) for it in parts)
    sizes = np.array(estimate.event_sizes)
    return np.maximum(more * sizes, less * sizes[::-1])


def _normal_reach(estimate: Estimate, level: float) -> tuple[float, float]:
    """The normal quantile, widened where weights make that too hopeful.

    When few episodes carry the variance, it is itself uncertain: Satterthwaite's degrees of
    freedom turn the quantile into Student's. When they all pull one way, a sample that lacks them
    errs the other way, so the first Cornish-Fisher term lengthens that side.
    """
    n, norm = len(estimate.influence), _norm(estimate.influence)
    if not norm > 0:
        return 0.0, 0.0
    tail, third, fourth = (1 + level) / 2, 0.0, 0.0
    for unit in _centred(estimate.influence):
        unit *= 1 / norm
        squares = unit**2  # higher powers take numpy far longer
        third, fourth = third + squares @ unit, fourth + squares @ squares
    quantile = stdtrit(min(n - 1, np.divide(2, fourth)), tail)
    skew = third * (2 * ndtri(tail) ** 2 + 1) / 6
    stderr = estimate.inflation * norm / math.sqrt(n * (n - 1))
    return stderr * (quantile + max(-skew, 0)), stderr * (quantile + max(skew, 0))


def _centred(influence: Array) -> Iterator[Array]:
    mean = influence.mean()
    return (influence[start : start + PIECE] - mean for start in range(0, len(influence), PIECE))


def _norm(influence: Array) -> float:
    """The root of the sum of squares about the mean."""
    return math.sqrt(sum(it @ it for it in _centred(influence)))
