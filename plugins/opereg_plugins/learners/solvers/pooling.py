"""Pooled fitted Q evaluation: with fixed dynamics, every transition informs every step.

backward:  theta_t = P (b + g C theta_{t+1})            q_t = f . theta_t
forward:   m_{t+1} = g C^T P^T m_t                      g^t d_t / D = n f . P^T m_t
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import numpy as np

from opereg import Fold, PooledValues, Sample, Values
from opereg.plugin import Array, Model, divide
from opereg_plugins.learners.functions.families import LinearFamily, Sums, at_rows, weighted
from opereg_plugins.learners.solvers.backward import predict_values
from opereg_plugins.learners.solvers.drift import Drift
from opereg_plugins.learners.subsamples import evenly

PROBES = 256
SPAN_NUMBERS = 2**20
"""The most numbers, over steps and features, that are held at once. The rest are recomputed."""
TOLERANCE, CHECK_EVERY = 1e-14, 64
"""A backup that moves theta by less than this share has reached its fixed point."""
UNDERFLOW = 1e-170
"""The square of a smaller number is 0."""
MOST_EXTRA_STEPS = 2000
"""How far past the longest episode the recursion goes, if the horizon lies further still."""


def pooled_steps(sample: Sample) -> int:
    """The steps of the recursion: up to the horizon, or until the discount is negligible."""
    effective = math.log(1e-6) / math.log(sample.gamma) if 0 < sample.gamma < 1 else math.inf
    return int(min(sample.horizon, sample.census.length + min(effective, MOST_EXTRA_STEPS)))


class Pooled:
    """The pooled Bellman backup of one fold's training transitions."""

    def __init__(self, family: LinearFamily, sums: Sums, sample: Sample) -> None:
        self._family, self._gamma, self.sums = family, sample.gamma, sums
        self._solve, self._first = family.inverse(sums), family.successors(sums)
        self._probes = family.encode(sample, evenly(sample, PROBES))
        least, most = sample.census.value_range()
        self._limit = 2 * (most - least) + sample.census.rounding * sample.length
        logged = family.apply_gram(sums, family.one) * (not sample.census.ends_early)
        count = logged @ family.one
        self._mean, self._mean_reward = (
            divide(it, count) for it in (logged, sums.rewards @ family.one)
        )
        self._rewards = sums.rewards - self._mean_reward * logged
        self._changing = sample.target.depends_on == "step"
        self.steps = pooled_steps(sample)
        self.span = max(SPAN_NUMBERS // len(family.one), 1)
        # Checkpointing: only each segment's first theta is kept, and the others are recomputed.
        size = max(self.span, 2 * math.isqrt(self.steps))
        self._segments = list(pairwise([*range(0, self.steps, size), self.steps]))
        self.diverged = False

    def level(self, theta: Array) -> float:
        """The value after a row that nothing follows, and the centre from which a backup diverges.

        It is 0 where episodes end early. Where only the horizon ends them, it is the mean of q, so
        that no fit depends on the origin of the rewards.
        """
        return float(self._mean @ theta)

    def backup(self, step: int, later: Array | None) -> Array:
        """theta_t from theta_{t+1}. A backup that would diverge leaves the shape as it was."""
        later = 0 * self._family.one if later is None else later
        level, one = self.level(later), self._family.one
        ahead = self._successors(step + 1) @ (later - level * one)
        theta = self._solve @ (self._rewards + self._gamma * ahead)
        theta += (self._mean_reward + self._gamma * level) * one
        if not self._family.approximation_error:  # a table averages, so it cannot diverge
            return theta
        probed = self._family.predict(theta, self._probes, self._family.examples)
        if np.abs(probed - self.level(theta)).max() <= self._limit:
            return theta
        self.diverged = True
        return later + self.level(theta - later) * one

    def thetas(self, start: int, stop: int, last: Array | None = None) -> list[Array]:
        """theta_t from `start` to `stop`, at which it is `last`, or 0."""
        thetas = [0 * self._family.one if last is None else last]
        for step in reversed(range(start, stop)):
            thetas.append(theta := self.backup(step, later := thetas[-1]))
            checked = len(thetas) % CHECK_EVERY == 0 and not self._changing
            if checked and np.abs(theta - later).max() <= TOLERANCE * np.abs(theta).max():
                thetas += [theta] * (step - start)
                break
        return thetas[::-1]

    def theta(self, step: int) -> Array:
        return self._checkpoints[0][0] if step == 0 else next(islice(self.backward(), step, None))

    def values(self, sample: Sample) -> Values:
        def predict() -> Values:
            values = predict_values(self._family, self.backward(), sample)
            return replace(values, novel=self._family.novel(self.sums, sample))

        return sample.remember(self, predict)

    def backward(self) -> Iterator[Array]:
        """theta_t at each step from the first, and then 0."""
        for segment, kept in zip(self._segments, self._checkpoints[1:], strict=True):
            whole = self.steps <= self.span
            waiting = (self._checkpoints[0] if whole else self.thetas(*segment, kept[0]))[-2::-1]
            while waiting:
                yield waiting.pop()
        yield 0 * self._family.one

    def forward(self, start: Array) -> Iterator[Array]:
        """(steps, d) for each span, m_t: the features of the target's discounted visits.

        It ends early once they vanish or diverge.
        """
        spread, onward, current = self._solve.T, self._first.T, start
        for first in range(0, self.steps, self.span):
            visits = np.zeros((min(self.span, self.steps - first), len(start)))
            for step in range(first, first + len(visits)):
                visits[step - first] = current
                onward = self._successors(step + 1).T if self._changing else onward
                current = self._gamma * (onward @ (spread @ current))
                if not UNDERFLOW < (largest := np.abs(current).max()) <= 1e6:
                    self.diverged |= bool(largest > 1e6)
                    yield visits[: step + 1 - first]
                    return
            yield visits

    @cached_property
    def _checkpoints(self) -> list[list[Array]]:
        """The first theta of each segment, or all if they are few; and then the 0 that follows."""
        kept, count = [[0 * self._family.one]], None if self.steps <= self.span else 1
        for segment in self._segments[::-1]:
            kept.append(self.thetas(*segment, kept[-1][0])[:count])
        return kept[::-1]

    def fit_step(
        self,
        step: int,
        states: Array,
        actions: Array,
        targets: Array,
        later: Array | None,
        weights: Array | None,
    ) -> Array:
        """The backup, plus the step's own shift and shape as far as they are significant."""
        family, theta, n = self._family, self.backup(step, later), float(len(targets))
        if weights is not None:  # scaled so that they add up to their effective number
            weights = weights * weights.sum() / (weights @ weights)
            n = float(weights.sum())
        residuals = targets - family.at(theta, states, actions)
        shift = np.average(residuals, weights=weights)
        residuals = residuals - shift
        rest = weighted(residuals, weights, 0.5)
        theta = theta + shift * _shrinkage(n * shift**2, 1, rest, n - 1) * family.one
        if n <= 4:
            return theta
        shape, df = family.refit(states, actions, residuals, weights)
        fitted = weighted(family.at(shape, states, actions), weights, 0.5)
        return theta + shape * _shrinkage(float(fitted @ rest), df, rest - fitted, n - df)

    def _successors(self, step: int) -> Any:
        """C, for the target as it acts at `step`. Past the last step it meets only theta = 0."""
        if self._changing and step < self.steps:
            return self._family.successors(self.sums, step)
        return self._first


def fit_pooled(
    family: LinearFamily, pooled: Pooled, whole: Sums, drift: Drift, fold: Fold
) -> Model[PooledValues]:
    """q and the target's visits from the training sums, and D from the `whole` sample's.

    D reads only states and actions, so no outcome leaks. With it, the weights of a pair's rows
    add up to its visits, however few they are and in whichever folds.
    """
    census, spread = fold.sample.census, family.inverse(whole).T
    pooled.theta(0)  # runs the recursion, which sets `diverged`

    def weigh() -> Iterator[tuple[Array, Array]]:
        """For each span, m_t and alpha_t, such that g^t d_t / D = f . alpha_t."""
        for visits in pooled.forward(whole.start):
            yield visits, census.n_episodes * np.array([spread @ each for each in visits])

    few = list(weigh()) if pooled.steps <= pooled.span else None
    total, running = 0 * family.one, []
    sizes: list[float] = []

    def tallied() -> Iterator[Array]:
        for visits, alphas in few or weigh():
            moments = family.apply_gram(whole, alphas)
            sizes.extend(
                divide((moments @ family.one) ** 2, np.einsum("td,td->t", moments, alphas))
            )
            running.append(visits[-1] @ family.one)
            np.add(total, alphas.sum(axis=0), out=total)
            yield visits

    rare, beyond = family.unseen(whole, tallied(), fold.sample)
    outlasts = census.horizon > pooled.steps == len(sizes) and running[-1] > 1e-3
    sizes += [0.0] * (pooled.steps - len(sizes))
    unseen = 1.0 if pooled.diverged or outlasts else min(beyond, 1.0)

    def predict(sample: Sample) -> PooledValues:
        values = pooled.values(sample)
        spans = _with_thetas((alphas for _, alphas in few or weigh()), pooled.backward())
        return PooledValues(
            q=values.q,
            v=values.v,
            terms=family.weighted_residuals(sample, spans),
            weights=at_rows(family, total, sample) * sample.transition_factors,
            rare=rare,
            unseen=unseen,
            novel=np.asarray(values.novel),
            sizes=tuple(sizes),
            running=float(running[-1]),
            drift=drift.share,
            drift_z=drift.z,
            approximate=family.approximation_error > 0,
        )

    return predict


def _with_thetas(spans: Iterable[Array], thetas: Iterator[Array]) -> Iterator[tuple[Array, Array]]:
    """Each span, with the thetas of its steps and of the one after."""
    own = [next(thetas)]
    for span in spans:
        own = [own[-1], *islice(thetas, len(span))]
        yield span, np.array(own)


def _shrinkage(explained: float, df: float, rest: Array, residual_df: float) -> float:
    """The James-Stein factor: the share of a sum of squares that exceeds what noise gives."""
    if residual_df < 4 or explained <= 0:
        return 0.0
    from_noise = (df + 2 * math.sqrt(2 * df)) * (rest @ rest) / (residual_df - 2)
    return max(0.0, 1 - from_noise / explained)
