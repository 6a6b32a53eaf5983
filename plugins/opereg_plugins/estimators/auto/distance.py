"""How far the target acts from the logs, judged without propensities."""

import numpy as np

from opereg import Sample
from opereg.plugin import divide
from opereg_plugins.estimators.auto.memory import LAGS
from opereg_plugins.learners.solvers.pooling import pooled_steps

APART, GREEDY = 1.3, 0.99


def unlike(sample: Sample) -> bool:
    """Whether its actions are continuous, greedy, or its own far more often than the logs'."""
    if sample.target.partial or sample.target.natural:  # it has no choices of its own to run
        return False
    if sample.horizon == 1 or not sample.discrete:
        return sample.horizon > 1
    own, logged = _agreements(sample)
    return own > min(APART * logged, GREEDY)


def far(sample: Sample) -> bool:
    """Whether it is so `unlike` the logs that their weights are not worth one whole episode.

    The quotient of the agreements stands for an action ratio's second moment. Over long episodes,
    continuous actions always differ enough for their ratios to multiply out of bounds.
    """
    if not unlike(sample):
        return False
    census = sample.census
    steps = census.length if census.reaches_horizon else pooled_steps(sample)
    if not sample.discrete and steps > LAGS[-1]:
        return True
    own, logged = _agreements(sample)
    return bool(census.n_episodes * min(logged / own, 1.0) ** steps < 1)


def _agreements(sample: Sample) -> tuple[float, float]:
    """How often a draw of the target's meets another, and the logged action, up to one factor."""

    def measure() -> tuple[float, float]:
        if sample.discrete:
            table, rows = sample.target.table, sample.target.rows[: sample.n_steps]
            own = np.einsum("sa,sa->s", table, table)[rows]
            return float(own.mean()), float(table[rows, sample.actions].mean())
        # The density of a Gaussian gap at 0 is in inverse proportion to its deviation.
        draws = sample.target.menu(slice(sample.n_steps))
        within = 2 * draws.var(axis=1, ddof=int(draws.shape[1] > 1)).mean(axis=0)
        between = ((draws - sample.actions[:, None]) ** 2).mean(axis=(0, 1))
        return 1.0, float(np.sqrt(divide(within, between, otherwise=1.0)).prod())

    return sample.remember(_agreements, measure)
