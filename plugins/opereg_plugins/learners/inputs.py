"""Observations as learners need them: numbered states, or a matrix of standardised numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opereg import InputError
from opereg.arrays import Array, Observations, count, distinct, divide, leaves
from opereg.sample import Sample

WIDEST = 2048
"""The most numbers in one observation."""
FEW_LEVELS = 16
MOST_LEVELS = 512
"""Labels past this many, the rarest first, get no column of their own."""


@dataclass(frozen=True)
class Inputs:
    """What a learner sees at each point.

    Attributes:
        history: how many earlier (observation, action, reward) steps come with the observation.
        encoder: a function from a batch of observations to the batch to use in its place.
    """

    history: int = 0
    encoder: Callable[[Observations], Any] | None = None

    def __post_init__(self) -> None:
        if self.history < 0:
            raise InputError(f"history is {self.history}. Give a number of earlier steps, or 0.")

    def codes(self, sample: Sample) -> Array:
        """(M,) each point's state, numbered from 0."""
        codes = np.zeros(len(sample.points), np.intp)
        for column, known in self._columns(sample):
            part = np.where(known, distinct(column)[1] + 1, 0)
            codes = distinct(codes * (part.max() + 1) + part)[1]
        return codes

    def matrix(self, sample: Sample) -> Array:
        """(M, d) numbers with mean 0 and spread 1, and an indicator for each label.

        Columns that never change are left out. A missing number is 0, beside an indicator.
        """
        alone = len(list(leaves(sample.source))) == 1
        blocks = [np.empty((len(sample.points), 0))]
        for column, known in self._columns(sample):
            block = _numbers(column, MOST_LEVELS if alone else FEW_LEVELS)
            blocks.append(block[:, np.ptp(block, axis=0) > 0] * known[:, None])
        return np.hstack(blocks)

    def repeats_states(self, sample: Sample) -> bool:
        """Whether states recur often enough for a table of them to be filled."""
        columns = list(leaves(self._observations(sample)))
        probe = np.linspace(0, len(sample.points) - 1, min(len(sample.points), 4096), dtype=int)
        if any(
            c.dtype.kind == "f" and len(distinct(c[probe])[0]) > len(probe) / 3 for c in columns
        ):
            return False
        one_label = len(columns) == 1 and columns[0][0].size == 1 and not self.history
        return one_label or self.codes(sample).max() < len(sample.points) / 5

    def _observations(self, sample: Sample) -> Observations:
        if self.encoder is None:
            return sample.observations
        encoded = self.encoder(sample.observations)
        encoded = encoded if isinstance(encoded, dict | tuple) else np.asarray(encoded)
        if count(encoded) != len(sample.points):
            raise InputError("the encoder must give one row for each observation in its batch.")
        return encoded

    def _columns(self, sample: Sample) -> Iterator[tuple[Array, Array]]:
        """Arrays with a row for each point, and where they are known: not before step 0."""
        now = list(leaves(self._observations(sample)))
        yield from ((column, np.ones(len(column), bool)) for column in now)
        if self.history:
            earlier = np.full(len(sample.points) + 1, -1)
            earlier[sample.successors] = np.arange(sample.n_steps)
            earlier[-1] = -1
            rows = np.arange(len(sample.points))
            for _ in range(min(self.history, sample.length)):
                rows = earlier[rows]
                for column in (*now, sample.actions, sample.rewards):
                    yield column[rows], rows >= 0


def _numbers(column: Array, most_integer_levels: int) -> Array:
    column = column.reshape(len(column), -1)
    if column.shape[1] > WIDEST:
        raise InputError(
            f"an observation holds {column.shape[1]:,} numbers, past the limit of {WIDEST:,}. "
            "Give the learners an encoder that makes it shorter."
        )
    if column.dtype.kind not in "biuf":
        return np.hstack([_indicators(distinct(labels)[1]) for labels in column.T])
    if column.dtype.kind != "f" and column.shape[1] == 1:
        positions, codes = distinct(column)
        if len(positions) <= most_integer_levels:
            return _indicators(codes)
    missing = ~np.isfinite(column)
    present = len(column) - missing.sum(axis=0)
    values = np.where(missing, 0.0, column.astype(float))
    values = np.where(missing, 0.0, values - divide(values.sum(axis=0), present))
    values = divide(values, np.sqrt(divide((values**2).sum(axis=0), present)))
    return np.hstack([values, missing[:, missing.any(axis=0)]])


def _indicators(codes: Array) -> Array:
    commonest = np.argsort(-np.bincount(codes), kind="stable")[:MOST_LEVELS]
    return (codes[:, None] == commonest).astype(float)
