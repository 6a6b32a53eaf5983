"""What the learners share that learn features from each fold's outcomes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opereg import Fold, Sample
from opereg.plugin import Array, Tags
from opereg_plugins.learners.functions.families import under_target
from opereg_plugins.learners.functions.features import Features
from opereg_plugins.learners.least_squares import LeastSquares
from opereg_plugins.learners.observations.encoding import Coder
from opereg_plugins.learners.observations.inputs import Encoding, Inputs
from opereg_plugins.learners.solvers.pooling import Pooled

MOST_BACKUPS = 200


@dataclass(frozen=True)
class Learned(LeastSquares):
    """Its features read rewards and transitions, so each fold has its own, and none streams."""

    @property
    def tags(self) -> Tags:
        return replace(super().tags, streams=())

    def family(self, fold: Fold) -> Any:
        return fold.shared(("family", self.family_key, fold.index), lambda: self.make_family(fold))


@dataclass(frozen=True, eq=False)
class Known(Encoding):
    """Features that are already known at every point."""

    inputs: Inputs = field(default_factory=Inputs)
    coders: list[Coder] = field(default_factory=list)
    values: Array = field(kw_only=True)

    def of_block(self, sample: Sample) -> Array:
        return self.values


def backups(family: Features, sample: Sample, fitted: Sample) -> Array:
    """(N,) r + g v(s'), by fitted Q evaluation on these features, within what the rewards allow."""
    if not fitted.transitions.any():  # one-step episodes
        return sample.rewards
    steps = min((sample.census.length + 1) // 2, MOST_BACKUPS)
    theta = Pooled(family, family.sums(fitted), fitted).thetas(0, steps)[0]
    points, limits = np.arange(len(sample.points)), sample.census.value_range()
    v = under_target(family, theta, family.encode(sample, points), sample, points, limits)
    ahead = sample.following(v[sample.successors], v[: sample.n_steps], slice(None))
    return sample.rewards + sample.gamma * ahead
