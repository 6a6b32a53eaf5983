"""The support of pooled estimators: how much of the target's occupancy the transitions cover."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from opereg import Census, Estimate, Sample, Values
from opereg.plugin import Additive, Array
from opereg.score import residuals, with_leverage

MARGIN = 0.1
"""How far past the logged range, as a share of it, a continuous action counts as never logged."""


def with_support(
    estimate: Estimate,
    sample: Sample,
    values: Values,
    weights: Array,
    rare: float,
    unseen: float,
    novel: Array | bool = False,
) -> Estimate:
    """Allow for the target's visits to pairs (s, a) that no transition shows.

    `rare` visits are to pairs that sampling happened to miss. The error of q there is estimated on
    the `novel` rows, whose pairs are absent from their training folds, or else by the advantages.
    With probability `unseen` the target leaves the logs' support, where it may earn anything.
    """
    errors, on_novel = residuals(sample, values), sample.weighted_rows(weights * novel)
    advantages, n = values.q + errors - values.v[: sample.n_steps], sample.n_steps
    squares = sample.weighted_rows(advantages * sample.has_residuals) @ advantages
    support = PooledSupport(
        *_choices(sample),
        per_row=np.array([1, rare, unseen, squares / n]) * n,
        novel=np.array([on_novel.sum(), on_novel @ errors, on_novel @ on_novel]),
    )
    return replace(with_leverage(estimate, sample, weights, values), support=support)


@dataclass(frozen=True, eq=False)
class PooledSupport(Additive):
    """Sums over episodes.

    Attributes:
        logged, wanted: how often each kind of action was logged, and the target would take it.
        per_row: over rows, of 1, `rare`, `unseen` and the squared advantage.
        novel: over novel rows, of the weight, the weighted residual and the squared weight.
    """

    logged: Array
    wanted: Array
    per_row: Array
    novel: Array

    def settle(self, estimate: Estimate, census: Census) -> Estimate:
        rare, unseen, squared_advantage = self.per_row[1:] / self.per_row[0]
        least, most = census.value_range()
        # Outside the support the fit extrapolates, and may have diverged.
        value = np.clip(estimate.value, *census.limits[:, 0]) if unseen else estimate.value
        # Features extrapolate a value for an action that was never logged, but nothing tests it.
        if risk := census.out_of_support_risk(self.wanted @ (self.logged == 0) / self.wanted.sum()):
            unseen = max(unseen, risk)
        error, (weight, weighted_error, squares) = np.sqrt(squared_advantage), self.novel
        if weight:
            error = (abs(weighted_error) + error * np.sqrt(squares)) / weight
        mass = np.asarray(estimate.mass)
        return replace(
            estimate,
            value=float(value),
            unsupported=min(unseen, 1.0),
            allowance=estimate.allowance + float(rare * error + unseen * (most - least)),
            effective_size=float(mass.sum() ** 2 / (mass @ mass)) if mass.any() else 0.0,
        )


def _choices(sample: Sample) -> tuple[Array, Array]:
    """Logged and target counts of each discrete action, or of those in and out of range."""
    target, bounds = sample.target, sample.census.action_range
    weights = None if sample.weights is None else sample.weights[sample.point_episodes]
    if target.draws is None or bounds is None:
        uses = np.bincount(target.rows, weights, len(target.table))
        wanted = uses.astype(target.table.dtype) @ target.table
        # An action whose outcomes are all missing is as good as never logged.
        return np.bincount(sample.actions, sample.outcome_factors, sample.n_actions), wanted
    margin = MARGIN * (bounds[1] - bounds[0])
    low, high = bounds[0] - margin, bounds[1] + margin
    actions = target.draws if target.features is None else target.features
    outside = np.any((actions < low) | (actions > high), axis=-1)
    outside = outside if target.features is None else outside[target.draws]
    wanted = np.column_stack([np.sum(~outside, axis=1), np.sum(outside, axis=1)])
    return np.array([sample.n_steps, 0]), wanted.sum(
        axis=0
    ) if weights is None else weights @ wanted
