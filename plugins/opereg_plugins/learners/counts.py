"""The behaviour as the frequency of each action in each state."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, logsumexp

from opereg import Behavior
from opereg.arrays import Array, distinct
from opereg.contracts import Model
from opereg.crossfit import Fold
from opereg.sample import Sample
from opereg_plugins.learners.inputs import Inputs

CONCENTRATIONS = 4.0 ** np.arange(-4, 5)
"""Dirichlet priors on a state's action probabilities, from nearly greedy to nearly uniform."""
ODDS_TO_SPLIT = 100
"""The Bayes factor at which the steps are counted apart."""


@dataclass(frozen=True)
class Counts(Inputs):
    """Action frequencies in each state, for logs whose states recur.

    If the training episodes took a row's action in k of n visits to its state, a training row gets
    k / n and a held-out row (k + 1) / (n + 1). The latter is never 0, and its inverse has mean
    (1 - (1 - p)^(n + 1)) / p, which tends to 1 / p exponentially fast.

    `by_step` counts each step apart, for a behaviour that changes with the step. By default it is
    on where that makes the logged actions far more likely.
    """

    by_step: bool | None = None

    def fit_behavior(self, fold: Fold) -> Model[Behavior]:
        cells, choices = fold.shared(("counts", id(self)), lambda: self._number(fold.sample))
        trained = fold.trained_on(fold.sample)
        visits, taken = np.bincount(cells, trained), np.bincount(choices, trained)

        def predict(sample: Sample) -> Behavior:
            rows = sample.points[: sample.n_steps]
            itself = ~trained[rows]
            return Behavior(
                np.log((taken[choices[rows]] + itself) / (visits[cells[rows]] + itself))
            )

        return predict

    def _number(self, sample: Sample) -> tuple[Array, Array]:
        """(N,) each row's cell, and its (cell, action), both numbered from 0."""
        actions = distinct(sample.actions)[1]
        states = self.codes(sample)[: sample.n_steps]
        pooled = states, _pairs(states, actions)
        if self.by_step is False:
            return pooled
        cells = _pairs(states, sample.steps)
        split = cells, _pairs(cells, actions)
        n_actions = actions.max() + 1
        gain = _log_evidence(*split, n_actions) - _log_evidence(*pooled, n_actions)
        return split if self.by_step or gain > np.log(ODDS_TO_SPLIT) else pooled


def _pairs(first: Array, second: Array) -> Array:
    return distinct(first * (second.max() + 1) + second)[1]


def _log_evidence(cells: Array, choices: Array, n_actions: int) -> float:
    """The log Dirichlet-multinomial likelihood of the actions, summed over the concentrations."""

    def log_rising(codes: Array, prior: Array) -> Array:
        sizes, repeats = np.unique(np.bincount(codes), return_counts=True)
        return repeats @ (gammaln(sizes[:, None] + prior) - gammaln(prior))

    each = log_rising(choices, CONCENTRATIONS) - log_rising(cells, n_actions * CONCENTRATIONS)
    return float(logsumexp(each))
