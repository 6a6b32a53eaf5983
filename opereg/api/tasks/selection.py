"""How well an order of policies serves someone who picks from its top, where the truth is known.

`truths` and `scores` are (K,). A higher score ranks first, and a NaN last.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from opereg.base.arrays import Array


def best_first(scores: Array) -> Array:
    return np.argsort(-np.asarray(scores, float), kind="stable")


def regret(truths: Array, scores: Array, k: int) -> float:
    """The best true value, minus the best among the top k."""
    return float(truths.max() - truths[best_first(scores)[:k]].max())


def spearman(truths: Array, scores: Array) -> float:
    """The correlation of ranks, in which ties share theirs; 0 if either side is all tied."""
    from scipy.stats import rankdata  # slow to import

    ranks = rankdata([truths, np.where(np.isnan(scores), -np.inf, scores)], axis=1)
    return float(np.corrcoef(ranks)[0, 1]) if np.ptp(ranks, axis=1).all() else 0.0


def sharpe_ratio(truths: Array, scores: Array, k: int, logged: float) -> float:
    """(best - logged) / sd over the top k's true values; NaN if those are all the same.

    `logged` is the logging policy's value, and the sd divides by k (Kiyohara et al. 2024).
    """
    top = truths[best_first(scores)[:k]]
    return float((top.max() - logged) / top.std()) if np.ptp(top) else math.nan


@dataclass(frozen=True, eq=False, kw_only=True)
class Selection:
    """One way of ranking the candidates, on the logs of one size. Figures are means over the logs.

    Attributes:
        truths: (K,) the candidates' true values.
        logged: the logging policy's.
        scores: (logs, K) what it ranked by; NaN where it had no answer.
    """

    setting: str
    estimator: str
    episodes: int
    truths: Array
    logged: float
    scores: Array

    @property
    def spearman(self) -> float:
        return float(np.mean([spearman(self.truths, scores) for scores in self.scores]))

    def regret(self, k: int = 1) -> float:
        return float(np.mean([regret(self.truths, scores, k) for scores in self.scores]))

    def sharpe_ratio(self, k: int) -> float:
        ratios = [sharpe_ratio(self.truths, scores, k, self.logged) for scores in self.scores]
        return float(np.mean(ratios))

    def to_dict(self) -> dict[str, Any]:
        """The lists run over k, from 1."""
        ks = range(1, len(self.truths) + 1)
        return {
            "setting": self.setting,
            "estimator": self.estimator,
            "episodes": self.episodes,
            "spearman": self.spearman,
            "regret": [self.regret(k) for k in ks],
            "sharpe_ratio": [self.sharpe_ratio(k) for k in ks],
        }
