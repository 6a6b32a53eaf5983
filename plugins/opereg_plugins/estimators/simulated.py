"""Rollouts in a fitted model, corrected on logged steps, for a target far from the logs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from opereg import Estimate, Nuisances, Sample
from opereg.plugin import MOSTLY_UNSEEN, Finding, Tags
from opereg.score import mean_score
from opereg_plugins.estimators.pooled import DRIFTING

ROUGH = Finding(
    "rough-model",
    "caution",
    "The model need not have passed its tests, so its value is only a guess.",
)
HIDDEN = Finding(
    "hidden-state",
    "caution",
    "A fitted model's errors persist through an episode, so the observation may hide part of the "
    "state. Log more of it.",
)
NOTABLE = 0.01
"""The share of doubtful visits from which the report says where they are."""


@dataclass(frozen=True)
class Simulated:
    """J + sum_t g^t mean of w e, where J is the target's mean return in a model of the process.

    That is the doubly robust score, with q and the bounded weights w both from the model, and e a
    held-out step's outcome less the model's. It needs fixed dynamics, and no propensities. The
    interval allows for the model's error, and for the target's visits that are unlike the logs.
    With `rough`, it runs even where the dynamics drift, and gives a guess without an interval.
    """

    rough: bool = False

    tags = Tags(markov=True, fixed_dynamics=True, smooth_model=True, runs_target=True, streams=True)

    def needs(self, sample: Sample) -> Sequence[str]:
        return ("rough_q" if self.rough else "simulated_q",)

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        rollouts = nuisances[self.needs(sample)[0]]
        figures = {
            "held-out model error": rollouts.error,
            "error on the logs' return": rollouts.own_gap,
            "correction": rollouts.correction,
        }
        return replace(
            mean_score(sample, rollouts.scores),
            model_error=rollouts.model_error,
            allowance=math.inf if self.rough else rollouts.at_stake,
            unsupported=rollouts.outside,
            findings=(*[ROUGH] * self.rough, *_doubts(rollouts)),
            diagnostics=tuple(it for it in figures.items() if not math.isnan(it[1])),
        )


def _doubts(rollouts: Any) -> Iterator[Finding]:
    if rollouts.doubtful > NOTABLE:
        yield Finding(
            "unsupported",
            "unreliable" if rollouts.outside > MOSTLY_UNSEEN else "caution",
            f"About {rollouts.doubtful:.0%} of the target's steps are unlike the logged ones: "
            f"{rollouts.where}. The interval is widened for them.",
        )
    yield Finding(
        "simulated",
        "caution",
        f"The value comes from running the target in a model, made of {rollouts.model}. Nothing "
        "can test that where the logs do not go.",
    )
    yield from [DRIFTING] * rollouts.drifts + [HIDDEN] * rollouts.persistent
