"""Whether the longest logged episode can stand for a horizon that nobody gave."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from opereg.base.arrays import Additive, Array, divide
from opereg.base.errors import InputError
from opereg.contracts.components import Nuisances
from opereg.data.census import Census
from opereg.data.sample import Sample

ALL_BUT_SURELY = 0.01
"""The discounted probability of outlasting every logged episode that counts as none."""


@dataclass(frozen=True, eq=False)
class Endings(Additive):
    """(T,) sums over each step's rows of a weight W and of W^2; then over its terminal rows."""

    total: Array
    squares: Array
    ended: Array
    ended_squares: Array

    @classmethod
    def of(cls, sample: Sample, log_weights: Array) -> Endings:
        weights = np.exp(log_weights.clip(max=200)) / sample.censoring_survival
        weights *= sample.outcome_factors
        squares, ended = sample.weighted_rows(weights**2), sample.terminal
        return cls(*map(sample.step_sum, (weights, squares, weights * ended, squares * ended)))


def weigh_endings(sample: Sample, nuisances: Nuisances) -> tuple[Endings, Endings, Array]:
    """By the cumulative ratio, and by the last action's, which lasts where the other dies out.

    The third holds the least and greatest probability of outlasting the logs in a pooled model.
    """
    ratios = nuisances.log_cumulative_ratio, nuisances.log_action_ratio
    running = np.array([0.0, 1.0])
    if "pooled_q" in nuisances:
        pooled = nuisances["pooled_q"]
        running = pooled.running + np.array([0.0, pooled.unseen + bool(pooled.drift)])
    return Endings.of(sample, ratios[0]), Endings.of(sample, ratios[1]), running


def confirm_horizon(census: Census, blocks: Sequence[tuple[Endings, Endings, Array]]) -> None:
    """Ask for a horizon unless the target has all but surely ended by the longest episode's end.

    One log in n + 1 outlasts that. Proportional hazards turn this into the target's probability.
    """
    endings, by_action, running = (reduce(add, it) for it in zip(*blocks, strict=True))
    discount = census.gamma**census.length
    hazards, action_hazards = (discount * _by_hazards(census, it) for it in (endings, by_action))
    modelled = running / len(blocks)
    # Hazards and models extrapolate, so an upper bound counts only as far as the lower ones allow.
    extrapolated = max(min(hazards[1], modelled[1]), hazards[0], action_hazards[0], modelled[0])
    outlasting = min(discount * _by_weight(census, endings), extrapolated)
    if outlasting > max(ALL_BUT_SURELY, 3 / census.n_episodes):
        raise InputError(
            f"the logs have no time limit, and the target may well outlast their longest episode "
            f"({census.length} steps), so its value depends on when you stop counting. "
            "Give a horizon (--horizon)."
        )


def _by_weight(census: Census, endings: Endings) -> float:
    """From the weight that has ended by the step that nine in ten logged episodes do not outlast.

    Weight that is missing, or uncertain, may belong to episodes that go on.
    """
    n = census.n_episodes
    late = min(int(np.count_nonzero(census.rows > 0.1 * n)), census.length - 1)
    ended, squares = (it[: late + 1].sum() / n for it in (endings.ended, endings.ended_squares))
    surely_ended = ended - 2 * np.sqrt(max(squares - ended**2, 0) / n)
    total = ended + (endings.total[late] - endings.ended[late]) / n
    running = 1 - max(surely_ended, 0.0) / max(total, 1.0)
    return max(running, 0.0) ** (np.log(n + 1) / -np.log(census.rows[late] / n))


def _by_hazards(census: Census, endings: Endings) -> Array:
    """From the ratio of the target's endings to those that the logs' hazards would give it.

    As in a log-rank test, each step counts by its effective number at risk, so the noise of late
    weights does no harm. Gives the greatest lower bound from the ratio over the steps from some
    step on, and an upper bound from the ratio over all steps.
    """
    at_risk = divide(endings.total**2, endings.squares)
    logged, own = 1 - census.running / census.observed, divide(endings.ended, endings.total)
    # Weights that are all equal leave no doubt that the two hazards are.
    noise = np.maximum(logged, own) * at_risk * (1 - at_risk / census.rows).clip(0)
    observed, expected, variance = (
        np.cumsum(it[::-1])[::-1] for it in (at_risk * own, at_risk * logged, noise)
    )
    least = float(divide(observed[0] - 2 * np.sqrt(variance[0]), expected[0]))
    most = divide(observed + np.sqrt(variance) + 1, expected, np.inf)
    survival, logged_survival = (np.cumprod(np.append(1, 1 - it[:-1])) for it in (own, logged))
    onward = np.minimum(1 / ((census.n_episodes + 1) * logged_survival), 0.5)
    return np.array([np.max(survival * onward**most), onward[0] ** max(least, 0.0)])
