"""Robust fitted Q evaluation under the marginal sensitivity model of unobserved confounding.

If the true odds of an action are within a factor L of those of its propensity p, the outcome
Y = r + g v(s') of taking it has weights w of mean 1, between a = p + (1 - p) / L and
b = p + (1 - p) L. For any Z(s, a), the least E[w Y] is at least the mean of

    Y~ = Z + w (Y - Z),     w = b below Z, and a above it,

with equality at Y's 1 / (1 + L) quantile (Bruns-Smith and Zhou, 2023). So a poor Z loosens the
bound and never breaks it. A factor below 1 stands for its inverse, and gives the upper bound.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opereg.base.arrays import Array, divide
from opereg.base.errors import InputError
from opereg.contracts.components import Fold, Need
from opereg.contracts.predictions import Model
from opereg.contracts.tags import Tags
from opereg.data.sample import Sample
from opereg.engine.roles import DEFAULT_LEARNER

FAMILY = "family_q"
"""The role whose model is the q learner's class of functions, with `encode`, `fit` and so on."""


@dataclass(frozen=True, eq=False)
class RobustScores:
    """(N, 2, factors) terms whose sum over an episode scores each lower and upper bound."""

    terms: Array


@dataclass(frozen=True)
class Robust:
    """The learner of the role `robust_q`. It uses the q learner's regressions, if that has any."""

    factors: tuple[float, ...]

    tags = Tags(sample_weights=True)

    def fit_robust_q(self, fold: Fold) -> Model[RobustScores]:
        family, behavior = _family(fold), fold.model("behavior")

        def steps_of(sample: Sample) -> _Steps:
            probabilities = behavior(sample).log_propensities
            ratios = np.exp(np.minimum(sample.target.log_probabilities - probabilities, 100))
            states = [family.encode(sample, points) for points in sample.points_by_step]
            return _Steps(sample, states, np.exp(probabilities), ratios)

        factors, sides = np.unique([self.factors, np.reciprocal(self.factors)], return_inverse=True)

        def predict(sample: Sample) -> RobustScores:
            """It fits here, so that only one fold's regressions of every step are held at once."""
            recursion = _Recursion(family, factors)
            recursion.terms(steps_of(fold.train), fitting=True)
            return RobustScores(recursion.terms(steps_of(sample))[:, sides.reshape(2, -1)])

        return predict


def _family(fold: Fold) -> Any:
    try:
        return fold.model(FAMILY)
    except InputError:  # a known q, say. Bounds are shifts of the headline, so any family serves.
        return fold.model(Need(FAMILY, DEFAULT_LEARNER))


class _Steps(NamedTuple):
    """A sample, the family's form of its states by step, and (N,) p and pe / p."""

    sample: Sample
    states: list[Array]
    propensities: Array
    ratios: Array


class _Quantile(NamedTuple):
    """Z = mean + shift * spread, with the shift a quantile of the standardised outcomes."""

    means: Any
    spreads: Any
    shifts: Array


