"""mwl with the weights of a named setting of the dice learner (Yang et al. 2020)."""

from dataclasses import dataclass, replace
from typing import ClassVar

from opereg import Need
from opereg_plugins.estimators.stationary import MinimaxWeights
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
class GenDice(_NamedDice):
    """E[w r] / (1 - g), with q regularised, and w positive and normalised (Zhang et al. 2020).

    w is fitted on the features of `family`. Its error is measured against drl-stationary.
    """

    setting = Dice(primal=1, dual=0, reward=False, positive=True, normalise=True)


@dataclass(frozen=True)
class BestDice(_NamedDice):
    """E[w r] / (1 - g), with w regularised, positive and normalised (Yang et al. 2020).

    w is fitted on the features of `family`. Its error is measured against drl-stationary.
    """

    setting = Dice(primal=0, dual=1, reward=True, positive=True, normalise=True)
