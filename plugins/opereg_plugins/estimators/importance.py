"""Importance sampling: the score with q = 0 and a product of action ratios as weights."""

from dataclasses import dataclass

from opereg import Estimate, Nuisances, Sample
from opereg_plugins.estimators.stepwise import Stepwise


@dataclass(frozen=True)
class PerDecisionIS(Stepwise):
    """mean of sum_t g^t nu_t r_t, where nu_t = eta_0 ... eta_t. Needs right propensities."""

    roles = ("behavior",)

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        return self.by_product(sample, nuisances.log_cumulative_ratio)


@dataclass(frozen=True)
class WeightedPerDecisionIS(PerDecisionIS):
    """sum_t g^t mean(nu_t r_t) / mean(nu_t). Needs right propensities.

    An episode that has terminated keeps its last weight in the mean of nu_t.
    """

    normalise = True


@dataclass(frozen=True)
class TrajectoryIS(Stepwise):
    """mean of nu_T sum_t g^t r_t, with T the episode's last step. Needs right propensities."""

    roles = ("behavior",)

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        whole_episode = nuisances.log_cumulative_ratio[sample.last]
        return self.by_product(sample, whole_episode[sample.episodes])


@dataclass(frozen=True)
class WeightedIS(TrajectoryIS):
    """mean(nu_T sum_t g^t r_t) / mean(nu_T). Needs right propensities."""

    normalise = True
