"""Is the observation Markov? If so, earlier actions say nothing about a Bellman residual."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opereg import Estimate, Need, Nuisances, Sample
from opereg.plugin import Array, Tags, divide
from opereg.score import mean_score, residuals
from opereg_plugins.estimators.auto.history import z_statistic

LAGS = (0, 2, 8, 32)
CARRY_OVER_STEPS = 8
"""How far back `carry_over` looks. Each further step adds noise."""
NULL_VARIANCE = "an episode's variance without carry-over"


@dataclass(frozen=True)
class Memory:
    """The first-order error of ignoring actions more than `lag` steps back, up to the next of LAGS.

    Expanding nu_t about 1 gives it as sum_t g^t eta_t e_t sum_k (eta_k - 1). `pooled` says that
    there is a pooled fit, which knows the rows whose pairs training never saw.

    At lag 0, and with discrete actions, its one rival is the `carry_over`.
    """

    lag: int
    pooled: bool

    tags = Tags(markov=True, propensities=True, streams=True)

    def needs(self, sample: Sample) -> Sequence[str | Need]:
        return ["q", "behavior", *["pooled_q"] * self.pooled]

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        errors, eta, earlier = nuisances.remember(Memory, lambda: self._shared(sample, nuisances))
        between = earlier[sample.rows_back(self.lag)]
        if self.lag != LAGS[-1]:
            next_lag = LAGS[LAGS.index(self.lag) + 1]
            between -= earlier[sample.rows_back(next_lag)]
        rivals = (carry_over(sample, eta, errors),) if sample.discrete and not self.lag else ()
        return replace(mean_score(sample, eta * errors * between), rivals=rivals)

    def _shared(self, sample: Sample, nuisances: Nuisances) -> tuple[Array, Array, Array]:
        eta, errors = np.exp(nuisances.log_action_ratio), residuals(sample, nuisances.q)
        # Rounding error in exact residuals can follow any pattern.
        counted = np.abs(errors) > sample.census.rounding
        if self.pooled:  # at a novel pair a residual shows a gap in the logs, not a memory
            counted &= ~nuisances["pooled_q"].novel
        errors = sample.discounts * errors * counted / sample.censoring_survival
        return errors, eta, sample.previous(sample.cumulative(eta - 1), first=0.0)


def carry_over(sample: Sample, eta: Array, errors: Array) -> Estimate:
    """The same error, if an action's lasting effect is alike in all states.

    It is sum_t e_t (w_t - 1), where w_t is the product of E[eta | a_k] over the steps k before t,
    scaled to a mean of 1. Ratios that depend on the action alone vary far less than eta does.
    """
    counts = np.bincount(sample.actions, sample.row_weights)
    ratios = divide(np.bincount(sample.actions, sample.weighted_rows(eta)), counts)
    logs = sample.previous(sample.cumulative(np.log(ratios.clip(1e-9))[sample.actions]), first=0.0)
    products = np.exp(logs - logs[sample.rows_back(CARRY_OVER_STEPS)])
    rows = sample.step_sum(np.ones(sample.n_steps))
    excess = divide(products, divide(sample.step_sum(products), rows)[sample.steps]) - 1
    excess *= np.abs(excess) > 1e-9
    squares = sample.step_sum(sample.weighted_rows(excess**2))
    variance = squares @ divide(sample.step_sum(errors**2), rows) / sample.n_episodes
    return replace(mean_score(sample, excess * errors), diagnostics=((NULL_VARIANCE, variance),))


def null_stderr(effect: Estimate) -> float:
    """A carry-over's, for Rao's score test. By their own spread, k events give z <= sqrt(k)."""
    return math.sqrt(dict(effect.diagnostics)[NULL_VARIANCE] / len(effect.influence))


def z_score(memory: Estimate) -> float:
    """About standard normal where there is no memory."""
    return z_statistic(memory.influence + memory.value)
