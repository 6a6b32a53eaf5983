"""q from multi-step returns (Munos et al. 2016). Going backward, q_t is the regression of

    y_t = r_t + g v_{t+1}(s_{t+1}) + g c_{t+1} (y_{t+1} - q_{t+1}(s_{t+1}, a_{t+1}))

on (s_t, a_t). The added term has mean 0 where q_{t+1} is right, and elsewhere it undoes part of
the error, at a cost in variance. With c = 0 this is fitted Q evaluation.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from opereg import Fold, InputError, Sample, Values
from opereg.plugin import Array, Model, why_no_ratio
from opereg_plugins.learners.solvers.backward import fit_backward
from opereg_plugins.learners.solvers.forward import log_action_ratio
from opereg_plugins.learners.stepwise import StepwiseLearner
from opereg_plugins.learners.wrapper import FamilyWrapper


@dataclass(frozen=True)
class _Traced(FamilyWrapper, ABC):
    trace: float = 0.9

    accepts, accepted = StepwiseLearner, "a learner that fits q step by step, such as linear"

    def __post_init__(self) -> None:
        if not 0 <= self.trace <= 1:
            raise InputError(f"trace is {self.trace}. Give a lambda from 0 to 1.")

    @abstractmethod
    def log_traces(self, fold: Fold) -> Array:
        """(N,) log(c_t / lambda) at the training rows."""

    def fit_q(self, fold: Fold) -> Model[Values]:
        family, train = self.base.family(fold), fold.train
        traces = self.trace * np.exp(self.log_traces(fold))
        carried = np.zeros(len(train.points))  # c (y - q), and 0 where no action was logged

        def fit(
            step: int,
            states: Array,
            actions: Array,
            targets: Array,
            later: Any,
            weights: Array | None,
        ) -> Any:
            rows = train.rows_by_step[step]
            ahead = train.at_next(carried[train.successors[rows]], rows)
            returns = targets + train.gamma * ahead
            parameters = family.fit(states, actions, returns, later, weights)
            q = family.at(parameters, states, actions).clip(*train.census.limits[:, step])
            carried[rows] = traces[rows] * (returns - q) * train.residual_factors[rows]
            return parameters

        return fit_backward(family, train, fit)


@dataclass(frozen=True)
class Retrace(_Traced):
    """q from multi-step returns with c = lambda min(1, eta).

    Options: `trace` is lambda; `family` is the learner whose regressions it uses.
    """

    def choose(self, role: str, sample: Sample) -> Self:
        if why := why_no_ratio(sample):
            raise InputError(f"retrace cuts its returns by action ratios, but {why}.")
        return super().choose(role, sample)

    def log_traces(self, fold: Fold) -> Array:
        return np.minimum(log_action_ratio(fold)(fold.train), 0.0)


@dataclass(frozen=True)
class TreeBackup(_Traced):
    """q from multi-step returns with c = lambda pe(a | s), which needs no propensities.

    Options: `trace` is lambda; `family` is the learner whose regressions it uses.
    """

    def choose(self, role: str, sample: Sample) -> Self:
        if not sample.discrete:
            raise InputError(
                "tree-backup cuts its returns by the probability of the logged action, which is 0 "
                "for a continuous one. Use retrace."
            )
        return super().choose(role, sample)

    def log_traces(self, fold: Fold) -> Array:
        return np.asarray(fold.train.target.log_probabilities)
