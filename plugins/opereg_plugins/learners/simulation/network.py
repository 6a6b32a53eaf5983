"""A residual network. Its one forward pass serves numpy, and JAX while it trains."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from opereg.plugin import Array

RANDOM_FEATURES = 128


class Layer(NamedTuple):
    weights: Any
    bias: Any

    def __call__(self, x: Any) -> Any:
        return x @ self.weights + self.bias


class Network(NamedTuple):
    layers: tuple[Layer, ...]
    head: Layer

    @classmethod
    def random(
        cls, inputs: int, width: int, depth: int, outputs: int, rng: np.random.Generator
    ) -> Network:
        """Its outputs start at 0, and its hidden layer already serves as random features."""

        def layer(before: int, after: int, gain: float = 1.0) -> Layer:
            weights = rng.standard_normal((before, after), np.float32)
            return Layer(
                gain / before**0.5 * weights, gain / 2 * rng.standard_normal(after, np.float32)
            )

        layers = [layer(*sizes) for sizes in pairwise([inputs, *[width] * depth])]
        return cls(tuple(layers), layer(width, outputs, gain=0.0))

    def hidden(self, x: Any) -> Any:
        """(n, width) the last hidden layer."""
        hidden = _silu(self.layers[0](x.astype(np.float32, copy=False)))
        for layer in self.layers[1:]:
            hidden = hidden + _silu(layer(hidden))
        return hidden

    def __call__(self, x: Any) -> Any:
        return self.head(self.hidden(x))


def random_features(inputs: int, rng: np.random.Generator) -> Callable[[Array], Array]:
    """An untrained layer on so many standardised inputs, for regressions that must be flexible."""
    network = Network.random(inputs, RANDOM_FEATURES, 1, 0, rng)
    return lambda x: network.hidden(2 * x)


def _silu(x: Any) -> Any:
    """x sigmoid(x), by way of tanh, which numpy computes several times as fast."""
    half = x / 2
    return half + half * x.__array_namespace__().tanh(half)
