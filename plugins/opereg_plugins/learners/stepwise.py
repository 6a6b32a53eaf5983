"""A learner that fills the roles q and ratio with one family of regressions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

from opereg import Fold, InputError, Sample, Values, Weights
from opereg.plugin import Model, Tags, why_no_ratio
from opereg_plugins.learners.functions.families import Family
from opereg_plugins.learners.observations.inputs import Inputs
from opereg_plugins.learners.solvers import forward
from opereg_plugins.learners.solvers.backward import fit_backward

_RATIO_FITS: dict[str, Callable[[Any, Fold], Model[Weights]]] = {
    "chained": forward.fit_chained,
    "state": forward.fit_on_states,
    "state-action": forward.fit_on_states_and_actions,
}


@dataclass(frozen=True)
class StepwiseLearner(Inputs, ABC):
    """`regress` says how the ratio is fitted: step after step, or from the cumulative ratio."""

    regress: forward.RatioFit = "chained"

    @property
    def tags(self) -> Tags:
        return replace(super().tags, sample_weights=True)

    def choose(self, role: str, sample: Sample) -> StepwiseLearner:
        if role in ("ratio", "squared_ratio") and self.regress == "balanced":
            raise InputError("only the linear, kernel and adaptive learners can balance weights.")
        if role in ("ratio", "squared_ratio") and (why := why_no_ratio(sample)):
            raise InputError(f"its {role} learner regresses action ratios, but {why}.")
        return self

    @abstractmethod
    def make_family(self, fold: Fold) -> Family: ...

    @property
    def family_key(self) -> Hashable:
        """Equal for learners that can share one family."""
        return id(self)

    def family(self, fold: Fold) -> Any:
        return fold.shared(("family", self.family_key), lambda: self.make_family(fold))

    def ratio_family(self, fold: Fold) -> Any:
        return self.family(fold)

    def fit_q(self, fold: Fold) -> Model[Values]:
        family = self.family(fold)
        return fit_backward(family, fold.train, lambda step, *data: family.fit(*data))

    def fit_family_q(self, fold: Fold) -> Family:
        """The function class itself, for an analysis that runs its own Bellman recursion."""
        return self.family(fold)

    def fit_squared_ratio(self, fold: Fold) -> Model[Weights]:
        return forward.fit_chained(self.ratio_family(fold), fold, power=2)

    def fit_ratio(self, fold: Fold) -> Model[Weights]:
        return _RATIO_FITS[self.regress](self.ratio_family(fold), fold)
