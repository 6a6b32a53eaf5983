"""The q that minimises the variance of dr, for the more robust doubly robust estimator (MRDR).

Adding f . delta to q subtracts sum_t x_t . delta from dr's score, where

    x_t = g^t (nu_t f(s_t, a_t) - nu_{t-1} F(s_t))

has mean 0 given the past. So the steps' x are uncorrelated, and the variance is least where delta
is the regression of the score's remaining terms, sum_{k >= t} g^k nu_k e_k, on x_t. That needs
only the logged action's propensity, and so serves continuous actions too.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import RidgeCV

from opereg import Fold, Sample, Values
from opereg.plugin import Model
from opereg.score import chained, residuals
from opereg_plugins.learners.functions.families import at_rows, under_target
from opereg_plugins.learners.least_squares import Adaptive, Linear
from opereg_plugins.learners.solvers.forward import log_action_ratio
from opereg_plugins.learners.wrapper import FamilyWrapper

RIDGES = np.logspace(-6, 3, 10)
"""The penalties that leave-one-out cross-validation chooses from, for x whose squares sum to 1."""


@dataclass(frozen=True)
class LeastVariance(FamilyWrapper):
    """The evaluation's own q, plus one function of the `family` for all steps."""

    accepts, accepted = Linear | Adaptive, "linear, kernel or adaptive"

    def fit_q(self, fold: Fold) -> Model[Values]:
        family, train, plain = self.base.family(fold), fold.train, fold.model("q")
        nu = chained(train, train.cumulative(log_action_ratio(fold)(train)))
        scale = train.discounts / train.censoring_survival
        terms = scale * nu.action * residuals(train, plain(train))
        to_come = train.episode_sum(terms)[train.episodes] - train.cumulative(terms) + terms
        rows = np.arange(train.n_steps)
        x = (scale * nu.action)[:, None] * family.logged(family.encode(train, rows), train.actions)
        x -= (scale * nu.state)[:, None] * family.expected(train, rows)
        x /= (size := np.linalg.norm(x) or 1.0)
        delta = RidgeCV(RIDGES, fit_intercept=False).fit(x, to_come, train.row_weights).coef_ / size

        def predict(sample: Sample) -> Values:
            values, points = plain(sample), np.arange(len(sample.points))
            added = under_target(family, delta, family.encode(sample, points), sample, points)
            return Values(values.q + at_rows(family, delta, sample), values.v + added)

        return predict
