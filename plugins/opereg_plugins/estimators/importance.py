"""Importance sampling: the score with q = 0 and a product of action ratios as weights."""

from dataclasses import dataclass

from opereg import Nuisances, Sample
from opereg.plugin import Array
from opereg_plugins.estimators.stepwise import Cumulative, SelfNormalised


@dataclass(frozen=True)
class PerDecisionIS(Cumulative):
    """mean of sum_t g^t nu_t r_t, where nu_t = eta_0 ... eta_t. Needs right propensities."""

    roles = ("behavior",)


@dataclass(frozen=True)
class WeightedPerDecisionIS(SelfNormalised, PerDecisionIS):
    """sum_t g^t mean(nu_t r_t) / mean(nu_t). Needs right propensities.

    An episode that has terminated keeps its last weight in the mean of nu_t.
    """


@dataclass(frozen=True)
class TrajectoryIS(Cumulative):
    """mean of nu_T sum_t g^t r_t, with T the episode's last step. Needs right propensities."""

    roles = ("behavior",)

    def log_weights(self, sample: Sample, nuisances: Nuisances) -> Array:
        return nuisances.log_cumulative_ratio[sample.last][sample.episodes]


@dataclass(frozen=True)
class WeightedIS(SelfNormalised, TrajectoryIS):
    """mean(nu_T sum_t g^t r_t) / mean(nu_T). Needs right propensities."""
