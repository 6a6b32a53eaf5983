from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from opereg import Claims, Values
from opereg.plugin import Tags
from opereg.score import chained, plug_in, score

EDGE = 1e-4
"""Keeps q this share of its range from each limit, where the logit is infinite."""


@dataclass(frozen=True)
class LTMLE:
    """Longitudinal targeted maximum likelihood (van der Laan and Gruber, Int. J. Biostat. 8, 2012).

    From the last step back, logit q*_t = logit q_t + eps_t, with q scaled to its possible range.
    eps_t solves sum nu_t (r_t + g v*_{t+1} - q*_t) = 0, so the efficient influence function has
    mean 0. The estimate is the mean of v*_0, which is always a possible value.
    Needs right propensities or a right q.
    """

    tags = Tags(propensities=True)
    claims = Claims(robust_to=("q", "ratio"))

    def needs(self, sample):
        sample.census.require_whole_episodes()
        return ["q", "behavior"]

    def estimate(self, sample, nuisances):
        nu = chained(sample, nuisances.log_cumulative_ratio)
        menu = sample.target.menu(slice(None)).swapaxes(0, 1)
        on_menu = np.column_stack([nuisances.q_at(actions) for actions in menu])  # (M, k)
        q, v = nuisances.q.q.copy(), nuisances.q.v.copy()
        for step in reversed(range(sample.length)):
            rows, points = sample.rows_by_step[step], sample.points_by_step[step]
            ahead = sample.following(v[sample.successors[rows]], v[rows], rows)
            outcomes = sample.rewards[rows] + sample.gamma * ahead * (step + 1 < sample.horizon)
            weights = nu.action[rows] / sample.censoring_survival[rows]
            move = fluctuation(q[rows], outcomes, weights, *sample.census.limits[:, step])
            q[rows], v[points] = move(q[rows]), sample.target.mean(move(on_menu[points]), points)
        return plug_in(float(v[sample.starts].mean()), score(sample, nu, Values(q, v)))


def fluctuation(q, outcomes, weights, low, high):
    """The map from q to q*, by a weighted logistic regression with logit q as its offset."""
    if not (weights.any() and low < high):
        return lambda q: q

    def moved(q, eps):
        share = np.clip((q - low) / (high - low), EDGE, 1 - EDGE)
        return low + (high - low) * expit(logit(share) + eps)

    def gap(eps):
        return weights @ (outcomes - moved(q, eps))

    # Where the outcomes' mean lies at a limit, the likelihood rises without end.
    eps = brentq(gap, -40, 40) if gap(-40) > 0 > gap(40) else 40 * np.sign(gap(0))
    return lambda q: moved(q, eps)
