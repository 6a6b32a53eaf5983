"""The marginal ratio without action ratios: the least weights that balance the target's features.

    mu_t = f . alpha_t,     alpha_t = G_t^-1 m_t,     m_{t+1} = sum of mu_t F(s_{t+1})

G_t sums f f^T over the rows at step t, and m_0 sums F over the initial states.

Out-of-support actions, which these weights do not notice, count as weight lost.
"""

from __future__ import annotations

import numpy as np

from opereg import Fold, Sample, Weights
from opereg.plugin import Model
from opereg_plugins.learners.functions.features import Features
from opereg_plugins.learners.functions.strays import fit_strays


def fit_balanced(family: Features, fold: Fold) -> Model[Weights]:
    train = fold.train
    moments, alphas = family.start(train), []
    for rows in train.rows_by_step[:-1]:
        f = family.logged(family.encode(train, rows), train.actions[rows])
        alphas.append(family.solve(f.T @ f, moments))
        moments = f @ alphas[-1] @ family.following(train, rows)

    strays = fit_strays(family.encode, train)

    def predict(sample: Sample) -> Weights:
        mu = np.zeros(sample.n_steps)
        for alpha, rows in zip(alphas, sample.rows_by_step[:-1], strict=False):
            mu[rows] = family.logged(family.encode(sample, rows), sample.actions[rows]) @ alpha
        mu *= sample.censoring_survival  # balancing has made up for cuts, as the score will again
        return Weights(
            action=mu,
            state=mu + strays(sample, np.arange(sample.n_steps)) * sample.censoring_survival,
            approximate=True,
        )

    return predict
