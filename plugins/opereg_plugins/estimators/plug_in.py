"""Plug-in estimators, which rest on one fitted nuisance. The other only measures their error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from opereg import Claims, Estimate, Nuisances, Sample
from opereg.plugin import Tags
from opereg.score import plug_in
from opereg_plugins.estimators.doubly_robust import DoubleRL, WeightedDoublyRobust


@dataclass(frozen=True)
class DirectMethod:
    """mean of v_0(s_0), by default from fitted Q evaluation (FQE). Needs a right q.

    Its error is measured against drl, or with markov=false against wdr. That also allows a target
    or a q that reads the history.
    """

    markov: bool = True

    claims = Claims(robust_to=("ratio",))

    @property
    def tags(self) -> Tags:
        return self._corrected.tags

    def needs(self, sample: Sample) -> Sequence[str]:
        sample.target.require_menu()
        return self._corrected.needs(sample)

    def partial(self, sample: Sample, nuisances: Nuisances) -> Any:
        return None if self.markov else WeightedDoublyRobust().partial(sample, nuisances)

    def finish(self, sample: Sample, nuisances: Nuisances, total: Any) -> Estimate:
        if self.markov:
            corrected = DoubleRL().estimate(sample, nuisances)
        else:
            corrected = WeightedDoublyRobust().finish(sample, nuisances, total)
        return plug_in(sample.initial_mean(nuisances.q.v), corrected)

    @property
    def _corrected(self) -> DoubleRL | WeightedDoublyRobust:
        return DoubleRL() if self.markov else WeightedDoublyRobust()


@dataclass(frozen=True)
class MarginalizedIS(DoubleRL):
    """mean of sum_t g^t mu_t r_t. Needs a Markov process and a right mu.

    Its error is measured against drl.
    """

    @property
    def claims(self) -> Claims:
        return Claims(exact=False) if self._regularisers else Claims(robust_to=("q",))

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        weighted = self.by_weights(sample, nuisances.marginal_ratio)
        estimate = plug_in(weighted.value, super().estimate(sample, nuisances))
        return replace(estimate, support=weighted.support)
