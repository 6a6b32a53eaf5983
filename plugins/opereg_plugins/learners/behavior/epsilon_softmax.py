"""A logistic model with a share of random actions, which also calibrates other classifiers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from opereg.plugin import Array, divide

BATCH = 2**15
"""The (action, row) pairs handled at once: few enough to stay in the processor's cache."""
FIRST_MIXING = np.array([2.0, 0.0, 0.0])
LUCE_ROUNDS = 10


@dataclass(frozen=True, eq=False)
class Choices:
    """n rows: (d, n) inputs, with each row's action and episode, and any (actions, n) masks."""

    inputs: Array
    actions: Array
    episodes: Array
    n_actions: int
    masks: Array | None = None

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: Array) -> Choices:
        inputs = self.inputs.take(np.arange(len(self))[rows], axis=1)
        masks = None if self.masks is None else self.masks[:, rows]
        return Choices(inputs, self.actions[rows], self.episodes[rows], self.n_actions, masks)

    def mapped(self, function: Callable[[Array], Array]) -> Choices:
        """The same rows, with a function of the inputs in their place."""
        return replace(self, inputs=function(self.inputs))

    @cached_property
    def frequencies(self) -> Array:
        """Under masks, Luce's choice model: the shares if all actions were always available."""
        frequencies = counted = np.bincount(self.actions, minlength=self.n_actions) / len(self)
        if self.masks is not None:
            for _ in range(LUCE_ROUNDS):  # minorise-maximise
                exposure = np.einsum("an,n->a", self.masks, 1 / self.offered(frequencies))
                frequencies = divide(counted, exposure)
                frequencies /= frequencies.sum()
        return frequencies

    def offered(self, weights: Array) -> Array:
        """(n,) the total of (actions,) weights over those available in each row."""
        assert self.masks is not None
        return np.einsum("an,a->n", self.masks, weights)

    def chance(self, probabilities: Array) -> Array:
        """(n,) that of each row's action, in a draw by these among the available ones."""
        own = probabilities[self.actions]
        return own if self.masks is None else divide(own, self.offered(probabilities))

    @cached_property
    def batches(self) -> list[tuple[Choices, Array]]:
        """Some rows, and their actions' places in a flat (actions, rows) array."""
        count = -(-len(self) // max(BATCH // self.n_actions, 256))
        batches = []
        for rows in np.array_split(np.arange(len(self)), count):
            part = slice(rows[0], rows[-1] + 1)
            actions, masks = self.actions[part], None if self.masks is None else self.masks[:, part]
            batch = Choices(
                self.inputs[:, part], actions, self.episodes[part], self.n_actions, masks
            )
            batches.append((batch, actions * len(rows) + np.arange(len(rows))))
        return batches


@dataclass(frozen=True, eq=False)
class EpsilonSoftmax:
    """p(a | x) = s_0 softmax(W x + b)_a + s_1 / actions + s_2 frequency_a, s = softmax(mixing).

    It holds softmax policies, and epsilon-greedy ones as W grows. Where W is one number and x
    another classifier's logits, it is a smooth, monotone calibration of that classifier.
    Under action masks, each of the three parts is rescaled over the available actions.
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
        shares = softmax(self.mixing)
        own = np.concatenate([self._softmax(batch).take(at) for batch, at in rows.batches])
        return shares[0] * own + shares[1:] @ self._random(rows)

    def fit(self, rows: Choices) -> EpsilonSoftmax:
        """The penalised maximum of the likelihood, searched for from this model."""

        def unpack(theta: Array) -> EpsilonSoftmax:
            weights, biases, mixing = np.split(theta, [self.weights.size, -len(self.mixing)])
            return type(self)(weights.reshape(self.weights.shape), biases, mixing, self.frequencies)

        start = np.concatenate([self.weights.ravel(), self.biases, self.mixing])
        random = self._random(rows)
        options = {"maxfun": 100, "ftol": 0.01 / len(rows), "gtol": 0}
        best = minimize(
            lambda theta: unpack(theta)._loss(rows, random),
            start,
            jac=True,
            method="L-BFGS-B",
            options=options,
        )
        return unpack(best.x)

    def _random(self, rows: Choices) -> Array:
        """(2, n) the probability of each row's action: in a uniform draw, and by frequency."""
        even = np.full(rows.n_actions, 1 / rows.n_actions)
        return np.array([rows.chance(even), rows.chance(self.frequencies)])

    def _softmax(self, rows: Choices) -> Array:
        logits = self.logits(rows.inputs)
        if rows.masks is not None:
            logits[~rows.masks] = -np.inf
        logits -= logits.max(axis=0)
        # The clip keeps float32 out of its subnormal range, which is many times slower.
        np.exp(logits.clip(-30, None, out=logits), out=logits)
        return np.divide(logits, logits.sum(axis=0), out=logits)

    def _loss(self, rows: Choices, random: Array) -> tuple[float, Array]:
        """The penalised negative log-likelihood per row, and its gradient."""
        # A ridge while the coefficients are small, then logarithmic: a boundary may grow sharp.
        size = self.weights.size + self.biases.size
        spread = 1 + ((self.weights**2).sum() + (self.biases**2).sum()) / size
        loss = size / 2 * np.log(spread)
        weights, biases = self.weights / spread, self.biases / spread
        shares, drawn, start = softmax(self.mixing), np.zeros(2), 0
        for batch, at in rows.batches:
            slope, inputs = self._softmax(batch), batch.inputs
            own, chances = shares[0] * slope.take(at), random[:, start : start + len(at)]
            probabilities = own + shares[1:] @ chances
            loss -= np.log(probabilities).sum()
            drawn += shares[1:] * (chances @ (1 / probabilities))
            start += len(at)
            explained = (own / probabilities).astype(np.float32)
            slope *= explained
            slope.ravel()[at] -= explained
            weights += slope @ inputs.T if self.weights.ndim else np.vdot(slope, inputs)
            biases += slope.sum(axis=1)
        # Each part of the mixture gets a pseudo-count of 1/2, so that none vanishes.
        counts = np.append(len(rows) - drawn.sum(), drawn) + 0.5
        loss -= 0.5 * np.log(shares).sum()
        gradient = np.concatenate([np.ravel(weights), biases, counts.sum() * shares - counts])
        return loss / len(rows), gradient / len(rows)
