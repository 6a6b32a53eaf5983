"""Which fold an episode is in. That follows from its id and the seed, so that blocks agree."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from opereg.base.arrays import Array, scramble
from opereg.data.sample import Sample


@dataclass(frozen=True)
class Split:
    """One of the `repeat`ed splits into `folds`."""

    folds: int
    seed: int
    repeat: int = 0

    def assign(self, keys: Array) -> Array:
        """(n,) the fold of each episode's key."""
        salt = np.random.SeedSequence([self.seed, self.repeat]).generate_state(1, np.uint64)
        return ((scramble(keys, salt) >> np.uint64(32)) % np.uint64(self.folds)).astype(np.intp)

    def parts(self, sample: Sample) -> dict[int, Sample]:
        """The episodes of each fold that has any."""

        def split() -> dict[int, Sample]:
            folds = self.assign(sample.keys)
            return {int(fold): sample.part(folds == fold) for fold in np.unique(folds)}

        return sample.remember(self, split)

    def trains(self, fold: int, sample: Sample) -> Array:
        """(n,) the episodes that this fold's models may be fitted on. With one fold, all."""
        return (self.assign(sample.keys) != fold) | (self.folds == 1)
