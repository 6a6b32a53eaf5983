"""The target's value in a fitted model of the rewards and transitions."""

from collections.abc import Sequence
from dataclasses import dataclass

from opereg import Estimate, Nuisances, Sample
from opereg.score import plug_in
from opereg_plugins.estimators.doubly_robust import DoubleRL
from opereg_plugins.estimators.pooled import PooledDRL


@dataclass(frozen=True)
class ModelBased:
    """sum_t m_0^T (g T)^t R, in one model for all steps: r = f . R, and F(s') = f T.

    With a table, R and T are the mean rewards and the frequencies of transitions. With features f,
    T predicts the next ones under the target, so no rollout is drawn. Solving either model gives
    the pooled q (Parr et al. 2008). Needs fixed Markov dynamics that the model can hold.

    Its error is measured against drl-pooled for a table. With features the two would share their
    approximation error, so it is measured against drl, wherever the episodes reach the horizon.
    """

    tags = PooledDRL.tags

    def needs(self, sample: Sample) -> Sequence[str]:
        stepwise = DoubleRL().needs(sample) if sample.census.reaches_horizon else ()
        return *PooledDRL().needs(sample), *stepwise

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        solved = nuisances["pooled_q"]
        stepwise = solved.approximate and sample.census.reaches_horizon
        partner = DoubleRL() if stepwise else PooledDRL()
        return plug_in(sample.initial_mean(solved.v), partner.estimate(sample, nuisances))
