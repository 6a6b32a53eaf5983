"""The DICE family as one regularised Lagrangian (Yang, Nachum, Dai, Li and Schuurmans, 2020):

    max_w min_q  (1 - g) E_d0[q(s, pe)] + E[w (reward r + g q(s', pe) - q(s, a))]
                 + primal E[q^2] / 2 - dual E[w^2] / 2

Over a linear family the inner minimum has a closed form, in which `loss` is MWL's. That leaves

    min_w  ((1 - g) loss(w))^2 / 2 + primal (dual E[w^2] / 2 - reward E[w r])

So at primal = 0 the Bellman flow equation alone fixes w. The penalties bias w only if `primal` is
combined with `dual` or `reward`.

The usual normalisation, E[w] = 1, is wrong where episodes terminate. Here the visits after
termination count too: E[w] + g / (1 - g) E[w terminal] = 1.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import aslinearoperator

from opereg import Claims, Fold, InputError, Need, Sample, Weights
from opereg.plugin import Array, Model, divide
from opereg_plugins.learners.functions.families import LinearFamily, Sums, at_rows
from opereg_plugins.learners.functions.features import Features
from opereg_plugins.learners.least_squares import LeastSquares
from opereg_plugins.learners.wrapper import FamilyWrapper

MOST_ITERATIONS = 200


class _Pairs(NamedTuple):
    """The U pairs (s, a) at which w is fitted: a table's cells, or else the transitions.

    Attributes:
        features: (U, d) f.
        flow: (U, d) the sum of g F(s') - f over each pair's transitions.
        counts, rewards: (U,) their number, and the sum of their rewards.
        root: (d, d) a square root of P, which makes the search well conditioned.
    """

    features: Any
    flow: Any
    counts: Array
    rewards: Array
    root: Any


@dataclass(frozen=True)
class Dice(FamilyWrapper):
    """The stationary ratio w, from the regularised Lagrangian. The defaults are BestDICE.

    Options: `primal` and `dual` weigh the penalties on q and on w; `reward` keeps r in the
    Lagrangian; `positive` makes w = max(f . alpha, 0); `normalise` holds the target's visits to
    their known total; `family` is the learner whose features it uses.
    """

    primal: float = 0.0
    dual: float = 1.0
    reward: bool = True
    positive: bool = True
    normalise: bool = True

    accepts, accepted = LeastSquares, "tabular, linear, kernel, adaptive, neural or boosting"
    claims = Claims(any_order=False)  # on features, rounding moves where the search stops

    def __post_init__(self) -> None:
        if not (0 <= self.primal < math.inf and 0 <= self.dual < math.inf):
            raise InputError("primal and dual weigh penalties. Give finite numbers, 0 or more.")

    def fit_stationary_ratio(self, fold: Fold) -> Model[Weights]:
        family, gamma = self.base.family(fold), fold.sample.gamma
        key = "sums", family  # a network gives each fold a family of its own
        sums, start = fold.total(key, family.sums), fold.total(key, family.sums, True).start
        alpha = family.minimax_weights(sums, gamma, start)[0]
        if self.positive or self.normalise or self.primal:
            alpha = self._solve(family, sums, start, alpha, fold.train)
        unconstrained = fold.model(Need("stationary_ratio", self.base))

        def predict(sample: Sample) -> Weights:
            w = sums.count * (1 - gamma) * at_rows(family, alpha, sample)
            w = w.clip(0) if self.positive else w
            # The support diagnostics do not depend on the penalties, so MWL's are reused.
            return replace(unconstrained(sample), action=w, state=w, loss=None)

        return predict

    def _solve(
        self, family: LinearFamily, sums: Sums, start: Array, alpha: Array, train: Sample
    ) -> Array:
        """Minimise from MWL's alpha. Here u = w / (N (1 - g)), and the objective is rescaled."""
        pairs, inverse, n = _pairs(family, sums, train), family.inverse(sums), sums.count
        ridge = self.primal * self.dual * pairs.counts
        gain = self.primal * self.reward * pairs.rewards / (n * (1 - train.gamma))
        masses = -(pairs.flow @ family.one)

        def weights(z: Array) -> tuple[Array, Array, Array, float]:
            moved = alpha + pairs.root @ z / math.sqrt(n)
            linear = pairs.features @ moved
            active = (linear > 0) | (not self.positive)
            total = (masses @ (linear * active) or 1.0) if self.normalise else 1.0
            return moved / total, linear * active / total, active, total

        def objective(z: Array) -> tuple[float, Array]:
            _, u, active, total = weights(z)
            q = inverse.T @ (start + pairs.flow.T @ u)
            weighted = family.apply_gram(sums, q)
            gradient = pairs.flow @ (inverse @ weighted) + ridge * u - gain
            gradient = active * (gradient - self.normalise * (gradient @ u) * masses) / total
            value = q @ weighted / 2 + u @ (ridge * u / 2 - gain)
            return n * value, math.sqrt(n) * (pairs.root.T @ (pairs.features.T @ gradient))

        options = {"maxiter": MOST_ITERATIONS, "ftol": 1e-12, "gtol": 1e-7}
        found = minimize(objective, 0 * alpha, jac=True, method="L-BFGS-B", options=options)
        return weights(found.x)[0]


def _pairs(family: LinearFamily, sums: Sums, train: Sample) -> _Pairs:
    if not isinstance(family, Features):
        counts = sums.gram.astype(float)
        flow = train.gamma * family.successors(sums) - aslinearoperator(sparse.diags_array(counts))
        root = sparse.diags_array(divide(np.ones(len(counts)), np.sqrt(counts)))
        return _Pairs(sparse.eye_array(len(counts)), flow, counts, sums.rewards, root)
    rows = np.flatnonzero(train.transition_factors)
    f = family.logged(family.encode(train, rows), train.actions[rows])
    flow = train.gamma * family.following(train, rows) - f
    sizes, axes = linalg.eigh(family.inverse(sums))
    counts = train.weighted_rows(train.transition_factors)[rows].astype(float)
    rewards, root = counts * train.logged_rewards[rows], axes * np.sqrt(sizes.clip(0))
    return _Pairs(f, counts[:, None] * flow, counts, rewards, root)
