"""Robust fitted Q: the value when a hidden cause may tilt each step's outcome.

If the true odds of an action are within a factor L of those of its logged chance p, the outcome
Y = r + g v(s') of taking it has weights w of mean 1, between a = p + (1 - p) / L and
b = p + (1 - p) L. For any Z(s, a), the least E[w Y] is at least the mean of

    Y~ = Z + w (Y - Z),     w = b below Z, and a above it,

with equality at Y's 1 / (1 + L) quantile (Bruns-Smith and Zhou, 2023). So a poor Z loosens the
bound and never breaks it. A factor below 1 stands for its inverse, and gives the upper bound.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from opereg.arrays import Array, divide
from opereg.contracts import Model
from opereg.crossfit import Fold
from opereg.sample import Sample

FAMILY = "family_q"
"""The role whose model is the q learner's class of functions, with `encode`, `fit` and so on."""


@dataclass(frozen=True, eq=False)
class RobustScores:
    """(N, 2, factors) terms whose sum over an episode scores each lower and upper bound."""

    terms: Array


@dataclass(frozen=True)
class Robust:
    """The learner of the role `robust_q`. It uses the regressions of whichever learner fits q."""

    factors: tuple[float, ...]

    def fit_robust_q(self, fold: Fold) -> Model[RobustScores]:
        family, behavior = cast(Any, fold.model(FAMILY)), fold.model("behavior")

        def steps_of(sample: Sample) -> _Steps:
            chances = behavior(sample).log_propensities
            ratios = np.exp(np.minimum(sample.target.log_chances - chances, 100))
            states = [family.encode(sample, points) for points in sample.points_by_step]
            return _Steps(sample, states, np.exp(chances), ratios)

        train = steps_of(fold.train)
        sides = [self.factors, [1 / factor for factor in self.factors]]
        recursions = {factor: _Recursion(family, factor) for side in sides for factor in side}
        for recursion in recursions.values():
            recursion.terms(train, fitting=True)

        def predict(sample: Sample) -> RobustScores:
            steps = steps_of(sample)
            terms = {factor: it.terms(steps) for factor, it in recursions.items()}
            by_side = [np.column_stack([terms[it] for it in side]) for side in sides]
            return RobustScores(np.stack(by_side, axis=1))

        return predict


class _Steps(NamedTuple):
    """A sample, the family's form of its states by step, and (N,) p and pe / p."""

    sample: Sample
    states: list[Array]
    propensities: Array
    ratios: Array


class _Cut(NamedTuple):
    """Z = mean + shift * spread, with the shift a quantile of the standardised outcomes."""

    mean: Any
    spread: Any
    shift: float


class _Recursion:
    """One bound. Fitting and scoring are the same two passes, and differ in what they keep."""

    def __init__(self, family: Any, factor: float) -> None:
        self._family, self._factor = family, factor
        self._cuts: dict[int, _Cut] = {}
        self._q: dict[int, Any] = {}
        self._ratios: dict[int, Any] = {}

    def terms(self, steps: _Steps, fitting: bool = False) -> Array:
        """(N,) g^t mu_t (Y~ - q_t) / K_t, plus v_0 at step 0; mu follows the tilted process."""
        sample = steps.sample
        v, errors, tilts = self._backward(steps, fitting)
        terms = sample.discounts * self._forward(steps, tilts, fitting) * errors / sample.uncut
        terms[sample.first] += v[sample.starts]
        return terms

    def _backward(self, steps: _Steps, fitting: bool) -> tuple[Array, Array, Array]:
        """(M,) v, and (N,) the residuals Y~ - q and the weights w."""
        sample, family = steps.sample, self._family
        v, errors, tilts = np.zeros(len(sample.points)), *np.zeros((2, sample.n_steps))
        for step in reversed(range(sample.length + 1)):
            rows, points = sample.rows_by_step[step], sample.points_by_step[step]
            if len(rows):
                states, actions = steps.states[step][: len(rows)], sample.actions[rows]
                here = (
                    self._v(sample, states, rows, step + 1)
                    if sample.stand_in[rows].any()
                    else v[rows]
                )
                ahead = sample.following(v[sample.successors[rows]], here, rows)
                outcomes = sample.rewards[rows] + sample.gamma * ahead
                if fitting:
                    self._cuts[step] = self._fit_cut(states, actions, outcomes)
                fitted = min(step, max(self._cuts))
                mean, spread, shift = self._cuts[fitted]
                cut = family.at(mean, states, actions) + shift * family.at(spread, states, actions)
                excess, p = outcomes - cut, steps.propensities[rows]
                side = np.sign(excess) * (np.abs(excess) > sample.census.rounding)
                tilts[rows] = p + (1 - p) * self._factor**-side
                tilted = cut + tilts[rows] * excess
                if fitting:
                    self._q[step] = family.fit(states, actions, tilted)
                q = family.at(self._q[fitted], states, actions)
                errors[rows] = tilted - q.clip(*sample.census.limits[:, step])
            v[points] = self._v(sample, steps.states[step], points, step)
        return v, errors, tilts

    def _fit_cut(self, states: Array, actions: Array, outcomes: Array) -> _Cut:
        mean = self._family.fit(states, actions, outcomes)
        errors = outcomes - self._family.at(mean, states, actions)
        spread = self._family.fit(states, actions, np.abs(errors))
        spreads = self._family.at(spread, states, actions)
        scores = divide(errors, spreads)[spreads > 1e-6 * spreads.max()]
        shift = np.quantile(scores, 1 / (1 + self._factor)) if len(scores) else 0.0
        return _Cut(mean, spread, float(shift))

    def _v(self, sample: Sample, states: Array, points: Array, step: int) -> Array:
        if step >= min(sample.horizon, sample.census.length) or not (len(points) and self._q):
            return np.zeros(len(points))
        q = self._family.predict(
            self._q[min(step, max(self._q))], states, sample.target.menu(points)
        )
        return sample.target.mean(q.clip(*sample.census.limits[:, step]), points)

    def _forward(self, steps: _Steps, tilts: Array, fitting: bool) -> Array:
        """(N,) mu_t = E[mu_{t-1} w_{t-1} | s_t] pe / p."""
        sample, weights = steps.sample, steps.ratios.copy()
        for step, rows in enumerate(sample.rows_by_step[1:-1], start=1):
            states, before = steps.states[step][: len(rows)], weights[rows - 1] * tilts[rows - 1]
            if fitting:
                # True tilts average 1, so they must keep the total weight.
                earlier = sample.rows_by_step[step - 1]
                scale = divide(weights[earlier].sum(), weights[earlier] @ tilts[earlier], 1.0)
                fit = self._family.regress_weights(states, before)
                self._ratios[step] = fit, self._family.sway(states), before.max(), scale
            if step in self._ratios:
                fit, sway, most, scale = self._ratios[step]
                # In a state that training never saw, a row's own weight is all there is.
                own = 0.0 if fitting else sway(states)
                before = scale * (own * before + (1 - own) * fit(states).clip(0, most))
            weights[rows] = np.minimum(before * steps.ratios[rows], 1e100)
        return weights
