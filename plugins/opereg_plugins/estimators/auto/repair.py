"""Before giving up the Markov assumption, try to restore it with a summary of the past."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from opereg import Estimate, Sample
from opereg.plugin import ENOUGH_EFFECTIVE, Finding, why_no_ratio
from opereg_plugins.estimators.auto.history import MOST_NUMBERS, SIGNIFICANT, observation_size
from opereg_plugins.estimators.auto.memory import z_score
from opereg_plugins.estimators.auto.screening import HIDDEN_STATE, Screening
from opereg_plugins.learners.auto import Auto as AutoLearner
from opereg_plugins.learners.observations.inputs import Inputs

REPAIR = "running means of the past"
STANDING_IN = f"{REPAIR} stand in for hidden state"
REPAIRED = Finding(
    "repaired",
    "caution",
    "The observation hides part of the state, and running means of the past stand in for it. They "
    "may not hold all of it. Log more of the state.",
)


def repairing_learner(sample: Sample, screening: Screening) -> dict[str, tuple[Any, Screening]]:
    """A learner that also sees running means of the past, if those leave no state hidden.

    Where whole episodes' weights are enough, wdr needs no repair.
    """
    if screening.findings != (HIDDEN_STATE,) or observation_size(sample) > MOST_NUMBERS:
        return {}
    if Inputs().n_columns(sample) > MOST_NUMBERS:  # each label takes a column
        return {}
    if sample.log_propensities is not None and not why_no_ratio(sample):
        logs = sample.episode_sum(sample.target.log_probabilities - sample.log_propensities)
        weights = np.exp(logs - np.nan_to_num(logs.max()))
        if weights.sum() ** 2 > ENOUGH_EFFECTIVE * weights @ weights:
            return {}
    learner = AutoLearner(running_means=True)
    again = Screening.of(sample, learner.inputs)
    return {} if again.findings else {REPAIR: (learner, again)}


def repaired(estimate: Estimate) -> Estimate:
    """Says that what counts as the state is no longer the observation alone."""
    assumes = estimate.assumes and replace(estimate.assumes, history=True)
    return replace(estimate, assumes=assumes).doubted(REPAIRED)


def worked(memories: Iterable[Estimate]) -> bool:
    """Whether earlier actions no longer predict the residuals of the repaired fit."""
    return all(abs(z_score(memory)) <= SIGNIFICANT for memory in memories)
