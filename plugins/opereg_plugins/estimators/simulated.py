"""Rollouts in a fitted model, for a target far from the logging policy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from opereg import Estimate, Nuisances, Sample
from opereg.plugin import Finding, Tags
from opereg.score import mean_score
from opereg_plugins.estimators.pooled import DRIFTING

MODELLED = Finding(
    "simulated",
    "caution",
    "The value comes from running the target in a model fitted to the logs. The model predicts "
    "held-out episodes well, but is untested where the logs do not go.",
)
ROUGH = Finding(
    "rough-model",
    "caution",
    "The model does not predict held-out episodes exactly, so its value is only a guess.",
)
HIDDEN = Finding(
    "hidden-state",
    "caution",
    "A fitted model's errors persist through an episode, so the observation may hide part of the "
    "state. Log more of it, or a policy nearer the target.",
)


@dataclass(frozen=True)
class Simulated:
    """mean of sum_t g^t r_t over episodes simulated from the logged initial states.

    Needs fixed, smooth dynamics that are all but deterministic, which its learner tests, and no
    propensities. The interval allows for the gap between two models, and for whatever could be
    earned after a simulated episode leaves the logged states and actions.
    With `rough`, it also runs in a noisy model, whose value is a guess without an interval.
    """

    rough: bool = False

    tags = Tags(markov=True, fixed_dynamics=True, smooth_model=True, streams=True)

    def needs(self, sample: Sample) -> Sequence[str]:
        return ("rough_q" if self.rough else "simulated_q",)

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        rollouts = nuisances[self.needs(sample)[0]]
        findings = [ROUGH if self.rough else MODELLED]
        if rollouts.drifts:
            findings.append(DRIFTING)
        if rollouts.persistent:
            findings.append(HIDDEN)
        return replace(
            mean_score(sample, rollouts.scores),
            bias=rollouts.gap,
            allowance=math.inf if self.rough else rollouts.at_stake,
            unsupported=rollouts.unseen,
            findings=tuple(findings),
            diagnostics=(("held-out model error", rollouts.error),),
        )
