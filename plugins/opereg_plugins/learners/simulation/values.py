"""v_t(s), by regression on returns. Nothing is bootstrapped, so it cannot run away."""

from __future__ import annotations

from collections import deque

import numpy as np

from opereg.plugin import Array, divide
from opereg_plugins.learners.simulation.network import Network
from opereg_plugins.learners.simulation.ridge import ridge, with_constant

WIDTH, DEPTH, BATCHES = 64, 3, 500
MOST_ROWS, PENALTY = 2**15, 1e-3


class ValueNetwork:
    """Least squares on a network's last layer, clipped to the returns that it saw.

    Only if it is `trained` does that layer learn; beside a polynomial, random features serve.
    """

    def __init__(
        self,
        states: Array,
        times: Array,
        returns: Array,
        steps: int,
        trained: bool,
        rng: np.random.Generator,
    ) -> None:
        """`states` are a model's (n, k) inputs without the action; `steps` is the horizon."""
        self._steps, self._limits = steps, (returns.min(), returns.max())
        inputs = self._inputs(states, times)
        self._network = Network.random(inputs.shape[1], WIDTH, DEPTH, 1, rng)
        if trained:
            from opereg_plugins.learners.simulation.training import squared_loss, train

            targets = divide(returns - returns.mean(), returns.std())[:, None]
            networks = train(self._network, squared_loss, inputs, targets, BATCHES, rng)
            self._network = deque(networks, maxlen=1).pop()
        rows = rng.permutation(len(returns))[:MOST_ROWS]
        features = with_constant(self._network.hidden(inputs[rows]))
        self._slopes = ridge(features, returns[rows], PENALTY)

    def features(self, states: Array, times: Array) -> Array:
        return self._network.hidden(self._inputs(states, times))

    def __call__(self, states: Array, times: Array) -> Array:
        """(n,), and 0 from the horizon on."""
        values = self._slopes[0] + self.features(states, times) @ self._slopes[1:]
        return values.clip(*self._limits) * (times < self._steps)

    def _inputs(self, states: Array, times: Array) -> Array:
        return np.hstack([states, 4 * times[:, None] / self._steps - 2], dtype=np.float32)
