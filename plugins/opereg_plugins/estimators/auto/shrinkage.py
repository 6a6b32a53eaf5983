"""The default for one step with known propensities, where q is only a control variate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opereg import Estimate, Nuisances, Sample, Values
from opereg.plugin import Additive, Array, divide
from opereg.score import normalised_score, step_means
from opereg_plugins.estimators.doubly_robust import WeightedDoublyRobust


@dataclass(frozen=True, eq=False)
class _Sums(Additive):
    """The `step_means` of wdr and of wis, and the (3, 3) Gram matrix of the columns 1, q and r."""

    with_q: Any
    without_q: Any
    gram: Array


@dataclass(frozen=True)
class ShrunkDR(WeightedDoublyRobust):
    """b wdr + (1 - b) wis, where b in [0, 1] is the slope of the rewards on their held-out q.

    A q that was fitted to noise, as on rare clicks, has slope 0 and so adds no variance.
    """

    def partial(self, sample: Sample, nuisances: Nuisances) -> _Sums:
        log_weights, q = self.log_weights(sample, nuisances), nuisances.q
        origin, weights = sample.census.mean_reward, sample.weighted_rows(sample.outcome_factors)
        columns = np.array([np.ones(sample.n_steps), q.q - origin, sample.logged_rewards - origin])
        means = step_means(sample, log_weights, q), step_means(sample, log_weights)
        return _Sums(*means, weights * columns @ columns.T)

    def finish(self, sample: Sample, nuisances: Nuisances, total: Any) -> Estimate:
        total, q = total or self.partial(sample, nuisances), nuisances.q
        moments = total.gram / total.gram[0, 0]
        covariance = moments - np.outer(moments[0], moments[0])
        slope = float(divide(covariance[1, 2], covariance[1, 1], 1.0).clip(0, 1))
        rest = (1 - slope) * sample.census.mean_reward
        shrunk = Values(slope * q.q + rest, slope * q.v + rest, novel=q.novel)
        residual = slope * total.with_q.value + (1 - slope) * total.without_q.value - rest
        means = replace(total.with_q, value=residual)
        estimate = normalised_score(sample, self.log_weights(sample, nuisances), shrunk, means)
        return replace(estimate, diagnostics=(("share of q kept", slope),))
