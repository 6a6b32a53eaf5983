"""The simplest model of a step that held-out episodes bear out: a polynomial, or else networks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opereg import InputError, Sample
from opereg.plugin import Array, divide, scramble, working
from opereg_plugins.learners.simulation import neural
from opereg_plugins.learners.simulation.network import Network, random_features
from opereg_plugins.learners.simulation.polynomials import Polynomial, n_terms
from opereg_plugins.learners.simulation.ridge import ridge, with_constant
from opereg_plugins.learners.simulation.states import MOST_EVENTS, States
from opereg_plugins.learners.simulation.steps import StepModel, Steps, input_code
from opereg_plugins.learners.subsamples import at_random

FOLDS, FEWEST_TESTED = 4, 150
"""Each fold must hold this many transitions."""
MOST_ROWS, MOST_TERMS, HIGHEST_DEGREE = 40_000, 250, 7
GOOD_ENOUGH, EXACT = 0.003, 0.03
"""Held-out errors, as shares of a step's usual change: one needs no higher degree, the other no
network."""
COLLISIONS = 0.01
"""The share of the largest errors that is trimmed, since collisions are not smooth."""
MOST_SEARCHED = 10
"""With more inputs than this, the nearest logged step is slow to find, and is not near."""
PROBE_PENALTY, LEARNABLE = 1e-2, 0.03
"""A network is tried if random features explain this share of a polynomial's held-out errors."""


class Ensemble(NamedTuple):
    """A model for each fold that never saw its steps, and the `best` guess, which rests on all."""

    best: StepModel
    members: Sequence[StepModel]
    name: str

    @property
    def neural(self) -> bool:
        return isinstance(self.best, neural.Neural)


class Trial:
    """The logged steps in folds, and the best polynomial, which is quick to find.

    Attributes:
        steps: every row with an outcome, in the order of the episodes' ids.
        folds: (n,) theirs. The first fold's steps judge the candidates.
        some, own: the same for the few to which polynomials are fitted.
    """

    def __init__(self, sample: Sample, states: States) -> None:
        if states.many_events:
            raise InputError(
                f"over {MOST_EVENTS} flags and labels can be simulated only if states recur."
            )
        self.states, self.inputs = states, input_code(sample, states)
        rows = at_random(sample, sample.outcome_factors > 0, sample.n_steps, 0)
        steps = self.steps = Steps.of(sample, states, self.inputs, rows)
        # Dealt out in turn, so that even a few long episodes leave no fold empty.
        units = np.unique(scramble(sample.keys), return_inverse=True)[1]
        self.folds = units[sample.episodes[rows]] % FOLDS
        if np.bincount(self.folds[steps.moved], minlength=FOLDS).min() < FEWEST_TESTED:
            raise InputError("the logs hold too few transitions to test a model on. Log more.")
        few = slice(None, None, math.ceil(len(steps) / MOST_ROWS))
        self.some, self.own = steps[few], self.folds[few]
        rng = np.random.default_rng(0)
        self.simple = None if steps.events.shape[1] else _choose_polynomial(*self.split(), rng)

    def split(self) -> tuple[Steps, Steps]:
        return self.some[self.own > 0], self.some[self.own == 0]

    @property
    def exact(self) -> bool:
        return self.simple is not None and self.simple.errors.max() < EXACT


def select(trial: Trial, rng: np.random.Generator) -> Ensemble:
    steps, folds, some, simple = trial.steps, trial.folds, trial.some, trial.simple
    every, (train, test) = range(FOLDS), trial.split()
    if simple is None or simple.leaves_something(train, test, rng):
        scales = neural.Scales(some, trial.states)
        with working("Learning the dynamics", total=len(every) * neural.CHECKS) as advance:

            def fit(fold: int) -> Network:
                parts = steps[folds != fold], steps[folds == fold]
                return neural.fit_network(*parts, scales, rng, advance)

            first = fit(0)
            if simple is None or _beats(first, scales, simple, test, rng):
                networks, held_out = (
                    [first, *map(fit, every[1:])],
                    [steps[folds == it] for it in every],
                )
                return Ensemble(*neural.ensemble(networks, held_out, scales), "neural networks")
    degree, nearest = simple.model.degree, simple.nearest
    members = [Polynomial(some[trial.own != fold], degree, nearest) for fold in every]
    return Ensemble(Polynomial(some, degree, nearest), members, f"polynomials of degree {degree}")


