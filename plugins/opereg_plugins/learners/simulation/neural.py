"""The flexible model of a step: networks on what a linear model leaves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import expit

from opereg.plugin import Array, divide
from opereg_plugins.learners.simulation.network import Network
from opereg_plugins.learners.simulation.outputs import Layout
from opereg_plugins.learners.simulation.ridge import ridge, with_constant
from opereg_plugins.learners.simulation.states import States
from opereg_plugins.learners.simulation.steps import Forecast, Steps

WIDTH, DEPTH = 96, 5
EPOCHS, FEWEST_BATCHES, MOST_BATCHES = 40, 500, 4000
CHECKS, PATIENCE, CHECKED = 20, 4, 4096
"""Training is checked this often, on this many held-out steps, and stops once it overfits."""
PENALTY, REWEIGHTINGS = 1e-4, 5
MOST_DEVIATIONS = 8.0
"""A residual counts for this many of its deviations at most."""


class Scales:
    """From the networks' standardised numbers to changes and rewards, and back.

    All networks share them, and they are too few to carry one episode's outcomes.
    """

    def __init__(self, steps: Steps, states: States) -> None:
        self.layout = Layout(len(states.numbers) + 2, states.switches, states.label_sizes)
        moved = steps[steps.moved]
        linear = _robust(with_constant(moved.inputs), moved.outputs)
        self._linear = np.column_stack([linear, np.zeros(len(linear))])
        self._linear[0, -1] = steps.rewards[steps.ended].mean() if steps.ended.any() else 0.0
        rest, known = self._rest(steps)
        self.spread = np.sqrt(divide((rest**2).sum(axis=0), known.sum(axis=0)))

    def targets(self, steps: Steps) -> Array:
        rest, known = self._rest(steps)
        parts = steps.moved, divide(rest, self.spread), known, steps.events, steps.ended
        return np.column_stack([it.astype(np.float32) for it in parts])

    def numbers(self, inputs: Array, standardised: Array) -> Array:
        linear, spread = self._linear.astype(np.float32), self.spread.astype(np.float32)
        return (
            linear[0] + inputs.astype(np.float32, copy=False) @ linear[1:] + spread * standardised
        )

    def _rest(self, steps: Steps) -> tuple[Array, Array]:
        known = np.column_stack([steps.active, ~steps.ended, steps.ended])
        values = np.column_stack([steps.outputs, steps.rewards])
        linear = self._linear[0] + steps.inputs @ self._linear[1:]
        return (values - linear) * known, known


def _robust(features: Array, targets: Array) -> Array:
    """Reweighted least squares, which fits usual steps and leaves contacts to the network."""
    weights = np.ones((len(features), 1))
    for _ in range(REWEIGHTINGS):
        coefficients = ridge(features, targets, PENALTY, weights)
        errors = np.abs(targets - features @ coefficients)
        sizes = divide(errors, errors.mean(axis=0)).mean(axis=1, keepdims=True)
        weights = 1 / (sizes + np.median(sizes) + 1e-9) ** 2
    return coefficients


@dataclass(frozen=True, eq=False)
class Neural:
    """The mean of some networks. Its noise is a held-out residual, at the predicted deviation.

    Attributes:
        residuals: (m, c) in deviations. Whole rows are drawn, which keeps their correlations.
        widest: (c,) the most that a deviation may be. Away from the logs it means nothing.
    """

    networks: Sequence[Network]
    scales: Scales
    residuals: Array
    widest: Array

    def __call__(self, inputs: Array, rng: np.random.Generator) -> Forecast:
        layout, scales = self.scales.layout, self.scales
        inputs = inputs.astype(np.float32)
        outputs = sum(network(inputs) for network in self.networks) / len(self.networks)
        means, log_deviations, logits, ending = layout.split(outputs)
        deviations = np.exp(np.minimum(layout.floored(log_deviations[:, :-2]), self.widest))
        drawn = self.residuals[rng.integers(len(self.residuals), size=len(inputs))]
        numbers, noise = scales.numbers(inputs, means), scales.spread[:-2] * deviations * drawn
        return Forecast(numbers[:, :-2], noise, logits, numbers[:, -2:], expit(ending))

    def features(self, inputs: Array) -> Array:
        return with_constant(self.networks[0].hidden(inputs))


def fit_network(
    train: Steps, test: Steps, scales: Scales, rng: np.random.Generator, advance: Callable[[], None]
) -> Network:
    """The network at the check at which it best predicted `test`."""
    from opereg_plugins.learners.simulation import training

    layout, parts = scales.layout, [it[:: 1 + len(it) // CHECKED] for it in (test, train)]
    checks = [(part.inputs, scales.targets(part)) for part in parts]
    batches = int(np.clip(EPOCHS * len(train) / training.BATCH, FEWEST_BATCHES, MOST_BATCHES))
    best = Network.random(train.inputs.shape[1], WIDTH, DEPTH, layout.size, rng)
    loss: Any = training.Likelihood(layout)
    every = batches // CHECKS // training.BATCHES_PER_CALL
    networks = training.train(best, loss, train.inputs, scales.targets(train), batches, rng)
    least, fitted, waited = np.inf, np.inf, 0
    for network in islice(networks, every - 1, None, every):
        held_out, trained = (_error(layout, network(inputs), its) for inputs, its in checks)
        waited += trained < fitted  # where both get worse, it is only the optimiser's noise
        if held_out < least:
            best, least, fitted, waited = network, held_out, trained, 0
        advance()
        if waited == PATIENCE:
            break
    return best


def _error(layout: Layout, outputs: Array, targets: Array) -> float:
    """The held-out log loss, with Laplace errors for the numbers, so that no outlier decides it."""
    means, _, logits, ending = layout.split(outputs)
    values, known, events, ended = layout.split(targets[:, 1:])
    counts = known.sum(axis=0)
    errors = divide((known * np.abs(values - means)).sum(axis=0), counts)
    flags, *labels = zip(layout.groups(logits), layout.groups(events), strict=True)
    entropy = np.logaddexp(0, (1 - 2 * flags[1]) * flags[0]).sum(axis=1)
    for its, taken in labels:
        entropy += np.logaddexp.reduce(its, axis=1) - (its * taken).sum(axis=1)
    entropy = targets[:, 0] @ entropy + np.logaddexp(0, (1 - 2 * ended) * ending).sum()
    return float(counts @ np.log(errors + 1e-6) + entropy)


def ensemble(
    networks: Sequence[Network], held_out: Sequence[Steps], scales: Scales
) -> tuple[Neural, list[Neural]]:
    """The mean of the networks, and each alone, with noise from its held-out steps.

    A held-out residual holds the process's noise and the network's own error. The second shows in
    how the networks differ, and is in the simulation already, so it is taken off the noise.
    """
    layout, residuals, differences, deviations, active = scales.layout, [], [], [], []
    for index, steps in enumerate(held_out):
        steps = steps[steps.moved][:: 1 + len(steps) // CHECKED]
        outputs = [layout.split(network(steps.inputs)) for network in networks]
        means = np.array([it[0][:, :-2] for it in outputs])
        deviations.append(layout.floored(outputs[index][1][:, :-2]))
        values = layout.split(scales.targets(steps)[:, 1:])[0][:, :-2]
        residuals.append((values - means[index]) / np.exp(deviations[-1]))
        differences.append(means.std(axis=0, ddof=1) / np.exp(deviations[-1]))
        active.append(steps.active)
    drawn, apart, logs = (_filled(it, active) for it in (residuals, differences, deviations))
    drawn, apart = (it.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS) for it in (drawn, apart))
    own = divide((apart**2).sum(axis=0), (drawn**2).sum(axis=0)) * (1 + 1 / len(networks))
    noise = (drawn - drawn.mean(axis=0)) * np.sqrt((1 - own).clip(0))
    widest = np.quantile(logs, 0.99, axis=0)
    return Neural(networks, scales, noise, widest), [
        Neural([network], scales, noise, widest) for network in networks
    ]


def _filled(parts: list[Array], active: list[Array]) -> Array:
    """(m, c) in which a number that was at rest takes its column's other entries in turn."""
    values = np.vstack(parts)
    for column, known in zip(values.T, np.vstack(active).T, strict=True):
        column[~known] = np.resize(column[known], np.sum(~known))
    return values
