"""Minimax Q-function and weight learning, MQL and MWL (Uehara, Huang and Jiang, 2020).

The family is linear, and the adversary's class is its unit ball {w: E[w^2] <= 1}. MQL is then
LSTDQ, and MWL's w is the Riesz representer of the target's value.

With G = sum f f^T, C = sum f F^T, b = sum f r, m the mean of F at the start, and N transitions,
the inner maximum has a closed form:

    MQL loss = |b + g C theta - G theta|_P / sqrt(N) / (1 - g)         q = f . theta
    MWL loss = |m + g C^T alpha - G alpha|_P * sqrt(N)                 w = N (1 - g) f . alpha
"""

import math

import numpy as np

from opereg import Fold, Sample, Values, Weights
from opereg.plugin import Array, Model, chunks
from opereg_plugins.learners.functions.families import (
    CHUNK,
    LinearFamily,
    Sums,
    at_rows,
    under_target,
)


def fit_minimax_q(family: LinearFamily, sums: Sums, fold: Fold) -> Model[Values]:
    gamma = fold.sample.gamma
    theta = family.minimax_q(sums, gamma)
    limits = fold.sample.census.limits[:, 0]

    def predict(sample: Sample) -> Values:
        own = family.sums(sample)
        backup = own.rewards + gamma * (family.successors(own) @ theta)
        gap = (backup - family.apply_gram(own, theta)) / max(own.count, 1)
        q = at_rows(family, theta, sample).clip(*limits)
        v = np.concatenate(
            [
                under_target(family, theta, family.encode(sample, at), sample, at, limits)
                for at in chunks(np.arange(len(sample.points)), CHUNK)
            ]
        )
        return Values(q, v, loss=_largest(family, sums, gap) / (1 - gamma))

    return predict


def fit_minimax_weights(
    family: LinearFamily, sums: Sums, start: Array, fold: Fold
) -> Model[Weights]:
    gamma = fold.sample.gamma
    alpha, visits = family.minimax_weights(sums, gamma, start)
    rare, beyond = family.unseen(sums, [visits[None]], fold.sample)

    def predict(sample: Sample) -> Weights:
        own = family.sums(sample)
        inflow = gamma * (family.successors(own).T @ alpha) - family.apply_gram(own, alpha)
        gap = start + inflow * sums.count / max(own.count, 1)
        w = sums.count * (1 - gamma) * at_rows(family, alpha, sample)
        loss, inexact = _largest(family, sums, gap), family.approximation_error > 0
        return Weights(w, w, loss=loss, approximate=inexact, rare=rare, unseen=min(beyond, 1.0))

    return predict


def _largest(family: LinearFamily, sums: Sums, gap: Array) -> float:
    """The largest gap . theta over the functions f . theta whose mean square is 1."""
    theta = family.inverse(sums) @ gap
    return math.sqrt(sums.count * max(theta @ family.apply_gram(sums, theta), 0.0))
