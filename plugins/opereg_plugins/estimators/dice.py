"""mwl with the weights of a named setting of the dice learner (Yang et al. 2020)."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from opereg import Estimate, Need, Nuisances, Sample
from opereg.plugin import Array, divide
from opereg.score import plug_in
from opereg_plugins.estimators.stationary import MinimaxWeights, StationaryDRL
from opereg_plugins.learners.dice import Dice


@dataclass(frozen=True)
class _NamedDice(MinimaxWeights):
    family: str = "auto"

    setting: ClassVar[Dice]

    @property
    def ratio(self) -> Need:
        return Need("stationary_ratio", replace(self.setting, family=self.family))


@dataclass(frozen=True)
class DualDice(_NamedDice):
    """E[w r] / (1 - g), with w regularised and free of constraints (Nachum et al. 2019).

    w is fitted on the features of `family`. Its error is measured against drl-stationary.
    """

    setting = Dice(primal=0, dual=1, reward=False, positive=False, normalise=False)


@dataclass(frozen=True)
class _SelfNormalised(_NamedDice):
    """E[w r] / E[w (1 - g + g terminal)], with both means over the transitions that are scored.

    The learner makes the denominator 1 - g only on its training folds. Dividing by the held-out one
    makes the value a weighted mean of rewards, and of the zeros after termination, over 1 - g.
    """

    def partial(self, sample: Sample, nuisances: Nuisances) -> Array:
        w = sample.weighted_rows(sample.transition_factors * nuisances[self.ratio].action)
        return np.array([w @ sample.logged_rewards, w @ (1 - sample.gamma * ~sample.terminal)])

    def finish(self, sample: Sample, nuisances: Nuisances, total: Array) -> Estimate:
        value = float(divide(total[0], total[1], np.nan))
        return plug_in(value, StationaryDRL.estimate(self, sample, nuisances))

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        return self.finish(sample, nuisances, self.partial(sample, nuisances))


@dataclass(frozen=True)
class GenDice(_SelfNormalised):
    """Self-normalised E[w r] / (1 - g), with q regularised and w positive (Zhang et al. 2020).

    w is fitted on the features of `family`. Its error is measured against drl-stationary.
    """

    setting = Dice(primal=1, dual=0, reward=False, positive=True, normalise=True)


@dataclass(frozen=True)
class BestDice(_SelfNormalised):
    """Self-normalised E[w r] / (1 - g), with w regularised and positive (Yang et al. 2020).

    w is fitted on the features of `family`. Its error is measured against drl-stationary.
    """

    setting = Dice(primal=0, dual=1, reward=True, positive=True, normalise=True)
