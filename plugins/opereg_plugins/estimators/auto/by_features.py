"""One step with action features: weigh by the two policies' distributions over the features.

The weights of drl-pooled balance q's features of (s, a), and have the least variance that does.
They stand for marginalised importance weights (Saito and Joachims, ICML 2022), and need no
propensities. Three things that q may miss are allowed for: how the reward grows towards the
target's choice; a link function, such as the logistic one of clicks; and what each action earns
beyond its features.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opereg import Estimate, Nuisances, Sample
from opereg.plugin import Additive, Array, Finding, chunks, divide, scramble
from opereg.score import residuals
from opereg_plugins.estimators.pooled import PooledDRL, pooled_estimate

SIGNIFICANT = 3.0
CHUNK = 4096
ALWAYS, ALL = 4, 6
"""How many of the terms b the value balances, and the estimate that its interval covers."""
SMOOTH = Finding(
    "action-features",
    "caution",
    "The value rests on the reward being a smooth function of the action's features, which few "
    "logged rows can check. -e wdr gives the interval that does without it.",
)


@dataclass(frozen=True, eq=False)
class _Sums(Additive):
    """With the `_terms` b, the residual e and the pooled weight w.

    Attributes:
        gram, squares: (6, 6) of b b^T, and of b b^T e^2.
        errors: (6,) of b e.
        imbalance: (6,) of b under the target, less w b.
        by_action: (4, actions) of 1, e and e^2; and of the target's probability, less w.
    """

    gram: Array
    squares: Array
    errors: Array
    imbalance: Array
    by_action: Array

    def tilt(self, size: int) -> Array:
        """(6,) the c for which w + b . c balances the first `size` of b."""
        scale = divide(1.0, np.sqrt(np.diag(self.gram))) * (np.arange(ALL) < size)
        scaled = self.gram * np.outer(scale, scale)
        return scale * np.linalg.lstsq(scaled, scale * self.imbalance, rcond=1e-10)[0]

    @property
    def own_effects(self) -> float:
        """The standard deviation of n times the error, if each action has a random effect."""
        counts, sums, squares, gaps = self.by_action
        variance = divide(np.sum(sums**2 - squares), counts @ (counts - 1))
        return float(np.sqrt(variance.clip(0)) * np.linalg.norm(gaps))


@dataclass(frozen=True)
class ByFeatures:
    """drl-pooled, with weights that also balance q, q^2 and the closeness u to the target.

    Its interval covers the estimate that balances u^2 and q^3 too. If they differ, that is taken.
    """

    tags = replace(PooledDRL.tags, smooth_model=True)

    def needs(self, sample: Sample) -> Sequence[str]:
        return PooledDRL().needs(sample)

    def partial(self, sample: Sample, nuisances: Nuisances) -> _Sums:
        pooled, (logged, wanted) = nuisances["pooled_q"], _terms(sample, nuisances)
        ones, target = sample.weighted_rows(np.ones(sample.n_steps)), sample.target
        errors, weights = ones * residuals(sample, pooled), ones * pooled.weights
        draws, size = np.asarray(target.draws)[: sample.n_steps], len(np.asarray(target.features))
        own = (sample.outcome_factors > 0, errors, errors**2, -weights)
        by_action = np.array([np.bincount(np.asarray(target.items), it, size) for it in own])
        by_action[3] += sum(np.bincount(it, ones, size) for it in draws.T) / draws.shape[1]
        return _Sums(
            gram=logged.T * ones @ logged,
            squares=logged.T * errors**2 @ logged,
            errors=errors @ logged,
            imbalance=ones @ wanted - weights @ logged,
            by_action=by_action,
        )

    def finish(self, sample: Sample, nuisances: Nuisances, total: _Sums) -> Estimate:
        pooled, logged = nuisances["pooled_q"], _terms(sample, nuisances)[0]

        def tilted(tilt: Array) -> Estimate:
            extra = logged @ tilt
            terms = pooled.terms + extra * residuals(sample, pooled)
            weights = pooled.weights + extra * sample.transition_factors
            estimate = pooled_estimate(sample, replace(pooled, terms=terms, weights=weights))
            return replace(estimate, model_error=total.own_effects / sample.census.n_episodes)

        plain, curved = total.tilt(ALWAYS), total.tilt(ALL)
        change = curved - plain
        z = float(divide(change @ total.errors, np.sqrt(change @ total.squares @ change)))
        wider = tilted(curved)
        estimate = wider if abs(z) > SIGNIFICANT else replace(tilted(plain), rivals=(wider,))
        return replace(estimate, findings=(SMOOTH,), diagnostics=(("z of curvature", z),))


def _terms(sample: Sample, nuisances: Nuisances) -> tuple[Array, Array]:
    """(N, 6) each: 1, u, q, q^2, u^2 and q^3, at the logged action and at a drawn one."""

    def measure() -> tuple[Array, Array]:
        draws, n = np.asarray(sample.target.draws), sample.n_steps
        lots = scramble(sample.ids[sample.point_episodes]) >> np.uint64(32)
        drawn = draws[np.arange(len(draws)), lots.astype(np.intp) % draws.shape[1]]
        at_drawn = nuisances.q_at(np.asarray(sample.target.features)[drawn], "pooled_q")[:n]
        closeness = _closeness(
            sample, np.column_stack([np.asarray(sample.target.items), drawn[:n]])
        )
        q = np.column_stack([nuisances["pooled_q"].q, at_drawn]) - sample.census.mean_reward
        terms = np.stack([np.ones_like(q), closeness, q, q**2, closeness**2, q**3], axis=2)
        return terms[:, 0], terms[:, 1]

    return nuisances.remember(_terms, measure)


def _closeness(sample: Sample, items: Array) -> Array:
    """(N, k) each item's whitened features, along the direction of the target's mean ones there."""
    features = np.asarray(sample.target.features)
    left, sizes, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    white, closeness = left[:, sizes > 1e-8 * sizes[0]], np.empty(items.shape)
    for rows in chunks(np.arange(sample.n_steps), CHUNK):
        mean = white[np.asarray(sample.target.draws)[rows]].mean(axis=1)
        direction = divide(mean, np.linalg.norm(mean, axis=1, keepdims=True))
        closeness[rows] = np.einsum("nkd,nd->nk", white[items[rows]], direction)
    return closeness
