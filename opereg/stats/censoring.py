"""The influence of estimating the censoring survival K_t, by Kaplan and Meier, from the logs.

A score divides by the shares of rows that have their outcome, a further row, and their next
observation. An episode moves those shares only by where and how it ends, so blocks can score first
and add it last. Probabilities from a model count as known. That changes nothing where q is right,
and elsewhere widens the interval (Robins, Rotnitzky and Zhao, 1994).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from opereg.base.arrays import Array, divide
from opereg.data.census import Census
from opereg.data.sample import Sample


@dataclass(frozen=True, eq=False)
class Censoring:
    """What that influence is made of.

    Attributes:
        sums: (2, T) by step, of the score's terms, and of those that read a next observation.
        ends: (4, n) each episode's last step; and whether that has an outcome, runs on, and has s'.
        weights: (n,) the sampling weights.
    """

    sums: Array
    ends: Array
    weights: Array

    @classmethod
    def of(cls, sample: Sample, terms: Array, residuals: Array | None) -> Censoring | None:
        """From (N,) `terms`, and the weighted `residuals` in them. None if no share was used."""
        if sample.modelled or not sample.census.censored:
            return None
        onward, last = np.zeros(sample.n_steps), sample.last
        if residuals is not None:
            onward = residuals * ((sample.successors >= 0) & (sample.steps + 1 < sample.horizon))
        observed, known = sample.outcome_factors[last] > 0, sample.successors[last] >= 0
        return cls(
            np.array([sample.step_sum(terms), sample.step_sum(onward)]),
            np.array([sample.steps[last], observed, observed & ~sample.terminal[last], known]),
            sample.weighted(np.ones(sample.n_episodes)),
        )

    def __add__(self, other: Censoring) -> Censoring:
        ends, weights = np.hstack([self.ends, other.ends]), np.append(self.weights, other.weights)
        return Censoring(self.sums + other.sums, ends, weights)

    def influence(self, census: Census) -> Array:
        """(n,), once the sums are the whole logs'."""
        last, observed, running, known = self.ends

        def of_share(
            sums: Array, kept: Array, among: Array, ends: tuple[Array | int, ...]
        ) -> Array:
            """For (T,) sums divided by kept / among. `ends` say if a last row counts in those."""
            staying, at_risk = divide(sums, kept), divide(sums, among)
            earlier = np.append(0.0, np.cumsum(at_risk - staying))
            return earlier[last] + ends[1] * at_risk[last] - ends[0] * staying[last]

        from_here = np.cumsum(self.sums[0][::-1])[::-1]
        later, further = np.append(from_here[1:], 0), np.append(census.rows[1:], 0)
        return self.weights * (
            of_share(from_here, census.observed, census.rows, (observed, 1))
            + of_share(later, further, census.running, (0, running))
            + of_share(self.sums[1], census.known, census.running, (known, running))
        )
