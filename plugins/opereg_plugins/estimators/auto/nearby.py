"""A check on q, for one step without a density ratio: its residuals near the target's actions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opereg import Estimate, Nuisances, Sample
from opereg.plugin import Array, Tags, divide
from opereg.score import normalised_score, step_means


@dataclass(frozen=True)
class Nearby:
    """wdr with the target's density replaced by a Gaussian kernel around its draws.

    The kernel holds some sqrt(n) rows, so that its own bias is small beside its noise.
    Without logged propensities, the states where the two policies agree weigh more.
    """

    tags = Tags(streams=True, sample_weights=True)

    def needs(self, sample: Sample) -> Sequence[str]:
        return ("q",)

    def partial(self, sample: Sample, nuisances: Nuisances) -> Any:
        return step_means(sample, self._log_weights(sample), nuisances.q)

    def finish(self, sample: Sample, nuisances: Nuisances, total: Any) -> Estimate:
        estimate = normalised_score(sample, self._log_weights(sample), nuisances.q, total)
        return Estimate(estimate.value, estimate.influence)

    def _log_weights(self, sample: Sample) -> Array:
        census = sample.census
        gaps = sample.target.menu(slice(sample.n_steps)) - sample.actions[:, None]
        spread = np.ptp(np.asarray(census.action_range), axis=0) / 6
        bandwidth = spread * census.n_steps ** (-0.5 / len(spread))
        log_kernel = np.logaddexp.reduce(-(divide(gaps, bandwidth) ** 2).sum(axis=2) / 2, axis=1)
        logged = 0.0 if sample.log_propensities is None else sample.log_propensities
        return log_kernel - logged
