"""DRL for processes whose dynamics and rewards are the same at every step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opereg import Estimate, InputError, Values
from opereg.arrays import Array
from opereg.contracts import PooledValues
from opereg.crossfit import Nuisances
from opereg.sample import Sample
from opereg.score import mean_score, residuals


@dataclass(frozen=True)
class PooledDRL:
    """mean of v_0(s_0) + sum over transitions of sum_t g^t d_t / D (r + g v_{t+1}(s') - q_t).

    d_t(s, a) is the target's distribution at step t, and D(s, a) the visits per logged episode.
    Needs fixed Markov dynamics, and no propensities. Its bound lies below the MDP bound.
    """

    markov = True

    def needs(self, sample: Sample) -> Sequence[str]:
        require_transitions(sample)
        return ("pooled_q",)

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        pooled: PooledValues = nuisances["pooled_q"]
        estimate = mean_score(sample, pooled.terms, pooled)
        return with_reach(estimate, sample, pooled, pooled.weights, pooled.rare, pooled.unseen)


def require_transitions(sample: Sample) -> None:
    """Refuse a sample whose transitions cannot serve every step alike."""
    if sample.target_depends_on != "observation":
        raise InputError("it needs a target policy that is a function of the observation alone.")
    if not sample.transitions.any():
        raise InputError("the logs hold no transition. Log next observations.")


def with_reach(
    estimate: Estimate, sample: Sample, values: Values, weights: Array, rare: float, unseen: float
) -> Estimate:
    """Allow for the target's visits to pairs (s, a) that no transition shows.

    `rare` visits are to pairs missed by chance, where q may be off by as much as actions differ.
    With chance `unseen` the target goes beyond the logs, where it may earn anything.
    """
    least, most = sample.value_range(0)
    outcomes = values.q + residuals(sample, values) - values.v[: sample.n_steps]
    mass = sample.episode_sum(np.abs(weights))
    return replace(
        estimate,
        unsupported=min(rare + unseen, 1.0),
        allowance=rare * float(np.sqrt(np.mean(outcomes**2))) + unseen * float(most - least),
        effective_size=float(mass.sum() ** 2 / (mass @ mass)) if mass.any() else 0.0,
    )
