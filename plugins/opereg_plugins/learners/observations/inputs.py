"""Observations as learners need them: numbered states, or a matrix of standardised numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opereg import InputError, Sample
from opereg.plugin import (
    Array,
    Observations,
    Tags,
    count,
    distinct,
    fingerprints,
    leaves,
    scramble,
    take,
)
from opereg_plugins.learners.observations.encoding import MOST_LEVELS, WIDEST, Coder, fit_coder
from opereg_plugins.learners.observations.running_means import summary_of_past

FEW_LEVELS = 16


@dataclass(frozen=True)
class Inputs:
    """What a learner sees at each point.

    Attributes:
        history: how many earlier (observation, action, reward) steps come with the observation.
        encoder: a function from a batch of observations to the batch to use in its place.
        running_means: whether means of the past count as part of the state.
    """

    history: int = 0
    encoder: Callable[[Observations], Any] | None = None
    running_means: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.history < 0:
            raise InputError(f"history is {self.history}. Give a number of earlier steps, or 0.")

    @property
    def tags(self) -> Tags:
        return Tags(history=self.history > 0)

    @property
    def inputs(self) -> Inputs:
        """These options alone, which are equal for learners that see the same."""
        return Inputs(self.history, self.encoder, running_means=self.running_means)

    def states(self, sample: Sample) -> tuple[Array, Array]:
        """The state at each point of the sample's block, from 0, and each state's fingerprint."""
        return sample.of_block((Inputs.states, self.inputs), self._states)

    def codes(self, sample: Sample) -> Array:
        """(M,) each point's state, numbered within its block."""
        return self.states(sample)[0][sample.points]

    def hashes(self, sample: Sample) -> Array:
        """(M,) each point's state, as a number that is the same in every block."""
        return self.states(sample)[1][self.codes(sample)]

    def encoding(self, sample: Sample) -> Encoding:
        """The way from observations to numbers, with its scales and labels from this block."""

        def fit(block: Sample) -> Encoding:
            most = MOST_LEVELS if len(list(leaves(block.source))) == 1 else FEW_LEVELS
            return Encoding(self.inputs, [fit_coder(it, most) for it, _ in self.columns(block)])

        return sample.of_block((Encoding, self.inputs), fit)

    def matrix(self, sample: Sample) -> Array:
        """(M, d) standardised numbers, and an indicator for each label."""
        return self.encoding(sample).at(sample, slice(None))

    def n_columns(self, sample: Sample) -> int:
        """d, found without making the matrix."""

        def measure(block: Sample) -> int:
            pairs = zip(self.encoding(block).coders, self.columns(block), strict=True)
            return sum(code(column[:1]).shape[1] for code, (column, _) in pairs)

        return sample.of_block((Inputs.n_columns, self.inputs), measure)

    def repeats_states(self, sample: Sample) -> bool:
        """Whether states recur often enough for a table of them to be filled."""
        if self.running_means:
            return False
        columns = list(leaves(self.encoded(sample)))
        probe = np.linspace(0, len(sample.points) - 1, min(len(sample.points), 4096), dtype=int)
        if any(
            (c.dtype.kind == "f" or c[0].size > WIDEST)
            and len(distinct(c[probe])[0]) > len(probe) / 3
            for c in columns
        ):
            return False
        one_label = len(columns) == 1 and columns[0][0].size == 1 and not self.history
        return one_label or self.codes(sample).max() < len(sample.points) / 5

    def settles_masks(self, sample: Sample) -> bool:
        """Whether the same actions are available at every visit to a state of the block."""
        if (masks := sample.available) is None:
            return True
        examples, states = distinct(self.states(sample)[0][: len(masks)])
        packed = np.packbits(masks, axis=1)
        return np.array_equal(packed, packed[examples[states]])

    def encoded(self, sample: Sample) -> Observations:
        """The encoder's output at each point of the sample's block."""

        def encode(block: Sample) -> Observations:
            if self.encoder is None:
                return block.timeless
            encoded = self.encoder(take(block.observations, slice(None)))  # frame stacks as arrays
            encoded = encoded if isinstance(encoded, dict | tuple) else np.asarray(encoded)
            if count(encoded) != len(block.points):
                raise InputError("the encoder must give one row for each observation in its batch.")
            return encoded

        return sample.of_block((Inputs.encoded, self.encoder), encode)

    def columns(self, sample: Sample) -> Iterator[tuple[Array, Array]]:
        """Arrays over a block's points, and where they are known: not before step 0."""
        now = list(leaves(self.encoded(sample)))
        yield from ((column, np.ones(len(column), bool)) for column in now)
        if self.running_means:
            yield summary_of_past(sample, now), sample.point_steps > 0
        if self.history:
            earlier = np.full(len(sample.points) + 1, -1)
            earlier[sample.successors] = np.arange(sample.n_steps)
            earlier[-1] = -1
            rows = np.arange(len(sample.points))
            for _ in range(min(self.history, sample.census.length)):
                rows = earlier[rows]
                for column in (*now, sample.actions, sample.logged_rewards):
                    yield column[rows], rows >= 0

    def _states(self, block: Sample) -> tuple[Array, Array]:
        codes, hashes = np.zeros(len(block.points), np.intp), np.zeros(1, np.uint64)
        for column, known in self.columns(block):
            positions, part = distinct(column)
            own = np.append(np.uint64(0), fingerprints(column[positions]))
            part = np.where(known, part + 1, 0)
            examples, joint = distinct(codes * len(own) + part)
            codes, hashes = joint, scramble(hashes[codes[examples]], own[part[examples]])
        return codes, hashes


@dataclass(frozen=True, eq=False)
class Encoding:
    """A coder for each of the `inputs`' columns."""

    inputs: Inputs
    coders: list[Coder]

    def at(self, sample: Sample, points: Array | slice) -> Array:
        """(len(points), d)."""
        return self.of_block(sample)[sample.points[points]]

    def of_block(self, sample: Sample) -> Array:
        """The same at every point of the sample's block."""

        def encode(block: Sample) -> Array:
            parts = []
            for code, (column, known) in zip(self.coders, self.inputs.columns(block), strict=True):
                parts.append(code(column))
                parts[-1][~known] = 0
            return np.hstack(parts) if len(parts) > 1 else parts[0]

        return sample.of_block(self, encode)
