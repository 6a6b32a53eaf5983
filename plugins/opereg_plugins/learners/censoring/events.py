"""Staying in the log, as three events in turn. Each has its own rows at risk and its own inputs."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from opereg import Census, Sample
from opereg.plugin import Array, divide


class Event(IntEnum):
    """The outcome is observed; then the next observation is logged; then the log goes on from it.

    So the second may depend on the reward, and the third on the next observation too.
    """

    OBSERVED, KNOWN, CONTINUED = range(3)

    def shares(self, census: Census) -> Array:
        """(T,) how often it happens at each step."""
        shares = census.shares
        return (shares.observed, shares.known, divide(shares.continued, shares.known))[self]

    def varies(self, census: Census) -> Array:
        """(T,) whether it happens to some rows and not to others. Elsewhere nothing is fitted."""
        shares = self.shares(census)
        return (shares > 0) & (shares < 1)

    def happened(self, sample: Sample) -> Array:
        """(N,)."""
        if self == Event.OBSERVED:
            return sample.outcome_factors > 0
        known = sample.successors >= 0
        return known if self == Event.KNOWN else known & (sample.successors < sample.n_steps)

    def at_risk(self, sample: Sample) -> Array:
        """(N,) the rows that show whether it happens."""
        rows = self.varies(sample.census)[sample.steps]
        if self == Event.OBSERVED:
            return rows
        return rows & Event(self - 1).happened(sample) & ~sample.terminal

    def weights(self, sample: Sample) -> Array:
        """(N,) the sampling weights of the rows at risk, and 0 for the others."""
        return sample.weighted_rows(self.at_risk(sample).astype(float))

    def rarer_count(self, sample: Sample) -> int:
        """Of the rows that stayed and those that left, the fewer: what a fit has to go on."""
        return int(np.bincount(self.happened(sample)[self.at_risk(sample)], minlength=2).min())


def next_points(sample: Sample) -> Array:
    """(N,) the point that follows each row, or its own if none does."""
    return np.where(sample.successors >= 0, sample.successors, np.arange(sample.n_steps))
