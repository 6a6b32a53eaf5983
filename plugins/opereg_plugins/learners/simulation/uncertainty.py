"""How far a simulated value may be off, and how much of its correction to believe."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opereg import Sample
from opereg.plugin import Array, divide
from opereg_plugins.learners.simulation.correction import Correction, discrepancies
from opereg_plugins.learners.simulation.dynamics import Dynamics
from opereg_plugins.learners.simulation.rollouts import Runs
from opereg_plugins.learners.simulation.selection import EXACT
from opereg_plugins.learners.simulation.support import Departure
from opereg_plugins.learners.simulation.values import ValueNetwork


def returns_to_go(sample: Sample) -> Array:
    """(N + 1,) the discounted return that the logs show from each row on, and last a 0."""
    returns = np.zeros(sample.n_steps + 1)
    for at in reversed(sample.rows_by_step):
        following = np.where(sample.successors[at] < sample.n_steps, sample.successors[at], -1)
        returns[at] = sample.logged_rewards[at] + sample.gamma * returns[following]
    return returns


class KnownAnswer(NamedTuple):
    """The logs hold one known answer, their own return.

    Attributes:
        gap, stderr: how far the model misses it. To first order that is the sum of e under the
            logger's own v, so the logger need not be known.
        span: the range of the logged returns from any step on.
    """

    gap: float
    stderr: float
    span: float

    @classmethod
    def of(cls, dynamics: Dynamics, sample: Sample) -> KnownAnswer:
        rng, rows, n = np.random.default_rng(0), dynamics.steps.rows, sample.n_episodes
        returns = returns_to_go(sample)
        states, times = dynamics.steps.inputs[:, : len(dynamics.states.source)], sample.steps[rows]
        v = ValueNetwork(states, times, returns[rows], sample.length, dynamics.ensemble.neural, rng)
        terms = sample.gamma**times * discrepancies(dynamics, sample, v, rng)
        gaps = -np.bincount(sample.episodes[rows], terms, n)
        return cls(float(gaps.mean()), float(gaps.std() / n**0.5), float(np.ptp(returns)))


class Weighed(NamedTuple):
    """The correction as it is applied, its (n,) influence, and the model's error beyond that."""

    correction: float
    influence: Array
    model_error: float


def weigh(correction: Correction, runs: Runs, known: KnownAnswer) -> Weighed:
    """Shrink it by its noise, against how far off the model may be, and by its weights' reach.

    What is then left out of a clear correction counts as the model's error.
    """
    terms, reach = correction
    mean, noise = terms.mean(), terms.var() / len(terms)
    # The members differ by the runs' own chance too, and by their folds' sampling error.
    apart = np.mean([it.mean() ** 2 - it.var() / len(it) for it in runs.gaps])
    variance = max(apart - noise / (len(runs.gaps) - 1), 0) + max(known.gap**2 - known.stderr**2, 0)
    prior = max(variance, mean**2 - noise)
    applied = float(reach * mean * divide(prior, prior + noise))
    variance = max(variance, (mean - applied) ** 2 - noise)
    return Weighed(applied, terms - mean, float(variance**0.5))


def doubtful_share(departure: Departure, dynamics: Dynamics) -> float:
    """Visits outside the logs count in full, and other unusual ones as far as the model errs."""
    near = max(departure.unusual - departure.outside, 0)
    return departure.outside + near * min(dynamics.error / EXACT, 1)


def unshown_share(returns: Array, rounding: float) -> float:
    """Where n runs all earn the same, 3 / n of the episodes may yet differ: the rule of three."""
    return float(3 / len(returns) * np.mean(np.abs(returns - np.median(returns)) <= rounding))
