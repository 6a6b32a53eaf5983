"""The pseudo-inverse estimator for slates (Swaminathan et al., NeurIPS 2017)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opereg import Claims, Estimate, Nuisances, Sample, Weights
from opereg.plugin import Array, Finding, Tags, divide
from opereg.score import residuals, score

SIGNIFICANT = 3.0
INTERACTING = Finding(
    "slots-interact",
    "caution",
    "The reward is not a sum over the slots. The interval allows for pairs of slots that interact, "
    "but not for more. Log a policy nearer the target, and use wdr.",
)


@dataclass(frozen=True)
class PseudoInverse:
    """dr, with 1 + sum_k (eta_k - 1) as a slate's ratio, where eta_k is the ratio in slot k.

    Needs a logger with independent slots and right propensities, and a q that is a sum over the
    slots. The slate's own ratio, prod_k eta_k, adds terms in two or more slots, which then have
    mean 0. Those in two are tested, and covered if they do not. With one slot, it is dr.
    """

    claims = Claims(robust_to=("q", "ratio"))
    tags = Tags(propensities=True, additive=True, streams=True, sample_weights=True)

    def needs(self, sample: Sample) -> Sequence[str]:
        sample.census.require_whole_episodes()
        return "q", "behavior"

    def partial(self, sample: Sample, nuisances: Nuisances) -> Array:
        """(2,) the sum of the episodes' terms in two slots, and of their squares."""
        first, second = (it.action for it in _weights(sample, nuisances))
        errors = sample.discounts * residuals(sample, nuisances.q)
        terms = sample.weighted(sample.episode_sum((second - first) * errors))
        return np.array([terms.sum(), terms @ terms])

    def finish(self, sample: Sample, nuisances: Nuisances, total: Array) -> Estimate:
        first, second = _weights(sample, nuisances)
        z = float(divide(total[0], np.sqrt(total[1])))
        estimate = score(sample, first, nuisances.q)
        estimate = replace(estimate, diagnostics=(("z of slots' interaction", z),))
        if not abs(z) > SIGNIFICANT:
            return estimate
        return replace(estimate, rivals=(score(sample, second, nuisances.q),)).doubted(INTERACTING)


def _weights(sample: Sample, nuisances: Nuisances) -> list[Weights]:
    """Products over the steps of ratios with the terms in one slot, and with those in two too."""
    slots = sample.target.slot_ratios
    excess = np.expm1(nuisances.log_action_ratio)[:, None] if slots is None else slots - 1
    single, weights = excess.sum(axis=1), []
    for ratios in 1 + single, 1 + single + (single**2 - np.sum(excess**2, axis=1)) / 2:
        signs = 1 - 2 * (sample.cumulative(1.0 * (ratios < 0)) % 2)
        with np.errstate(divide="ignore"):
            products = signs * np.exp(sample.cumulative(np.log(np.abs(ratios))))
        weights.append(Weights(products, sample.previous(products, first=1.0)))
    return weights


def needs_additivity(sample: Sample) -> bool:
    """Whether, on one step, whole slates' ratios have over twice the pseudo-inverse's variance."""
    if (ratios := sample.target.slot_ratios) is None or sample.horizon > 1:
        return False
    squares = np.mean(ratios**2, axis=0).clip(1)
    return bool(squares.prod() > 2 * (1 + np.sum(squares - 1)))
