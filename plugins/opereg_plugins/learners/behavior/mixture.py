"""The behaviour of several loggers as one: their mixture, in proportion to their episodes.

A logger's own propensities weigh rightly only if it takes all that the target does. The mixture,
which is the balance heuristic of multiple importance sampling, needs only some logger to.
"""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri

from opereg import Behavior, Fold, InputError, Sample
from opereg.plugin import Array, Model, Tags
from opereg_plugins.learners.behavior.logged import Logged
from opereg_plugins.learners.observations.inputs import Inputs

SIGNIFICANT = 3.0
"""The standard errors by which a logger's ratios must fall short of what it should reach."""
EXPECTED = 5
"""A logger never takes an action that it lacks, if all loggers' rate would give it this many."""
FALSE_ALARMS = 1e-3


@dataclass(frozen=True)
class Mixture:
    """pb(a_0..a_t) = sum_k rho_k pb_k(a_0..a_t), where logger k made a share rho_k of the episodes.

    On one step, the acting logger's propensity can stand in for that of each other logger that
    ever takes the action. Needs loggers that served the same population.
    """

    tags = Tags(streams=("behavior",), sample_weights=True)

    def choose(self, role: str, sample: Sample) -> Mixture | Logged:
        if sample.loggers is None or sample.log_propensities is None:
            return Logged().choose(role, sample)
        if sample.loggers.log_propensities is None and sample.horizon > 1:
            raise InputError(
                "over several steps, a mixture needs each logger's probability of every action. "
                "Add columns propensity_<logger>, or leave behavior unset."
            )
        return self

    def fit_behavior(self, fold: Fold) -> Model[Behavior]:
        counts, takes = fold.total(self, _episodes, held_out=True), _reach(fold.sample).takes

        def predict(sample: Sample) -> Behavior:
            assert sample.loggers is not None
            names, codes, known = sample.loggers.at(sample.points[: sample.n_steps])
            mixed = []
            for name, count in counts.items():
                column = names.index(name) if name in names else -1
                if known is None:
                    able = (codes == column) | (takes[name][sample.actions] if name in takes else 1)
                    logs = np.where(able, np.asarray(sample.log_propensities), -np.inf)
                else:
                    logs = known[:, column]
                mixed.append(np.log(count / counts.total()) + sample.cumulative(logs))
            so_far = logsumexp(mixed, axis=0)
            return Behavior(so_far - sample.previous(so_far, first=0.0))

        return predict


def weighing(sample: Sample) -> Literal["own", "mixture", "estimated"]:
    """Which propensities weigh these logs rightly."""
    if sample.log_propensities is None:
        return "estimated"
    if sample.loggers is None or np.ptp(sample.loggers.codes) == 0:
        return "own"
    reach, known = _reach(sample), sample.loggers.log_propensities is not None
    stands_in = reach.takes and not reach.holes and sample.horizon == 1
    if (known or stands_in) and _one_population(sample):
        return "mixture"
    estimable = not sample.target.partial and sample.target.features is None
    return "estimated" if (reach.takes or reach.holes) and estimable else "own"


class _Reach(NamedTuple):
    """What the loggers leave out.

    Attributes:
        takes: (actions,) flags for each logger that never takes some action which another does.
        holes: whether one leaves out more of what the target does, as a greedy logger would.
    """

    takes: dict[str, Array]
    holes: bool


def _reach(sample: Sample) -> _Reach:
    return sample.remember(_Reach, lambda: _measure_reach(sample))


def _measure_reach(sample: Sample) -> _Reach:
    assert sample.loggers is not None
    takes: dict[str, Array] = {}
    target, holes = sample.target, False
    if target.log_probabilities is None:
        return _Reach(takes, holes)
    ratios = np.exp((target.log_probabilities - sample.log_propensities).clip(max=200))
    for code in np.unique(sample.loggers.codes):
        rows = np.flatnonzero(sample.loggers.codes == code)
        short = _falls_short(ratios[rows] - 1)
        if sample.discrete:
            every, own = (
                np.bincount(it, minlength=sample.n_actions)
                for it in (sample.actions, sample.actions[rows])
            )
            never = (own == 0) & (short | (every * len(rows) >= EXPECTED * sample.n_steps))
            missed = (target.table @ never.astype(target.table.dtype))[target.rows[rows]]
            if np.any(never & (every > 0)) and missed.any():
                takes[sample.loggers.names[code]] = ~never
            short = _falls_short(ratios[rows] - 1 + missed)
        holes |= short
    return _Reach(takes, holes)


def _falls_short(gaps: Array) -> bool:
    return bool(gaps.mean() < -max(SIGNIFICANT * gaps.std() / np.sqrt(len(gaps)), 1e-6))


def _one_population(sample: Sample) -> bool:
    """Whether no number in the first observation tells one logger's episodes from the rest."""
    assert sample.loggers is not None
    with suppress(InputError):  # the observation is too wide to test
        x, codes = Inputs().matrix(sample)[sample.first], sample.loggers.codes[sample.first]
        x, loggers = x - x.mean(axis=0), np.unique(codes)
        critical = -ndtri(FALSE_ALARMS / max(2 * x.shape[1] * len(loggers), 1))
        for own in (codes == code for code in loggers):
            spread = np.sqrt(len(x) * own.var()) * x.std(axis=0)
            # A label of few rows is far from normal, so its largest value is no evidence.
            if np.any(np.abs(own @ x) > critical * spread + np.abs(x).max(axis=0)):
                return False
    return True


def _episodes(sample: Sample) -> Counter[str]:
    assert sample.loggers is not None
    names, codes, _ = sample.loggers
    counts = np.bincount(codes[sample.points[sample.first]], sample.weights, len(names))
    return +Counter(dict(zip(names, counts.tolist(), strict=True)))
