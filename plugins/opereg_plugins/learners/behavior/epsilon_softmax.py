"""A logistic model with a share of random actions, which also calibrates other classifiers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from opereg.plugin import Array

BATCH = 2**15
"""The (action, row) pairs handled at once: few enough to stay in the processor's cache."""
FIRST_MIXING = np.array([2.0, 0.0, 0.0])


@dataclass(frozen=True, eq=False)
class Choices:
    """n rows: (d, n) inputs, with each row's action and episode."""

    inputs: Array
    actions: Array
    episodes: Array
    n_actions: int

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: Array) -> Choices:
        inputs = self.inputs.take(np.arange(len(self))[rows], axis=1)
        return Choices(inputs, self.actions[rows], self.episodes[rows], self.n_actions)

    def mapped(self, function: Callable[[Array], Array]) -> Choices:
        """The same rows, with a function of the inputs in their place."""
        return replace(self, inputs=function(self.inputs))

    @cached_property
    def frequencies(self) -> Array:
        return np.bincount(self.actions, minlength=self.n_actions) / len(self)

    @cached_property
    def batches(self) -> list[tuple[Array, Array, Array]]:
        """Inputs, actions, and those actions' places in a flat (actions, rows) array."""
        count = -(-len(self) // max(BATCH // self.n_actions, 256))
        parts = zip(
            np.array_split(self.inputs, count, axis=1),
            np.array_split(self.actions, count),
            strict=True,
        )
        return [(inputs, a, a * len(a) + np.arange(len(a))) for inputs, a in parts]


@dataclass(frozen=True, eq=False)
class EpsilonSoftmax:
    """p(a | x) = s_0 softmax(W x + b)_a + s_1 / actions + s_2 frequency_a, s = softmax(mixing).

    It holds softmax policies, and epsilon-greedy ones as W grows. Where W is one number and x
    another classifier's logits, it is a smooth, monotone calibration of that classifier.
    """

    weights: Array
    biases: Array
    mixing: Array
    frequencies: Array

    @classmethod
    def logistic(cls, rows: Choices) -> EpsilonSoftmax:
        """Fitted to the rows' inputs."""
        # From equal biases, the frequencies would take the whole mixture before W had moved.
        biases = np.log(rows.frequencies + 1 / len(rows))
        weights = np.zeros((rows.n_actions, len(rows.inputs)))
        return cls(weights, biases - biases.mean(), FIRST_MIXING, rows.frequencies).fit(rows)

    @classmethod
    def calibration(cls, rows: Choices, frequencies: Array) -> EpsilonSoftmax:
        """Fitted to rows whose inputs are a classifier's logits."""
        return cls(np.array(1.0), np.zeros(rows.n_actions), FIRST_MIXING, frequencies).fit(rows)

    def logits(self, inputs: Array) -> Array:
        logits = np.dot(self.weights.astype(np.float32), inputs)
        logits += self.biases.astype(np.float32)[:, None]
        return logits

    def __call__(self, rows: Choices) -> Array:
        share, floor = self._mixture
        return np.concatenate(
            [share * self._softmax(x).take(at) + floor[a] for x, a, at in rows.batches]
        )

    def fit(self, rows: Choices) -> EpsilonSoftmax:
        """The penalised maximum of the likelihood, searched for from this model."""

        def unpack(theta: Array) -> EpsilonSoftmax:
            weights, biases, mixing = np.split(theta, [self.weights.size, -len(self.mixing)])
            return type(self)(weights.reshape(self.weights.shape), biases, mixing, self.frequencies)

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

    def _loss(self, rows: Choices) -> tuple[float, Array]:
        """The penalised negative log-likelihood per row, and its gradient."""
        # A ridge while the coefficients are small, then logarithmic: a boundary may grow sharp.
        size = self.weights.size + self.biases.size
        spread = 1 + ((self.weights**2).sum() + (self.biases**2).sum()) / size
        loss = size / 2 * np.log(spread)
        weights, biases = self.weights / spread, self.biases / spread
        (share, floor), inverses = self._mixture, np.zeros(len(self.biases))
        for inputs, actions, at in rows.batches:
            slope = self._softmax(inputs)
            own = share * slope.take(at)
            probabilities = own + floor[actions]
            loss -= np.log(probabilities).sum()
            inverses += np.bincount(actions, 1 / probabilities, len(inverses))
            explained = (own / probabilities).astype(np.float32)
            slope *= explained
            slope.ravel()[at] -= explained
            weights += slope @ inputs.T if self.weights.ndim else np.vdot(slope, inputs)
            biases += slope.sum(axis=1)
        # Each part of the mixture gets a pseudo-count of 1/2, so that none vanishes.
        shares = softmax(self.mixing)
        random = shares[1:] * [inverses.mean(), inverses @ self.frequencies]
        counts = np.append(len(rows) - random.sum(), random) + 0.5
        loss -= 0.5 * np.log(shares).sum()
        gradient = np.concatenate([np.ravel(weights), biases, counts.sum() * shares - counts])
        return loss / len(rows), gradient / len(rows)
