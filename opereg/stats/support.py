"""How much of the target's behaviour a set of weights finds in the logs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from opereg.base.arrays import Additive, Array, divide
from opereg.contracts.estimate import Estimate, Finding
from opereg.contracts.predictions import Values, Weights
from opereg.data.census import Census
from opereg.data.sample import Sample
from opereg.stats.positivity import unreplaced

CLEAR = 3.0
"""The standard errors by which weight must fall short before it counts as missing."""


@dataclass(frozen=True, eq=False)
class StepSupport(Additive):
    """(T,) sums over each step's rows, of weights W_t / K_t.

    Attributes:
        drop, drop_squares: of the weight lost in choosing an action, and of what that adds to
            the square of an episode's loss so far.
        unreplaced: (2, T) the weight that censoring takes for good, and its variance.
        mass: of their sizes.
        total, squares, weighted: of sizes, squares and rows with any weight, in which episodes
            that have ended count with their last.
        growth: where weights are products of ratios, of the step's own squared ratio over those
            with any weight before it, in which episodes that have ended count as 1; otherwise 0.
        outlasting: the weight of episodes that are still running where the logs stop.
        carried: how many of those episodes have a fitted value for what follows the logs.
        alone: whether the estimate has no q to rest on.
    """

    drop: Array
    drop_squares: Array
    unreplaced: Array
    mass: Array
    total: Array
    squares: Array
    weighted: Array
    growth: Array
    outlasting: float
    carried: int
    alone: bool

    @classmethod
    def of(
        cls, sample: Sample, weights: Weights, weighted: Array, values: Values | None
    ) -> StepSupport:
        terminated, length = sample.at_last(sample.terminal), sample.census.length
        ends = sample.last[terminated & (length > 1)]

        def with_ended(values: Array) -> tuple[Array, Array]:
            sums = sample.step_sum(values)
            if length == 1:
                return sums, sums
            ended = np.bincount(sample.steps[ends], sample.weighted_rows(values)[ends], length)
            return sums, sums + np.append(0.0, np.cumsum(ended)[:-1])

        action = weights.action
        if sample.census.censored:
            action = action * sample.outcome_factors / sample.censoring_survival
            weighted = weighted & (sample.outcome_factors > 0)
        drop, drop_squares = _dropped(sample, weights)
        mass, total = with_ended(np.abs(action))
        running, with_weight = with_ended(weighted)
        growth = np.zeros(length)
        if length > 1 and np.allclose(
            weights.state, sample.previous(weights.action, first=1.0), 1e-9, 0
        ):
            ratios = divide(action, sample.previous(action, first=1.0))
            growth = sample.step_sum(ratios**2) + with_weight - running
        outlast = np.flatnonzero(~terminated)
        outlast = outlast[sample.steps[sample.last[outlast]] + 1 == length]
        ahead = sample.successors[sample.last[outlast]]
        return cls(
            drop=drop,
            drop_squares=drop_squares,
            unreplaced=unreplaced(sample, weights.action),
            mass=mass,
            total=total,
            squares=with_ended(sample.weighted_rows(action**2))[1],
            weighted=with_weight,
            growth=growth,
            outlasting=float(sample.weighted(sample.at_last(action))[outlast].sum()),
            carried=0 if values is None else int(np.count_nonzero(values.v[ahead[ahead >= 0]])),
            alone=values is None,
        )

    def settle(self, estimate: Estimate, census: Census) -> Estimate:
        share, allowance = self._unsupported(census)
        if tail := 0.0 if self.carried else census.usual_tail:
            # A plug-in value stays as it is; what it is measured against moves.
            moved = (
                {"bias": estimate.bias - tail}
                if estimate.bias
                else {"value": estimate.value + tail}
            )
            estimate = replace(estimate, **moved)  # type: ignore[arg-type]
        # (sum W)^2 / sum W^2 at each step, and its harmonic mean over the target's visits.
        sizes = np.fmax(divide(self.total**2, self.squares), 0)
        visits = census.discounts * divide(self.mass, self.total, 1.0)
        # An approximate ratio's correction to v_0 may be as wrong as it is large.
        doubted = (estimate.uncorrected(),) if estimate.approximate else ()
        estimate = replace(
            estimate,
            allowance=estimate.allowance + allowance,
            unsupported=share,
            effective_size=float(visits.sum() / (visits @ (1 / sizes.clip(1)))),
            sizes_by_step=tuple(sizes.tolist()),
            inflation=self._inflation(visits, census.n_episodes),
            rivals=estimate.rivals + doubted,
        )
        if self.weighted.all():
            return estimate
        gap = f"No logged episode carries weight at step {self.weighted.argmin()}"
        rest = "; from there the estimate rests on q alone."
        if self.alone:
            estimate, rest = replace(estimate, value=np.nan), ", so weighting has no answer."
        return estimate.doubted(Finding("no-weight", "caution", gap + rest))

    def _inflation(self, visits: Array, n: int) -> float:
        """The root of the weights' second moment over the sample's, in the target's `visits`.

        Most logs lack the rare large products of ratios, and so look more precise than they are.
        Each step's own ratio is well sampled, and their second moments multiply if they are
        independent. They may not be, so no more is added than one episode would add that held all
        the weight that may be missing: the shortfall from a mean of 1, plus its standard error.
        """
        expected = self.squares[0] * np.cumprod([1, *divide(self.growth[1:], self.weighted[:-1])])
        missing = n - self.total + np.sqrt((self.squares - self.total**2 / n).clip(0))
        unseen = np.minimum(expected - self.squares, missing.clip(0) ** 2).clip(0)
        return float(np.sqrt(np.fmax(1 + divide(visits @ unseen, visits @ self.squares), 1)))

    def _unsupported(self, census: Census) -> tuple[float, float]:
        """The share of the target's episodes that leave the logs, and the most that can be worth.

        Where the logs show all that the target does, choosing an action keeps the mean weight as
        it was. Weight that goes missing beyond chance stands for episodes that may earn anything.
        """
        n = census.n_episodes
        mean = np.cumsum(self.drop) / n
        variance = np.cumsum(self.drop_squares) / n - mean**2
        clear = _beyond_chance(mean, variance / n)
        clear += _beyond_chance(*np.cumsum(self.unreplaced, axis=1) / [[n], [n**2]])
        outlasting = self.outlasting / n if census.length < census.horizon else 0.0
        lost = np.maximum.accumulate(np.clip(clear, 0, 1))
        lost = np.append(lost, np.clip(lost[-1] + outlasting, lost[-1], 1))
        leaving = census.gamma ** np.arange(len(lost)) * np.diff(lost, prepend=0.0)
        least, most = census.value_range(np.arange(len(lost)))
        return float(leaving.sum()), float(leaving @ (most - least))


def _beyond_chance(mean: Array, variance: Array) -> Array:
    """A loss, shrunk to 0 at `CLEAR` standard errors."""
    return np.where(mean > 1e-9, mean - divide(CLEAR**2 * variance, mean), 0.0).clip(0)


def _dropped(sample: Sample, weights: Weights) -> tuple[Array, Array]:
    drop = weights.state - weights.action
    if sample.census.censored:
        drop /= sample.censoring_survival
    squares = 2 * sample.cumulative(drop)
    squares -= drop
    squares *= drop
    return sample.step_sum(drop), sample.step_sum(sample.weighted_rows(squares))
