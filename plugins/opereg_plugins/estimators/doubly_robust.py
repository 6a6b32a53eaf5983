"""Double Reinforcement Learning (Kallus and Uehara, JMLR 21, 2020) for finite horizons.

Each score is the efficient influence function of its model, plus the value. dr is the
cross-fitted form of Jiang and Li's (2016) estimator, which is longitudinal AIPW.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from opereg import Estimate, Nuisances, Sample, Weights
from opereg.plugin import Tags, why_no_ratio
from opereg_plugins.estimators.stepwise import Cumulative, SelfNormalised, Stepwise


@dataclass(frozen=True)
class DoubleRL(Stepwise):
    """mean of v_0(s_0) + sum_t g^t mu_t (r_t + g v_{t+1} - q_t), with mu_t = E[nu_t | s_t, a_t].

    Needs a Markov process, and a right mu or a right q. With both, it attains the MDP bound.
    Where mu is itself an approximation, its correction to v_0 may be as wrong as it is large, so
    the interval also covers the uncorrected value. Without a density ratio, balancing weights
    stand for mu.
    """

    roles = ("q", "ratio", "behavior")

    @property
    def tags(self) -> Tags:
        return replace(super().tags, markov=True)

    def needs(self, sample: Sample) -> Sequence[str]:
        roles = super().needs(sample)
        return roles[:-1] if why_no_ratio(sample) else roles

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        return self.by_weights(sample, self.weights(sample, nuisances), nuisances.q)

    def weights(self, sample: Sample, nuisances: Nuisances) -> Weights:
        return nuisances.marginal_ratio


@dataclass(frozen=True)
class DoublyRobust(Cumulative):
    """mean of v_0(s_0) + sum_t g^t nu_t (r_t + g v_{t+1} - q_t), with nu_t = eta_0 ... eta_t.

    Needs right propensities or a right q, which may read the history. With both, it attains the
    NMDP bound.
    """

    roles = ("q", "behavior")


@dataclass(frozen=True)
class WeightedDoublyRobust(SelfNormalised, DoublyRobust):
    """dr with nu_t divided by its mean at each step. Needs right propensities or a right q."""
