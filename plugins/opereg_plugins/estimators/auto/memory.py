"""Is the observation Markov? If so, earlier actions say nothing about a Bellman residual."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opereg import Estimate, Need, Nuisances, Sample
from opereg.plugin import Array, Tags
from opereg.score import mean_score, residuals
from opereg_plugins.estimators.auto.history import z_statistic

LAGS = (0, 2, 8, 32)


@dataclass(frozen=True)
class Memory:
    """The first-order error of ignoring actions more than `lag` steps back, up to the next of LAGS.

    Expanding nu_t about 1 gives it as sum_t g^t eta_t e_t sum_k (eta_k - 1). `pooled` says that
    there is a pooled fit, which knows the rows whose pairs training never saw.
    """

    lag: int
    pooled: bool

    tags = Tags(markov=True, propensities=True, streams=True)

    def needs(self, sample: Sample) -> Sequence[str | Need]:
        return ["q", "behavior", *["pooled_q"] * self.pooled]

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        weighted, earlier = nuisances.remember(Memory, lambda: self._shared(sample, nuisances))
        between = earlier[sample.rows_back(self.lag)]
        if self.lag != LAGS[-1]:
            next_lag = LAGS[LAGS.index(self.lag) + 1]
            between -= earlier[sample.rows_back(next_lag)]
        return mean_score(sample, weighted * between)

    def _shared(self, sample: Sample, nuisances: Nuisances) -> tuple[Array, Array]:
        eta, errors = np.exp(nuisances.log_action_ratio), residuals(sample, nuisances.q)
        # Rounding error in exact residuals can follow any pattern.
        counted = np.abs(errors) > sample.census.rounding
        if self.pooled:  # at a novel pair a residual shows a gap in the logs, not a memory
            counted &= ~nuisances["pooled_q"].novel
        weighted = sample.discounts * eta * errors * counted / sample.censoring_survival
        return weighted, sample.previous(sample.cumulative(eta - 1), first=0.0)


def z_score(memory: Estimate) -> float:
    """About standard normal where there is no memory."""
    return z_statistic(memory.influence + memory.value)
