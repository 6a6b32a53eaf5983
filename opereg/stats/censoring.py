"""The influence of estimating the censoring survival K_t, by Kaplan and Meier, from the logs.

A score divides by the shares of rows at which the log, or the next observation, goes on. An
episode moves those shares only by where and how it ends, so blocks can score first and add it last.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from opereg.base.arrays import Array, divide
from opereg.contracts.predictions import Values
from opereg.data.census import Census
from opereg.data.sample import Sample


@dataclass(frozen=True, eq=False)
class Censoring:
    """What that influence is made of.

    Attributes:
        sums: (2, T) by step, of the score's terms, and of what next observations add to them.
        ends: (3, n) each episode's last step, whether it runs on, and whether s' is known.
    """

    sums: Array
    ends: Array

    @classmethod
    def of(
        cls, sample: Sample, terms: Array, factors: Array, values: Values | None
    ) -> Censoring | None:
        """From (N,) `terms`, which are `factors` times residuals. None where nothing is missing."""
        absent = values is not None and not sample.census.complete
        if not (absent or sample.census.cut[:-1].any()):
            return None
        moved, last = np.zeros(sample.n_steps), sample.last
        if values is not None:
            moved = sample.continuation * (values.v[sample.successors] - values.v[: sample.n_steps])
            moved *= factors * sample.gamma * (sample.steps + 1 < sample.horizon)
        ends = sample.steps[last], ~sample.terminal[last], sample.successors[last] >= 0
        return cls(np.array([sample.step_sum(terms), sample.step_sum(moved)]), np.array(ends))

    def __add__(self, other: Censoring) -> Censoring:
        return Censoring(self.sums + other.sums, np.hstack([self.ends, other.ends]))

    def influence(self, census: Census) -> Array:
        """(n,), once the sums are the whole logs'."""
        last, running, known = self.ends

        def of_share(carried: Array, counts: Array, kept: Array | int) -> Array:
            """For (T,) sums that are divided by counts / running; the last row may be `kept`."""
            at_risk, staying = divide(carried, census.running), divide(carried, counts)
            earlier = np.append(0.0, np.cumsum(at_risk - staying))
            return earlier[last] + running * at_risk[last] - kept * staying[last]

        later = np.append(np.cumsum(self.sums[0][::-1])[-2::-1], 0)
        cuts = of_share(later, np.append(census.rows[1:], 0), 0)
        return cuts + of_share(self.sums[1], census.known, known)