class _Recursion:
    """The bounds at k factors. The same two passes fit the regressions and score with them."""

    def __init__(self, family: Any, factors: Array) -> None:
        self._family, self._factors = family, factors
        self._z: dict[int, _Quantile] = {}
        self._q: dict[int, Any] = {}
        self._ratios: dict[int, Any] = {}

    def terms(self, steps: _Steps, fitting: bool = False) -> Array:
        """(N, k) g^t mu_t (Y~ - q_t) / K_t, plus v_0 at step 0; mu follows the tilted process."""
        sample = steps.sample
        v, terms, tilts = self._backward(steps, fitting)
        terms *= self._forward(steps, tilts, fitting)
        terms *= (sample.discounts * sample.residual_factors)[:, None]
        terms[sample.first] += v[sample.starts]
        return terms

    def _backward(self, steps: _Steps, fitting: bool) -> tuple[Array, Array, Array]:
        """(M, k) v, and (N, k) the residuals Y~ - q and the weights w."""
        sample, at, k = steps.sample, self._family.at_each, len(self._factors)
        v = np.zeros((len(sample.points), k))
        errors, tilts = np.zeros((sample.n_steps, k)), np.zeros((sample.n_steps, k))
        for step in reversed(range(sample.length + 1)):
            rows, points = sample.rows_by_step[step], sample.points_by_step[step]
            if len(rows):
                states, actions = steps.states[step][: len(rows)], sample.actions[rows]
                ahead = sample.at_next(v[sample.successors[rows]], rows)
                outcomes = sample.logged_rewards[rows, None] + sample.gamma * ahead
                if fitting:
                    weights = sample.fit_weights(rows)
                    weights = weights if weights is not None and weights.any() else None
                    fit = self._family.fit_each(states, actions, weights)
                    self._z[step] = self._fit_quantile(fit, states, actions, outcomes, weights)
                fitted = min(step, max(self._z))
                means, spreads, shifts = self._z[fitted]
                z = at(means, states, actions) + shifts * at(spreads, states, actions)
                excess, p = outcomes - z, steps.propensities[rows, None]
                side = np.sign(excess) * (np.abs(excess) > sample.census.rounding)
                tilts[rows] = p + (1 - p) * self._factors**-side
                tilted = z + tilts[rows] * excess
                if fitting:
                    self._q[step] = fit(tilted)
                q = at(self._q[fitted], states, actions)
                errors[rows] = tilted - q.clip(*sample.census.limits[:, step])
            v[points] = self._v(sample, steps.states[step], points, step)
        return v, errors, tilts

    def _fit_quantile(
        self, fit: Any, states: Array, actions: Array, outcomes: Array, weights: Array | None
    ) -> _Quantile:
        means = fit(outcomes)
        errors = outcomes - self._family.at_each(means, states, actions)
        spreads = fit(np.abs(errors))
        sizes = self._family.at_each(spreads, states, actions)
        scores = np.where(sizes > 1e-6 * sizes.max(axis=0), divide(errors, sizes), np.nan)
        return _Quantile(means, spreads, _quantiles(scores, 1 / (1 + self._factors), weights))

    def _v(self, sample: Sample, states: Array, points: Array, step: int) -> Array:
        if step >= min(sample.horizon, sample.census.length) or not (len(points) and self._q):
            return np.zeros((len(points), len(self._factors)))
        menu, limits = sample.target.menu(points), sample.census.limits[:, step]
        return np.column_stack(
            [
                sample.target.mean(self._family.predict(fit, states, menu).clip(*limits), points)
                for fit in self._q[min(step, max(self._q))]
            ]
        )

    def _forward(self, steps: _Steps, tilts: Array, fitting: bool) -> Array:
        """(N, k) mu_t / K_t = E[mu_{t-1} w_{t-1} / K_t | s_t] pe / p."""
        sample, weights = steps.sample, np.outer(steps.ratios, np.ones(len(self._factors)))
        stays = sample.staying.observed * sample.staying.continued
        for step, rows in enumerate(sample.rows_by_step[1:-1], start=1):
            states = steps.states[step][: len(rows)]
            before = weights[rows - 1] * tilts[rows - 1] / stays[rows - 1, None]
            if fitting:
                # True tilts average 1, so they must keep the total weight.
                earlier = sample.rows_by_step[step - 1]
                plain, counts = weights[earlier], sample.fit_weights(earlier)
                plain = plain if counts is None else plain * counts[:, None]
                scale = divide(plain.sum(axis=0), (plain * tilts[earlier]).sum(axis=0), 1.0)
                fit = self._family.regress_each_weight(
                    states, before, sample.sampling_weights(rows)
                )
                self._ratios[step] = fit, self._family.leverage(states), before.max(axis=0), scale
            if step in self._ratios:
                fit, leverage, most, scale = self._ratios[step]
                # In a state that training never saw, a row's own weight is all there is.
                own = 0.0 if fitting else np.reshape(leverage(states), (-1, 1))
                before = scale * (own * before + (1 - own) * fit(states).clip(0, most))
            weights[rows] = np.minimum(before * steps.ratios[rows, None], 1e100)
        return weights


def _quantiles(scores: Array, shares: Array, weights: Array | None) -> Array:
    """(k,) each column's quantile at its own share, without its NaNs; 0 if it has nothing else."""
    if weights is not None:
        order = np.argsort(scores, axis=0)
        ordered = np.take_along_axis(scores, order, axis=0)
        below = np.cumsum(weights[order] * ~np.isnan(ordered), axis=0)
        places = np.argmax(below >= shares * below[-1], axis=0)
        return np.nan_to_num(ordered[places, np.arange(len(shares))])
    ordered, counts = np.nan_to_num(np.sort(scores, axis=0)), np.sum(~np.isnan(scores), axis=0)
    places, columns = shares * (counts - 1).clip(0), np.arange(len(shares))
    low, high = (ordered[it(places).astype(int), columns] for it in (np.floor, np.ceil))
    return low + places % 1 * (high - low)
