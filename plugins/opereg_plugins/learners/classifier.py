"""The behaviour as a classifier of the action, calibrated on episodes that it did not train on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier

from opereg import Behavior, InputError
from opereg.arrays import Array, distinct
from opereg.contracts import Model
from opereg.crossfit import Fold
from opereg.sample import Sample
from opereg_plugins.learners.inputs import Inputs
from opereg_plugins.learners.regressor import seeded

FEWEST_ROWS = 10
"""With fewer rows to train or to calibrate on, the actions' frequencies are used."""
CALIBRATION_SHARE = 0.25
MOST_TREE_ACTIONS = 20
"""Boosting grows one tree for each action in each round, so past this it is not tried."""
BLOCK = 2**15
"""The (action, row) pairs handled at once: few enough to stay in the processor's cache."""

Chances: TypeAlias = Callable[["_Rows"], Array]
"""A fitted model: (n,) its probability of each row's action."""
Scores: TypeAlias = Callable[[Array], Array]
"""From (d, n) inputs to (actions, n) logits."""


@dataclass(frozen=True)
class Classifier(Inputs):
    """A classifier of the action from the observation and the step, calibrated by episode.

    In Python, pass any scikit-learn classifier: `evaluate(..., behavior=LogisticRegression())`.
    By default, held-out episodes choose between constant frequencies, a logistic model with a
    share of random actions, and boosted trees on top of that model.
    """

    model: Any = None

    def fit_behavior(self, fold: Fold) -> Model[Behavior]:
        rows = fold.shared(("classifier", id(self)), lambda: self._rows(fold.sample))
        trained = fold.trained_on(fold.sample)
        fits = _Fits(rows[trained], fold.seed)
        if not fits.possible:
            fitted = fits.constant()
        elif self.model is None:
            # One choice serves every fold, so that the others fit only the model chosen.
            fitted = fold.shared(("default classifier", id(self)), fits.choose)(fits)
        else:
            fitted = fits.given(self.model)
        # n rows cannot show that an action is rarer than this.
        logged = np.log(fitted(rows).clip(1 / (trained.sum() + 1), 1))
        return lambda sample: Behavior(logged[sample.points[: sample.n_steps]])

    def _rows(self, sample: Sample) -> _Rows:
        columns = list(self.matrix(sample)[: sample.n_steps].T)
        if sample.length > 1:
            columns.append((sample.steps - sample.steps.mean()) / sample.steps.std())
        inputs = np.array(columns, np.float32).reshape(len(columns), sample.n_steps)
        positions, actions = distinct(sample.actions)
        return _Rows(inputs, actions, sample.episodes, len(positions))


