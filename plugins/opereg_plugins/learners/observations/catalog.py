"""The states of a whole log, and counts by state, as sums that add over its blocks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from opereg import Fold, InputError, Policy, Sample
from opereg.plugin import Array, Observations, concatenate, distinct, take
from opereg_plugins.learners.observations.inputs import Inputs

MOST_CELLS = 50_000_000
"""The most steps x states x actions in a table, as far as the episodes at hand show."""
HEADROOM = 10
"""The factor by which that limit is relaxed once every block's states are known."""


def check_cells(cells: int, most: int = MOST_CELLS) -> None:
    if cells > most:
        raise InputError(
            f"a table would have at least {cells:,} cells, past the limit of {most:,}. "
            "Use the kernel learner, or an encoder that merges states."
        )


@dataclass(frozen=True, eq=False)
class Catalog:
    """Every state, in the order of its fingerprint.

    Attributes:
        probabilities: (states, actions) what the target does there.
        examples: an observation of each state, for a `policy` whose choice depends on the step.
    """

    inputs: Inputs
    hashes: Array
    probabilities: Array
    policy: Policy | None
    examples: Observations | None

    @classmethod
    def of(cls, inputs: Inputs, fold: Fold) -> Catalog:
        def of_part(sample: Sample) -> Catalog:
            points = sample.for_all_targets(
                ("catalog", inputs), lambda: distinct(inputs.codes(sample))[0]
            )
            codes, hashes = inputs.states(sample)
            hashes, policy = hashes[codes[sample.points[points]]], sample.target.policy
            check_cells(len(points) * sample.n_actions)
            probabilities = sample.target.probabilities(points)
            if sample.target.depends_on != "step" or not isinstance(policy, Policy):
                return cls(inputs, hashes, probabilities, None, None)._sorted()
            examples = take(sample.timeless, sample.points[points])
            return cls(inputs, hashes, probabilities, policy, examples)._sorted()

        return fold.total(("catalog", inputs), of_part, held_out=True)

    def __len__(self) -> int:
        return len(self.hashes)

    def __add__(self, other: Catalog) -> Catalog:
        hashes, probabilities = concatenate([(it.hashes, it.probabilities) for it in (self, other)])
        examples = self.policy and concatenate([self.examples, other.examples])
        return Catalog(self.inputs, hashes, probabilities, self.policy, examples)._sorted()

    def states(self, sample: Sample, points: Array | slice) -> Array:
        """The place in the catalog of the state at each of `points`."""

        def of_block(block: Sample) -> Array:
            codes, hashes = self.inputs.states(block)
            return self.hashes.searchsorted(hashes)[codes]

        key = Catalog, self.inputs, len(self)
        return sample.of_block(key, of_block)[sample.points[points]]

    def probabilities_at(self, step: int) -> Array:
        """(states, actions) what the target would do at `step`."""
        if self.policy is None:
            return self.probabilities
        return self.policy(self.examples, np.full(len(self), step))

    def _sorted(self) -> Catalog:
        hashes, kept = np.unique(self.hashes, return_index=True)
        examples = self.policy and take(self.examples, kept)
        check_cells(len(kept) * self.probabilities.shape[1])
        return Catalog(self.inputs, hashes, self.probabilities[kept], self.policy, examples)


@dataclass(frozen=True, eq=False)
class Tally:
    """How often each of the sorted `keys` occurs."""

    keys: Array
    counts: Array

    @classmethod
    def of(cls, keys: Array, counts: Array | None = None) -> Tally:
        positions, codes = distinct(keys)
        return cls(keys[positions], np.bincount(codes, counts))

    def __add__(self, other: Tally) -> Tally:
        return Tally.of(*concatenate([(it.keys, it.counts) for it in (self, other)]))

    def __getitem__(self, keys: Array) -> Array:
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return self.counts[places] * (self.keys[places] == keys)
