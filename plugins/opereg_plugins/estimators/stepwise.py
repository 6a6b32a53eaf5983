"""What the estimators that go step by step have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from opereg import Estimate, InputError, Values, Weights
from opereg.arrays import Array
from opereg.sample import Sample
from opereg.score import chained, normalised_score, score


@dataclass(frozen=True)
class Stepwise:
    """`clip` caps every weight: less variance, for a bias that the interval allows for."""

    clip: float | None = None

    roles: ClassVar[tuple[str, ...]]
    normalise: ClassVar[bool] = False
    streams = True

    def __post_init__(self) -> None:
        if self.clip is not None and not self.clip > 0:
            raise InputError(f"clip is {self.clip}. Give a positive cap on the weights.")

    def needs(self, sample: Sample) -> Sequence[str]:
        sample.census.require_whole_episodes()
        return self.roles

    def by_weights(self, sample: Sample, weights: Weights, q: Values | None = None) -> Estimate:
        """The score with these weights, capped."""
        if self.clip is None:
            return score(sample, weights, q)
        capped = replace(weights, action=np.minimum(weights.action, self.clip))
        return _noting_clipped(score(sample, capped, q), weights.action > self.clip)

    def by_product(self, sample: Sample, log_weights: Array, q: Values | None = None) -> Estimate:
        """The score with a product of action ratios as weights, capped."""
        capped = np.minimum(log_weights, np.log(self.clip or np.inf))
        if self.normalise:
            estimate = normalised_score(sample, capped, q)
        else:
            estimate = score(sample, chained(sample, capped), q)
        return estimate if self.clip is None else _noting_clipped(estimate, capped < log_weights)


def _noting_clipped(estimate: Estimate, clipped: Array) -> Estimate:
    return replace(estimate, diagnostics=(("share of weights clipped", float(clipped.mean())),))
