"""Train a `Network` with JAX. Only this module imports it, and only once a network is needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from opereg.plugin import Array
from opereg_plugins.learners.simulation.network import Network
from opereg_plugins.learners.simulation.outputs import Layout

BATCH, BATCHES_PER_CALL = 512, 25
RATE, DECAY, WARM_UP, LARGEST_GRADIENT = 0.02, 0.05, 50, 5.0
AVERAGING = 0.05
"""The weight of the latest batch in the running mean of the network, which is what is returned."""
EVENTS = 5.0
"""The weight of an event's cross-entropy, beside a number's likelihood."""

# On these small dense networks Muon reaches Adam's error in about half the time.
_OPTIMIZER = optax.chain(
    optax.clip_by_global_norm(LARGEST_GRADIENT),
    optax.contrib.muon(RATE, weight_decay=DECAY, consistent_rms=0.2),
)

Loss = Callable[[Any, Any], Any]
"""From a batch's outputs and targets to a number. Equal losses share their compiled code."""


def squared_loss(outputs: Any, targets: Any) -> Any:
    return jnp.mean((outputs - targets) ** 2)


class Likelihood(NamedTuple):
    """Gaussians for the numbers, and cross-entropy for the events and the ending.

    Each Gaussian's term is weighted by its own deviation (beta-NLL: Seitzer et al., ICLR 2022), so
    that the hard steps, such as contacts, are neither given up nor allowed to drown the others.
    The targets say whether the next state is known, and then follow the layout of the outputs, with
    a mask of the known numbers in place of the deviations.
    """

    layout: Layout

    def __call__(self, outputs: Any, targets: Any) -> Any:
        means, log_deviations, logits, ending = self.layout.split(outputs)
        values, known, events, ended = self.layout.split(targets[:, 1:])
        log_deviations = self.layout.floored(log_deviations)
        weights = jax.lax.stop_gradient(jnp.exp(log_deviations))
        squares = ((values - means) * jnp.exp(-log_deviations)) ** 2
        total = jnp.sum(known * weights / weights.mean() * (squares / 2 + log_deviations))
        flags, *labels = zip(self.layout.groups(logits), self.layout.groups(events), strict=True)
        entropy = optax.sigmoid_binary_cross_entropy(*flags).sum(axis=1)
        entropy += sum(optax.softmax_cross_entropy(*label) for label in labels)
        entropy = targets[:, 0] @ entropy + optax.sigmoid_binary_cross_entropy(ending, ended).sum()
        return (total + EVENTS * entropy) / means.size


def train(
    network: Network,
    loss: Loss,
    inputs: Array,
    targets: Array,
    batches: int,
    rng: np.random.Generator,
) -> Iterator[Network]:
    """The network after every `BATCHES_PER_CALL` of `batches`, while the rate falls to 0."""
    inputs, targets = inputs.astype(np.float32, copy=False), targets.astype(np.float32, copy=False)
    counts = np.arange(batches - batches % -BATCHES_PER_CALL)
    rates = np.minimum((counts + 1) / WARM_UP, 1.25 * (1 - counts / len(counts))).clip(max=1)
    # Always the CPU, so that the numbers do not depend on what else is installed.
    cpu = jax.devices("cpu")[0]
    with jax.default_device(cpu):
        state = jax.device_put((network, network, _OPTIMIZER.init(network)), cpu)
    for its in rates.astype(np.float32).reshape(-1, BATCHES_PER_CALL):
        rows = rng.integers(len(inputs), size=(BATCHES_PER_CALL, BATCH))
        state = _descend(loss, state, inputs[rows], targets[rows], its)
        yield jax.device_get(state[1])


@partial(jax.jit, static_argnums=0)
def _descend(loss: Loss, state: Any, *batches: Any) -> Any:
    def step(state: Any, batch: Any) -> tuple[Any, None]:
        (network, average, moments), (inputs, targets, rate) = state, batch
        gradient = jax.grad(lambda it: loss(it(inputs), targets))(network)
        update, moments = _OPTIMIZER.update(gradient, moments, network)
        network = jax.tree.map(lambda weights, change: weights + rate * change, network, update)
        return (network, optax.incremental_update(network, average, AVERAGING), moments), None

    return jax.lax.scan(step, state, batches)[0]
