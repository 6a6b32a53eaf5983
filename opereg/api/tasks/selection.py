"""How well an order of policies serves someone who picks from its top, given the truth."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from opereg.base.arrays import Array


def spearman(truths: Array, scores: Array) -> float:
    """The correlation of (K,) ranks, in which ties share theirs; 0 if either side is all tied."""
    from scipy.stats import rankdata  # slow to import

    ranks = rankdata([truths, np.where(np.isnan(scores), -np.inf, scores)], axis=1)
    return float(np.corrcoef(ranks)[0, 1]) if np.ptp(ranks, axis=1).all() else 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Selection:
    """One way of ranking the candidates, on the logs of one size. Figures are means over the logs.

    Attributes:
        truths: (K,) the candidates' true values.
        logged: the logging policy's.
        scores: (logs, K) what it ranked by, highest first; NaN, and last, where it had no answer.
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
        """The best true value, minus the best among the top k."""
        return float(np.mean(self.truths.max() - self._top(k).max(axis=1)))

    def sharpe_ratio(self, k: int) -> float:
        """(best - logged) / sd over the top k's true values; NaN if those are all the same.

        The sd divides by k (Kiyohara et al. 2024).
        """
        top = self._top(k)
        if not np.ptp(top, axis=1).all():
            return math.nan
        return float(np.mean((top.max(axis=1) - self.logged) / top.std(axis=1)))

    def _top(self, k: int) -> Array:
        """(logs, k) the true values of the candidates that it ranked highest."""
        return self.truths[np.argsort(-self.scores, kind="stable")[:, :k]]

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
