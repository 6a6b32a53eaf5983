"""One step with action features: weigh by the two policies' distributions over the features.

The weights of drl-pooled balance q's features of (s, a), and have the least variance that does.
They stand for marginalised importance weights (Saito and Joachims, ICML 2022), and need no
propensities. Two things that q may miss are allowed for: how the reward grows towards the target's
choice, and what each action earns beyond its features.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opereg import Estimate, Nuisances, Sample
from opereg.plugin import Additive, Array, Finding, chunks, divide
from opereg.score import residuals
from opereg_plugins.estimators.pooled import PooledDRL, pooled_estimate

SIGNIFICANT = 2.5
CHUNK = 4096
SMOOTH = Finding(
    "action-features",
    "caution",
    "The value rests on the reward being a smooth function of the action's features, which few "
    "logged rows can check. -e wdr gives the interval that does without it.",
)


@dataclass(frozen=True, eq=False)
class _Sums(Additive):
    """With b = (1, u, u^2) for the closeness u, e the residual and w the pooled weight.

    Attributes:
        gram, squares: (3, 3) of b b^T, and of b b^T e^2.
        errors: (3,) of b e.
        imbalance: (3,) of b under the target, less w b.
        by_action: (4, actions) of 1, e and e^2; and of the target's probability, less w.
    """

    gram: Array
    squares: Array
    errors: Array
    imbalance: Array
    by_action: Array

    def tilt(self, size: int) -> Array:
        """(3,) the c for which w + b . c balances the first `size` of b."""
        solved = np.linalg.lstsq(self.gram[:size, :size], self.imbalance[:size], rcond=1e-10)[0]
        return np.pad(solved, (0, 3 - size))

    @property
    def own_effects(self) -> float:
        """The standard deviation of n times the error, if each action has a random effect."""
        counts, sums, squares, gaps = self.by_action
        variance = divide(np.sum(sums**2 - squares), counts @ (counts - 1))
        return float(np.sqrt(variance.clip(0)) * np.linalg.norm(gaps))


@dataclass(frozen=True)
class ByFeatures:
    """drl-pooled, with weights that also balance u, the closeness to the target's mean action.

    Its interval covers the estimate that balances u^2 too, which gives the value if they differ.
    """

    tags = replace(PooledDRL.tags, smooth_model=True)

    def needs(self, sample: Sample) -> Sequence[str]:
        return PooledDRL().needs(sample)

    def partial(self, sample: Sample, nuisances: Nuisances) -> _Sums:
        pooled, (logged, wanted) = nuisances["pooled_q"], _closeness(sample)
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
        pooled, logged = nuisances["pooled_q"], _closeness(sample)[0]

        def tilted(tilt: Array) -> Estimate:
            extra = logged @ tilt
            terms = pooled.terms + extra * residuals(sample, pooled)
            weights = pooled.weights + extra * sample.transition_factors
            estimate = pooled_estimate(sample, replace(pooled, terms=terms, weights=weights))
            return replace(estimate, model_error=total.own_effects / sample.census.n_episodes)

        linear, curved = total.tilt(2), total.tilt(3)
        change = curved - linear
        z = float(divide(change @ total.errors, np.sqrt(change @ total.squares @ change)))
        wider = tilted(curved)
        estimate = wider if abs(z) > SIGNIFICANT else replace(tilted(linear), rivals=(wider,))
        return replace(estimate, findings=(SMOOTH,), diagnostics=(("z of curvature", z),))


def _closeness(sample: Sample) -> tuple[Array, Array]:
    """(N, 3) each: 1, u and u^2 at the logged action, and their means under the target.

    u is an action's whitened features, along the direction of the target's mean ones in that row.
    """

    def measure() -> tuple[Array, Array]:
        features, items = np.asarray(sample.target.features), np.asarray(sample.target.items)
        left, sizes, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
        white, parts = left[:, sizes > 1e-8 * sizes[0]] * np.sqrt(len(features)), []
        for rows in chunks(np.arange(sample.n_steps), CHUNK):
            drawn = white[np.asarray(sample.target.draws)[rows]]
            mean = drawn.mean(axis=1)
            direction = divide(mean, np.linalg.norm(mean, axis=1, keepdims=True))
            logged = np.einsum("nd,nd->n", white[items[rows]], direction)
            wanted = np.einsum("nkd,nd->nk", drawn, direction)
            powers = np.arange(3)
            parts.append((logged[:, None] ** powers, np.mean(wanted[..., None] ** powers, axis=1)))
        return np.concatenate([it[0] for it in parts]), np.concatenate([it[1] for it in parts])

    return sample.remember(_closeness, measure)