@dataclass(frozen=True, eq=False)
class _Rows:
    """(d, n) inputs, with each row's action and episode."""

    inputs: Array
    actions: Array
    episodes: Array
    n_actions: int

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, mask: Array) -> _Rows:
        inputs = self.inputs.compress(mask, axis=1)
        return _Rows(inputs, self.actions[mask], self.episodes[mask], self.n_actions)

    @cached_property
    def frequencies(self) -> Array:
        return np.bincount(self.actions, minlength=self.n_actions) / len(self)

    @cached_property
    def blocks(self) -> list[tuple[Array, Array, Array]]:
        """Inputs, actions, and those actions' places in a flat (actions, rows) array."""
        count = -(-len(self) // max(BLOCK // self.n_actions, 256))
        parts = zip(
            np.array_split(self.inputs, count, axis=1),
            np.array_split(self.actions, count),
            strict=True,
        )
        return [(inputs, a, a * len(a) + np.arange(len(a))) for inputs, a in parts]


@dataclass(frozen=True, eq=False)
class _Softened:
    """p(a | x) = s_0 softmax(W x + b)_a + s_1 / actions + s_2 frequency_a, s = softmax(mixing).

    It holds softmax policies, and epsilon-greedy ones as W grows. Where W is one number and x
    another classifier's logits, it is a smooth, monotone calibration of that classifier.
    """

    weights: Array
    biases: Array
    mixing: Array
    frequencies: Array

    @classmethod
    def start(cls, weights: Array, frequencies: Array) -> _Softened:
        return cls(weights, np.zeros(len(frequencies)), np.array([2.0, 0, 0]), frequencies)

    def logits(self, inputs: Array) -> Array:
        logits = np.dot(self.weights.astype(np.float32), inputs)
        logits += self.biases.astype(np.float32)[:, None]
        return logits

    def __call__(self, rows: _Rows) -> Array:
        share, floor = self._mixture
        return np.concatenate(
            [share * self._softmax(x).take(at) + floor[a] for x, a, at in rows.blocks]
        )

    def fit(self, rows: _Rows) -> _Softened:
        """The penalised maximum of the likelihood, searched for from this model."""

        def unpack(theta: Array) -> _Softened:
            weights, biases, mixing = np.split(theta, [self.weights.size, -len(self.mixing)])
            return _Softened(weights.reshape(self.weights.shape), biases, mixing, self.frequencies)

        start = np.concatenate([self.weights.ravel(), self.biases, self.mixing])
        options = {"maxfun": 100, "ftol": 0.01 / len(rows), "gtol": 0}
        best = minimize(
            lambda theta: unpack(theta)._loss(rows),
            start,
            jac=True,
            method="L-BFGS-B",
            options=options,
        )
        return unpack(best.x)

    @cached_property
    def _mixture(self) -> tuple[float, Array]:
        shares = softmax(self.mixing)
        return shares[0], shares[1] / len(self.frequencies) + shares[2] * self.frequencies

    def _softmax(self, inputs: Array) -> Array:
        logits = self.logits(inputs)
        logits -= logits.max(axis=0)
        # The clip keeps float32 out of its subnormal range, which is many times slower.
        np.exp(logits.clip(-30, None, out=logits), out=logits)
        return np.divide(logits, logits.sum(axis=0), out=logits)

    def _loss(self, rows: _Rows) -> tuple[float, Array]:
        """The penalised negative log-likelihood per row, and its gradient."""
        # A ridge while the coefficients are small, then logarithmic: a boundary may grow sharp.
        size = self.weights.size + self.biases.size
        spread = 1 + ((self.weights**2).sum() + (self.biases**2).sum()) / size
        loss, weights, biases = (
            size / 2 * np.log(spread),
            self.weights / spread,
            self.biases / spread,
        )
        (share, floor), inverses = self._mixture, np.zeros(len(self.biases))
        for inputs, actions, at in rows.blocks:
            slope = self._softmax(inputs)
            own = share * slope.take(at)
            chances = own + floor[actions]
            loss -= np.log(chances).sum()
            inverses += np.bincount(actions, 1 / chances, len(inverses))
            explained = (own / chances).astype(np.float32)
            slope *= explained
            slope.ravel()[at] -= explained
            weights += slope @ inputs.T if self.weights.ndim else np.vdot(slope, inputs)
            biases += slope.sum(axis=1)
        # Each part of the mixture gets half an imagined row, so that none vanishes.
        shares = softmax(self.mixing)
        random = shares[1:] * [inverses.mean(), inverses @ self.frequencies]
        owned = np.append(len(rows) - random.sum(), random) + 0.5
        loss -= 0.5 * np.log(shares).sum()
        gradient = np.concatenate([np.ravel(weights), biases, owned.sum() * shares - owned])
        return loss / len(rows), gradient / len(rows)


class _Fits:
    """The models of one fold's training rows, whose episodes are split to train and calibrate."""

    def __init__(self, rows: _Rows, seed: int) -> None:
        episodes = distinct(rows.episodes)[1]
        order = np.random.default_rng(seed).permutation(episodes.max() + 1)
        spare = order[episodes] < CALIBRATION_SHARE * len(order)
        self._all, self._train, self._spare, self._seed = rows, rows[~spare], rows[spare], seed

    @property
    def possible(self) -> bool:
        """Whether there is anything for a classifier to learn from."""
        enough = min(len(self._train), len(self._spare)) >= FEWEST_ROWS
        return enough and len(self._all.inputs) > 0 and self._train.frequencies.max() < 1

    def choose(self) -> Callable[[_Fits], Chances]:
        """The simplest way to fit, unless another clearly beats it on the spare episodes."""
        best, chances = _Fits.constant, _frequencies(self._train)
        rivals: list[tuple[Any, Chances, int]] = [(_Fits.logistic, self._logistic, 0)]
        calibration = self._all.n_actions + 2
        rivals.append((_Fits.calibrated_logistic, self.calibrated_logistic(), calibration))
        if self._all.n_actions <= MOST_TREE_ACTIONS:
            rivals.append((_Fits.trees, self.trees(), calibration))
        score = self._log_likelihoods(chances)
        for way, chances, tuned in rivals:
            # A parameter tuned on the spare rows flatters the fit by about 1/2.
            rival = self._log_likelihoods(chances) - tuned / 2 / len(self._spare)
            if (rival - score).sum() > 1 + np.sqrt(len(score)) * np.std(rival - score):
                best, score = way, rival
        return best

    def constant(self) -> Chances:
        return _frequencies(self._all)

    def logistic(self) -> Chances:
        """Refitted on every row, since the spare ones showed that it needs no calibration."""
        return self._logistic.fit(self._all)

    def calibrated_logistic(self) -> Chances:
        return self._calibrated(self._logistic.logits)

    def trees(self) -> Chances:
        def extended(inputs: Array) -> Array:
            logits = self._logistic.logits(inputs)
            return np.vstack([inputs, logits - np.sort(logits, axis=0)[-2:].mean(axis=0)])

        model = HistGradientBoostingClassifier(
            learning_rate=0.3,
            max_iter=20,
            max_leaf_nodes=15,
            min_samples_leaf=40,
            l2_regularization=10,
            early_stopping=False,
            random_state=self._seed,
        )
        scores = _scores(model, replace(self._train, inputs=extended(self._train.inputs)))
        return self._calibrated(lambda inputs: scores(extended(inputs)))

    def given(self, model: Any) -> Chances:
        return self._calibrated(_scores(seeded(model, self._seed), self._train))

    @cached_property
    def _logistic(self) -> _Softened:
        weights = np.zeros((self._all.n_actions, len(self._all.inputs)))
        return _Softened.start(weights, self._train.frequencies).fit(self._train)

    def _calibrated(self, scores: Scores) -> Chances:
        def scored(rows: _Rows) -> _Rows:
            return replace(rows, inputs=scores(rows.inputs))

        calibration = _Softened.start(np.array(1.0), self._all.frequencies).fit(scored(self._spare))
        return lambda rows: calibration(scored(rows))

    def _log_likelihoods(self, chances: Chances) -> Array:
        return np.log(chances(self._spare).clip(1 / (len(self._train) + 1)))


def _frequencies(train: _Rows) -> Chances:
    return lambda rows: train.frequencies[rows.actions]


def _scores(model: Any, train: _Rows) -> Scores:
    """Fit a classifier. An action that it never saw gets its lowest score."""
    model = clone(model, safe=False)
    model.fit(train.inputs.T, train.actions)
    seen = np.unique(train.actions)

    def scores(inputs: Array) -> Array:
        if hasattr(model, "predict_proba"):
            given = np.log(model.predict_proba(inputs.T).T + 1 / len(train))
        else:
            given = model.decision_function(inputs.T).T
            given = np.array([-given, given]) / 2 if given.ndim == 1 else given
        if not np.isfinite(given).all():
            raise InputError(f"{model!r} gave scores that are not finite. Use another classifier.")
        logits = np.tile(given.min(axis=0).astype(np.float32), (train.n_actions, 1))
        logits[seen] = given
        return logits

    return scores
