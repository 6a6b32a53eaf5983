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

UNCHECKED = (
    "The interval leaves out what the learner's features miss, since q and the weights share "
    "them. On whole episodes, auto checks that against other estimators."
)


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
        reach = pooled.rare, pooled.unseen, pooled.novel
        estimate = with_reach(estimate, sample, pooled, pooled.weights, *reach)
        notes = (UNCHECKED,) * pooled.approximate
        estimate = replace(estimate, sizes_by_step=pooled.sizes, notes=notes)
        if pooled.unseen:  # where the fit has nothing to stand on, it may have run away
            estimate = replace(
                estimate, value=float(np.clip(estimate.value, *sample.value_range(0)))
            )
        if not pooled.drift:
            return estimate
        note = "Rewards or dynamics change with the step, so pooling is biased. Use auto or drl."
        return replace(estimate, allowance=np.inf, notes=(note,))


def require_transitions(sample: Sample) -> None:
    """Refuse a sample whose transitions cannot serve every step alike."""
    if not sample.movable:
        raise InputError("it needs a target policy that it can ask about any state at any step.")
    if not sample.transitions.any():
        raise InputError("the logs hold no transition. Log next observations.")


def with_reach(
    estimate: Estimate,
    sample: Sample,
    values: Values,
    weights: Array,
    rare: float,
    unseen: float,
    novel: Array | bool = False,
) -> Estimate:
    """Allow for the target's visits to pairs (s, a) that no transition shows.

    `rare` visits are to pairs missed by chance, where q may be off by as much as actions differ,
    or as much as it is on the `novel` rows, whose pairs their folds missed in the same way.
    With chance `unseen` the target goes beyond the logs, where it may earn anything.
    """
    never = np.bincount(sample.actions, minlength=sample.n_actions) == 0
    if chance := (sample.target_table @ never)[sample.target_rows].mean():
        # Features may lend a value to an action that was never logged, but nothing shows it.
        stay = sample.gamma * (1 - chance)
        unseen = max(unseen, chance * (1 - stay**sample.horizon) / (1 - stay))
    least, most = sample.value_range(0)
    errors = residuals(sample, values)
    error = np.sqrt(np.mean((values.q + errors - values.v[: sample.n_steps]) ** 2))
    if (alike := weights * novel).any():
        error = (abs(alike @ errors) + error * np.linalg.norm(alike)) / alike.sum()
    mass = sample.episode_sum(np.abs(weights))
    return replace(
        estimate,
        unsupported=min(unseen, 1.0),
        allowance=rare * float(error) + unseen * float(most - least),
        weights=weights,
        values=values,
        effective_size=float(mass.sum() ** 2 / (mass @ mass)) if mass.any() else 0.0,
    )
