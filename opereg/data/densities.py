"""Whether the ratio pe / pb exists. Between continuous policies it often does not."""

from __future__ import annotations

import numpy as np

from opereg.base.arrays import Array
from opereg.data.policies.distributions import EDGE
from opereg.data.sample import Sample

POINT_MASS = 0.01
"""The share of actions on a bound that counts as a point mass."""
SIGNIFICANT = 4.0
"""The standard errors by which weights must miss a point mass to count as wrong."""
NO_PROPENSITIES = "with action features, propensities are not estimated. Log them"


def why_no_ratio(sample: Sample) -> str | None:
    """The reason that action ratios cannot be formed, or None if they can."""
    draws = sample.target.draws
    if sample.target.features is not None:
        return NO_PROPENSITIES if sample.log_propensities is None else None
    if draws is None or sample.target.relative:
        return None
    return sample.remember(why_no_ratio, lambda: _why(sample, draws))


def _why(sample: Sample, draws: Array) -> str | None:
    log_target = sample.target.log_probabilities
    if log_target is None and draws.shape[1] == 1:
        return (
            "the target is deterministic, so no logged action is one of its own and there is no "
            "density ratio. Smooth it with a kernel (opereg.with_noise, --noise)"
        )
    if log_target is None:
        return "the target has no density. Give it a method log_prob"
    for axis in range(draws.shape[2]):
        for sign in 1, -1:
            logged, drawn = sign * sample.actions[:, axis], sign * draws[: sample.n_steps, :, axis]
            if _mass_is_missed(logged, drawn, log_target, sample.log_propensities):
                return (
                    "actions pile up on a bound, and the densities do not give both policies' "
                    "probabilities of it. Log the actions from before they were clipped"
                )
    return None


def _mass_is_missed(
    logged: Array, drawn: Array, log_target: Array, log_propensities: Array | None
) -> bool:
    """Whether either policy has a point mass at its greatest action that ratios would misweigh."""
    slack = 2 * EDGE * np.ptp(logged)
    for actions in logged, drawn:
        bound = actions.max()
        if np.count_nonzero(actions >= bound - slack) < max(POINT_MASS * actions.size, 5):
            continue
        if log_propensities is None:
            return True
        weights = np.exp(log_target - log_propensities) * (np.abs(logged - bound) <= slack)
        gaps = weights - (drawn >= bound - slack).mean(axis=1)
        if not abs(gaps.mean()) <= max(
            SIGNIFICANT * gaps.std() / np.sqrt(len(gaps)), POINT_MASS / 2
        ):
            return True
    return False
