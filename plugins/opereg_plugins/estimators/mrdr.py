"""The more robust doubly robust estimator (Farajtabar, Chow and Ghavamzadeh, ICML 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from opereg import Claims, Need, Nuisances, Sample, Values
from opereg_plugins.estimators.doubly_robust import DoublyRobust
from opereg_plugins.learners.least_variance import LeastVariance


@dataclass(frozen=True)
class MoreRobust(DoublyRobust):
    """dr, with its q moved along the features of `family` to where dr's variance is least.

    Needs right propensities: this q is a control variate, and no longer aims to be the true one.
    """

    family: str = "linear"

    @property
    def claims(self) -> Claims:
        return Claims(exact=False) if self._regularisers else Claims(robust_to=("q",))

    def needs(self, sample: Sample) -> Sequence[Any]:
        return *super().needs(sample), self._q

    def values(self, nuisances: Nuisances) -> Values:
        return nuisances[self._q]

    @property
    def _q(self) -> Need:
        return Need("q", LeastVariance(self.family))
