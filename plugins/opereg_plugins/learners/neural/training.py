"""Train a network by squared loss, with early stopping on validation episodes.

Each outcome is predicted as h(s) W c(a), with h the last hidden layer. That is the form that least
squares then fits, so the layer learns what least squares needs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from opereg import Sample
from opereg.plugin import Array, chunks, divide, working
from opereg_plugins.learners.neural.network import Network
from opereg_plugins.learners.subsamples import shuffled_episodes

VALIDATE_ONE_IN = 5
PATIENCE, PROGRESS = 3, 1e-3
"""Training stops after this many epochs that explain no further such share of the variance."""
LEARNING_RATE, DECAY = 2e-3, 0.05
BATCHES, SMALLEST_BATCH, LARGEST_BATCH = 32, 16, 256

Outcomes: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
"""From the hidden layer at the points, and a mask of the episodes that may be fitted, to (N, j)
outcomes that decide when to stop, and (N, k) auxiliary ones that only shape the layer."""


def train(network: Network, sample: Sample, codes: Array, outcomes: Outcomes, epochs: int) -> None:
    """Leave `network` at its best epoch. `codes` is (N, c), and outcomes are renewed each epoch."""
    torch = network.torch
    validation = shuffled_episodes(sample) % VALIDATE_ONE_IN == 1
    fitted, judged = np.flatnonzero(~validation), validation if validation.any() else ~validation
    size = int(np.clip(len(fitted) // BATCHES, SMALLEST_BATCH, LARGEST_BATCH))

    def renewed() -> tuple[Array, Array, int]:
        hidden = network.hidden(sample.points)
        main, auxiliary = outcomes(hidden, ~validation[sample.first])
        main, auxiliary = (it - it[fitted].mean(axis=0) for it in (main, auxiliary))
        total = np.sqrt(np.square(auxiliary[fitted]).sum() / len(fitted))
        scaled = np.hstack([divide(main, main[fitted].std(axis=0)), divide(auxiliary, total)])
        return hidden[: sample.n_steps], scaled, main.shape[1]

    _, targets, n_main = renewed()
    head = network.dense(network.width, targets.shape[1] * codes.shape[1], gain=0.1)
    optimizer = torch.optim.AdamW(network.weights, LEARNING_RATE, weight_decay=DECAY)

    def errors(hidden: Any, rows: Array) -> Any:
        slopes = head(hidden).unflatten(1, (-1, codes.shape[1]))
        predicted = (slopes * network.tensor(codes[rows])[:, None]).sum(dim=2)
        return (predicted - network.tensor(targets[rows])).square().mean(dim=0)

    best, least, waited = network.weights, np.inf, 0
    with working("Training the network") as advance:
        for _ in range(epochs):
            with torch.enable_grad():
                for rows in chunks(network.rng.permutation(fitted), size):
                    optimizer.zero_grad()
                    errors(network(sample.points[rows]), rows).sum().backward()
                    optimizer.step()
            hidden, targets, _ = renewed()
            with torch.no_grad():
                loss = float(errors(network.tensor(hidden[judged]), judged)[:n_main].mean())
            waited = 0 if loss < least - PROGRESS else waited + 1
            if loss < least:
                best, least = [weight.detach().clone() for weight in network.weights], loss
            advance()
            if waited == PATIENCE:
                break
    for weight, kept in zip(network.weights, best, strict=True):
        weight.data = kept.data
