"""The behaviour as the logs state it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from opereg import Behavior, Claims, Fold, InputError, Sample
from opereg.plugin import Model, Tags


@dataclass(frozen=True)
class Logged:
    """The propensities that came with the logs, or from the behaviour policy that was given."""

    claims = Claims(exact=True)
    tags = Tags(streams=("behavior",), sample_weights=True)

    def choose(self, role: str, sample: Sample) -> Logged:
        if role == "behavior" and sample.log_propensities is None:
            raise InputError(
                "the logs hold no propensities. Map their column (--column propensity=NAME), "
                "or leave behavior unset to have them estimated."
            )
        return self

    def fit_behavior(self, fold: Fold) -> Model[Behavior]:
        return lambda sample: Behavior(np.asarray(sample.log_propensities))
