"""Infinite-horizon estimators, all from one functional of transitions (s, a, r, s'):

    L(w, q) = E_d0[q(s, pe)] + E[w(s, a) (r + g q(s', pe) - q(s, a))] / (1 - g)

It is the policy's value when w is the ratio of discounted occupancies (the Riesz representer), or
when q is the target's. On linear features, mql is LSTDQ.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from opereg import Claims, Estimate, InputError, Need, Nuisances, Sample, Values, Weights
from opereg.plugin import Array
from opereg.score import mean_score, plug_in, residuals
from opereg_plugins.estimators.pooled import UNCHECKED, PooledDRL, require_transitions
from opereg_plugins.estimators.support import with_support


@dataclass(frozen=True)
class StationaryDRL:
    """L(w, q), both cross-fitted. Needs fixed Markov dynamics, and a right w or a right q.

    It needs no propensities, and takes loose transitions with a sample of initial states.
    """

    tags = PooledDRL.tags
    claims = Claims(robust_to=("q", "ratio"))

    @property
    def ratio(self) -> str | Need:
        """Where w comes from."""
        return "stationary_ratio"

    def needs(self, sample: Sample) -> Sequence[str | Need]:
        if sample.horizon != math.inf:
            raise InputError("it estimates an unending return. Use horizon inf and gamma below 1.")
        if sample.target.depends_on != "observation":
            raise InputError("it needs a target that is a function of the observation alone.")
        require_transitions(sample)
        return "stationary_q", self.ratio

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        q: Values = nuisances["stationary_q"]
        w: Weights = nuisances[self.ratio]
        weights = _per_episode(sample, w)
        estimate = mean_score(sample, weights * residuals(sample, q), q)
        losses = {"held-out MQL loss": q.loss, "held-out MWL loss": w.loss}
        return replace(
            with_support(estimate, sample, q, weights * sample.residual_factors, w.rare, w.unseen),
            approximate=w.approximate,
            findings=(UNCHECKED,) * w.approximate,
            diagnostics=tuple((name, loss) for name, loss in losses.items() if loss is not None),
        )


@dataclass(frozen=True)
class MinimaxQ(StationaryDRL):
    """L(0, q) = E_d0[q(s, pe)], where q minimises the largest weighted Bellman residual.

    Needs fixed Markov dynamics and a right q. Its error is measured against drl-stationary.
    """

    claims = Claims(robust_to=("ratio",))

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        value = sample.initial_mean(nuisances["stationary_q"].v)
        return plug_in(value, super().estimate(sample, nuisances))


@dataclass(frozen=True)
class MinimaxWeights(StationaryDRL):
    """L(w, 0) = E[w r] / (1 - g), where w minimises the largest imbalance of the target's flow.

    Needs fixed Markov dynamics and a right w. Its error is measured against drl-stationary.
    """

    claims = Claims(robust_to=("q",))

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        weights = _per_episode(sample, nuisances[self.ratio])
        value = mean_score(sample, weights * sample.outcome_factors * sample.logged_rewards).value
        return plug_in(value, super().estimate(sample, nuisances))


def _per_episode(sample: Sample, w: Weights) -> Array:
    """(N,) w / (1 - g), scaled so that a mean over episodes is one over transitions."""
    census = sample.census
    scale = census.n_episodes / (census.rows @ census.transitions) / (1 - sample.gamma)
    return scale * sample.transitions * w.action
