"""MAGIC (Thomas and Brunskill, ICML 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import nnls

from opereg import Claims, Estimate, InputError, Nuisances, Sample
from opereg.plugin import Array, Tags, interval
from opereg.score import plug_in
from opereg_plugins.estimators.doubly_robust import WeightedDoublyRobust

BIAS_LEVEL = 0.9
"""A j-step return's bias is estimated by its distance from wdr's interval at this level."""


@dataclass(frozen=True)
class Magic(WeightedDoublyRobust):
    """The blend x . g of j-step returns that minimises x^T (covariance + bias bias^T) x.

    g_j = v_0(s_0) + sum_{t < j} g^t W_t e_t with wdr's weights: dm at j = 0, and wdr at j = H.
    `returns` is the most lengths j to blend. Its error is measured against wdr.
    """

    returns: int = 10

    claims = Claims(robust_to=("ratio",))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.returns < 1:
            raise InputError(f"returns is {self.returns}. Give a number of returns, from 1.")

    @property
    def tags(self) -> Tags:
        return replace(super().tags, streams=False)

    def needs(self, sample: Sample) -> Sequence[str]:
        sample.target.require_menu()
        return super().needs(sample)

    def finish(self, sample: Sample, nuisances: Nuisances, total: Any) -> Estimate:
        log_nu = nuisances.log_cumulative_ratio
        # Weights spread exponentially, so the early steps are where lengths differ most.
        lengths = np.unique(np.geomspace(sample.length + 1, 1, self.returns).round() - 1)
        returns = [
            self.normalised(sample, np.where(sample.steps < j, log_nu, -np.inf), nuisances)
            for j in lengths
        ]
        wdr, values = returns[-1], np.array([each.value for each in returns])
        bias = np.abs(values - values.clip(*interval(wdr, BIAS_LEVEL)))
        spread = np.column_stack([each.influence - each.influence.mean() for each in returns])
        blend = _least_on_simplex(np.vstack([spread / sample.n_episodes, bias]))
        figures = (*wdr.diagnostics, ("mean length of the returns", float(blend @ lengths)))
        return replace(plug_in(float(blend @ values), wdr), diagnostics=figures)


def _least_on_simplex(errors: Array) -> Array:
    """The x >= 0 that sums to 1 and minimises |errors x|.

    A soft constraint on the sum changes only the solution's scale.
    """
    stacked = np.vstack([errors / (np.linalg.norm(errors) or 1.0), np.ones(errors.shape[1])])
    x = nnls(stacked, np.append(np.zeros(len(errors)), 1.0))[0]
    return x / x.sum()
