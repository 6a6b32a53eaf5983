"""The behaviour as the frequency of each action in each state."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import gammaln, logsumexp

from opereg import Behavior, Claims, Fold, InputError, Sample
from opereg.plugin import Array, Model, Tags, distinct, scramble
from opereg_plugins.learners.observations.catalog import Tally
from opereg_plugins.learners.observations.inputs import Inputs

CONCENTRATIONS = 4.0 ** np.arange(-4, 5)
"""Dirichlet priors on a state's action probabilities, from nearly greedy to nearly uniform."""
ODDS_TO_SPLIT = 100
"""The Bayes factor at which visits to a state are counted apart."""


@dataclass(frozen=True)
class Counts(Inputs):
    """Action frequencies in each state, for logs whose states recur.

    If the training episodes took a row's action in k of n visits to its state, a training row gets
    k / n and a held-out row (k + 1) / (n + 1). The latter is never 0, and its inverse has mean
    (1 - (1 - p)^(n + 1)) / p, which tends to 1 / p exponentially fast.

    Visits are counted apart by the last action, and by the step, where that makes the logged
    actions far more likely. `by_step` settles the latter.
    """

    by_step: bool | None = None

    @property
    def claims(self) -> Claims:
        return Claims(exact=not self.encoder)

    @property
    def tags(self) -> Tags:
        return replace(super().tags, streams=("behavior",), sample_weights=True)

    def choose(self, role: str, sample: Sample) -> Counts:
        if not sample.discrete:
            raise InputError("counting needs discrete actions. Use the density learner.")
        if not self.settles_masks(sample):
            raise InputError("the available actions vary within a state. Use the classifier.")
        return self

    def fit_behavior(self, fold: Fold) -> Model[Behavior]:
        split, trained_on = fold.shared(self, lambda: self._splits(fold.sample)), fold.trained_on

        def keys(sample: Sample) -> tuple[Array, Array]:
            """(2, C) the keys of the block's choices and of their cells, and each row's choice."""

            def of_block(block: Sample) -> tuple[Array, Array]:
                context = _context(block, *split)
                rows, codes = distinct(
                    _pairs(_pairs(self.codes(block)[: block.n_steps], context), block.actions)
                )
                cells = scramble(self.hashes(block)[rows], context[rows])
                return np.array([scramble(cells, block.actions[rows]), cells]), codes

            hashes, codes = sample.of_block((self, split), of_block)
            return hashes, codes[sample.points[: sample.n_steps]]

        def count(sample: Sample) -> Tally:
            hashes, codes = keys(sample)
            counts = np.bincount(codes, sample.row_weights, len(hashes[0]))
            return Tally.of(hashes.ravel(), np.tile(counts, 2))

        tally = fold.total((self, "tally"), count)

        def predict(sample: Sample) -> Behavior:
            hashes, codes = keys(sample)
            taken, visits = tally[hashes][:, codes] + sample.weighted_rows(~trained_on(sample))
            return Behavior(np.log(taken / visits))

        return predict

    def _splits(self, sample: Sample) -> tuple[bool, bool]:
        """Whether to count apart by the step, and by the last action."""
        actions = distinct(sample.actions)[1]
        states = distinct(self.codes(sample)[: sample.n_steps])[1]

        def evidence(split: tuple[bool, bool]) -> float:
            cells = _pairs(states, _context(sample, *split))
            found = _log_evidence(cells, _pairs(cells, actions), actions.max() + 1)
            return found - sum(split) * np.log(ODDS_TO_SPLIT)

        by_step = (False, True) if self.by_step is None else (self.by_step,)
        return max(product(by_step, (False, True)), key=evidence)


def _context(sample: Sample, by_step: bool, by_action: bool) -> Array:
    """(N,) a number for what sets visits to one state apart."""
    last = sample.previous(sample.actions + 1, first=0) if by_action else 0
    return sample.steps * by_step * (1 + by_action * sample.n_actions) + last


def _pairs(first: Array, second: Array) -> Array:
    return distinct(first * (second.max() + 1) + second)[1]


def _log_evidence(cells: Array, choices: Array, n_actions: int) -> float:
    """The log Dirichlet-multinomial likelihood of the actions, summed over the concentrations."""

    def log_rising(codes: Array, prior: Array) -> Array:
        sizes, repeats = np.unique(np.bincount(codes), return_counts=True)
        return repeats @ (gammaln(sizes[:, None] + prior) - gammaln(prior))

    each = log_rising(choices, CONCENTRATIONS) - log_rising(cells, n_actions * CONCENTRATIONS)
    return float(logsumexp(each))
