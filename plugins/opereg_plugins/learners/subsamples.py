"""Rows drawn from a sample by their episodes' ids, so that the order of the log does not matter."""

from __future__ import annotations

import numpy as np

from opereg import Sample
from opereg.plugin import Array

SUBSAMPLE_SIZE = 4096


def draw_values(values: Array, sample: Sample, seed: int) -> Array:
    """A draw, with replacement, of the values at the sample's rows or points."""
    drawn = np.random.default_rng(seed).integers(len(values), size=SUBSAMPLE_SIZE)
    return values[_by_id(sample)[drawn]]


def evenly(sample: Sample, most: int) -> Array:
    """Up to `most` rows, from all over the sample."""
    return _by_id(sample)[np.linspace(0, sample.n_steps - 1, min(sample.n_steps, most), dtype=int)]


def at_random(sample: Sample, eligible: Array, most: int, seed: int) -> Array:
    """Up to `most` of the rows that an (N,) mask selects, in the order of their ids."""
    rows = _by_id(sample)[: sample.n_steps]
    rows = rows[eligible[rows]]
    return rows[np.sort(np.random.default_rng(seed).permutation(len(rows))[:most])]


def resampled(rows: Array, weights: Array | None) -> Array:
    """Systematic resampling, for a fit that takes no weights: each row about as often as its own.

    Equal weights give each row once, and a weight of 0 leaves it out.
    """
    if weights is None:
        return rows
    edges = np.cumsum(weights) * np.count_nonzero(weights) / weights.sum()
    return np.repeat(rows, np.diff(np.floor(edges + 0.5).astype(int), prepend=0))


def shuffled_episodes(sample: Sample, seed: int = 0) -> Array:
    """(N,) episode numbers in a random order, so that no pattern in the log skews a split."""
    numbers = np.random.default_rng(seed).permutation(sample.n_episodes)
    return numbers[_ranks(sample)][sample.episodes]


def _ranks(sample: Sample) -> Array:
    return np.argsort(np.argsort(sample.ids, kind="stable"), kind="stable")


def _by_id(sample: Sample) -> Array:
    """(M,) the rows sorted by episode id, and then the other points sorted likewise."""
    places = _ranks(sample)[sample.point_episodes]
    places[sample.n_steps :] += sample.n_episodes
    return np.argsort(places, kind="stable")
