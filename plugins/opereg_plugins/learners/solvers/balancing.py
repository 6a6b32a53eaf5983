"""Balancing weights: the marginal ratio as a linear Riesz representer, without action ratios.

They are the weights of least norm that match the target's mean features:

    mu_t = f . alpha_t,     alpha_t = G_t^-1 m_t,     m_{t+1} = sum of mu_t F(s_{t+1})

G_t sums f f^T over the rows at step t, and m_0 sums F over the initial states.

Out-of-support actions, which balancing cannot detect, are added to the state weights, so that the
diagnostics see them as lost weight.
"""

from __future__ import annotations

import numpy as np

from opereg import Fold, Sample, Weights
from opereg.plugin import Model
from opereg_plugins.learners.functions.families import weighted
from opereg_plugins.learners.functions.features import Features
from opereg_plugins.learners.functions.out_of_support import fit_out_of_support


def fit_balanced(family: Features, fold: Fold) -> Model[Weights]:
    train = fold.train
    moments, alphas = family.start(train), []
    for rows in train.rows_by_step[:-1]:
        f = family.logged(family.encode(train, rows), train.actions[rows])
        scaled = weighted(f, train.fit_weights(rows))
        gram = scaled.T @ f
        alphas.append(family.solve(gram, moments) if gram.any() else 0 * moments)
        moments = scaled @ alphas[-1] @ family.following(train, rows)

    outside = fit_out_of_support(family.encode, train)

    def predict(sample: Sample) -> Weights:
        mu = np.zeros(sample.n_steps)
        for alpha, rows in zip(alphas, sample.rows_by_step[:-1], strict=False):
            mu[rows] = family.logged(family.encode(sample, rows), sample.actions[rows]) @ alpha
        mu *= sample.censoring_survival  # or the score's IPCW would correct for censoring twice
        return Weights(
            action=mu,
            state=mu + outside(sample, np.arange(sample.n_steps)) * sample.censoring_survival,
            approximate=True,
        )

    return predict