class _Simple(NamedTuple):
    """A polynomial, and its (c + 1,) held-out errors."""

    model: Polynomial
    nearest: bool
    errors: Array

    def leaves_something(self, train: Steps, test: Steps, rng: np.random.Generator) -> bool:
        """Whether its errors are neither negligible, nor noise that is the same everywhere."""
        if self.errors.max() < EXACT or self.nearest:
            return self.errors.max() >= EXACT
        probe = random_features(train.inputs.shape[1], rng)

        def regression(steps: Steps) -> tuple[Array, Array]:
            steps = steps[steps.moved]
            errors = steps.errors(self.model(steps.inputs, rng))[:, self.errors >= EXACT]
            features = with_constant(probe(steps.inputs))
            return features, np.hstack([errors, np.abs(errors)])

        features, errors = regression(test)
        left = errors - features @ ridge(*regression(train), PROBE_PENALTY)
        return bool(np.any(left.var(axis=0) < (1 - LEARNABLE) * errors.var(axis=0)))


def _choose_polynomial(train: Steps, test: Steps, rng: np.random.Generator) -> _Simple | None:
    """The lowest degree that is good enough or that higher ones hardly beat."""
    best, idle, width = None, 0, train.inputs.shape[1]
    for degree in range(1, HIGHEST_DEGREE + 1):
        if n_terms(width, degree) > min(MOST_TERMS, len(train) / 10):
            break
        model = Polynomial(train, degree)
        errors = held_out_errors(model, test, rng)
        idle = 0 if best is None or _clearly_less(errors, best.errors) else idle + 1
        best = best if idle else _Simple(model, False, errors)
        if idle == 2 or errors.max() < GOOD_ENOUGH:
            break
    if best is None or width > MOST_SEARCHED or best.errors.max() < GOOD_ENOUGH:
        return best
    model = Polynomial(train, best.model.degree, nearest=True)
    errors = held_out_errors(model, test, rng)
    return _Simple(model, True, errors) if _overall(errors) < _overall(best.errors) else best


def _beats(
    network: Network, scales: neural.Scales, simple: _Simple, test: Steps, rng: np.random.Generator
) -> bool:
    quiet = np.zeros((1, test.changes.shape[1]))
    errors = held_out_errors(neural.Neural([network], scales, quiet, quiet[0]), test, rng)
    return _overall(errors) < _overall(simple.errors)


def held_out_errors(model: StepModel, test: Steps, rng: np.random.Generator) -> Array:
    """(c + 1,) trimmed root mean square errors, as shares of the usual change."""
    squares = test.errors(model(test.inputs, rng)) ** 2
    moves = np.sort(squares[test.moved, :-1], axis=0)
    kept = moves[: math.ceil((1 - COLLISIONS) * len(moves))]
    usual = np.sqrt(np.mean(test.changes[test.moved] ** 2, axis=0))
    usual = np.append(usual, test.rewards.std() * (np.ptp(test.rewards) > 0))
    return divide(np.sqrt(np.append(kept.mean(axis=0), squares[:, -1].mean())), usual)


def _clearly_less(errors: Array, others: Array) -> bool:
    """Noise in one coordinate must not hide what a higher degree does for the others."""
    return _overall(errors) < 0.97 * _overall(others) or errors.max() < 0.7 * others.max()


def _overall(errors: Array) -> float:
    return float(np.exp(np.log(errors.clip(GOOD_ENOUGH / 3)).mean()))
