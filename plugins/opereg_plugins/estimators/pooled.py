"""DRL for processes whose dynamics and rewards are the same at every step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from opereg import Estimate, InputError, Nuisances, PooledValues, Sample
from opereg.plugin import Finding, Tags
from opereg.score import mean_score
from opereg_plugins.estimators.support import with_support

DRIFT = "z of change with the step"
DRIFTING = Finding(
    "drift",
    "caution",
    "Rewards or dynamics change with the step, so pooling is biased. Use auto or drl.",
)
UNCHECKED = Finding(
    "approximation",
    "caution",
    "The interval leaves out what the learner's features miss, since q and the weights share "
    "them. On whole episodes, auto checks that against other estimators.",
)


@dataclass(frozen=True)
class PooledDRL:
    """mean of v_0(s_0) + sum over transitions of sum_t g^t d_t / D (r + g v_{t+1}(s') - q_t).

    d_t(s, a) is the target's distribution at step t, and D(s, a) the visits per logged episode.
    Needs fixed Markov dynamics, and no propensities. Its bound lies below the MDP bound.
    """

    tags = Tags(markov=True, fixed_dynamics=True, streams=True, sample_weights=True)

    def needs(self, sample: Sample) -> Sequence[str]:
        require_transitions(sample)
        return ("pooled_q",)

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        return pooled_estimate(sample, nuisances["pooled_q"])


def pooled_estimate(sample: Sample, pooled: PooledValues) -> Estimate:
    estimate = replace(
        mean_score(sample, pooled.terms, pooled),
        allowance=math.inf if pooled.drift else 0.0,
        sizes_by_step=pooled.sizes,
        approximate=pooled.approximate,
        findings=(DRIFTING,) if pooled.drift else (UNCHECKED,) * pooled.approximate,
        diagnostics=((DRIFT, pooled.drift_z),),
    )
    coverage = pooled.rare, pooled.unseen, pooled.novel
    return with_support(estimate, sample, pooled, pooled.weights, *coverage)


def require_transitions(sample: Sample) -> None:
    """Refuse a sample whose transitions cannot be pooled over the steps."""
    if not sample.target.movable:
        raise InputError("it needs a target policy that it can ask about any state at any step.")
    if not sample.census.transitions.any():
        raise InputError("the logs hold no transition. Log next observations.")
