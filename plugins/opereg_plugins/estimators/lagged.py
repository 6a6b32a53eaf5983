"""The estimators between drl and dr."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opereg import InputError, Nuisances, Sample, Weights
from opereg.plugin import Array, Tags
from opereg_plugins.estimators.doubly_robust import DoubleRL


@dataclass(frozen=True)
class LaggedDRL(DoubleRL):
    """The score with W_t = mu_{t-k} eta_{t-k+1} ... eta_t: drl at k = 0, and dr at k >= H.

    Needs an action's effect to show in the observation within k steps, and a right mu or q.
    """

    k: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k < 0:
            raise InputError(f"k is {self.k}. Give a number of steps, or 0.")

    @property
    def tags(self) -> Tags:
        return replace(super().tags, lag=self.k)

    def needs(self, sample: Sample) -> Sequence[str]:
        super().needs(sample)
        return self.roles

    def weights(self, sample: Sample, nuisances: Nuisances) -> Weights:
        ratio, log_eta = nuisances.marginal_ratio, nuisances.log_action_ratio
        back = sample.rows_back(self.k)
        no_lag = back == np.arange(sample.n_steps)
        after = back + ~no_lag
        logs, zeros = nuisances.remember(_earlier_ratios, lambda: _earlier_ratios(sample, log_eta))
        between = ratio.action[back] * np.exp(logs - logs[after]) * (zeros - zeros[after] < 0.5)
        return replace(
            ratio,
            action=np.where(no_lag, between, between * np.exp(log_eta)),
            state=np.where(no_lag, ratio.state, between),
        )


def _earlier_ratios(sample: Sample, log_eta: Array) -> list[Array]:
    """(N,) the sum of the earlier log ratios that are finite, and the count of those that are not.

    Ratios of 0 are counted apart, since their logarithms cannot be subtracted again.
    """
    zero = np.isneginf(log_eta)
    parts = np.where(zero, 0.0, log_eta), zero.astype(float)
    return [sample.previous(sample.cumulative(part), first=0.0) for part in parts]
