"""The doubly robust correction of a simulated value J, from held-out logged steps:

    value = J + sum_t g^t E_logs[ w e ],     e = r + g v(s') - E_model[ r + g v(s') ]

Real and predicted next states pass through the same v, so most of its own error cancels. The
weights w come from a Riesz regression (Chernozhukov et al., Econometrica 2022): the least that give
the logs the target's mean of the features of the model and of v.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opereg import Sample
from opereg.plugin import Array, divide
from opereg_plugins.learners.simulation.dynamics import Dynamics
from opereg_plugins.learners.simulation.network import random_features
from opereg_plugins.learners.simulation.ridge import by_chunks, with_constant
from opereg_plugins.learners.simulation.rollouts import Visits
from opereg_plugins.learners.simulation.values import ValueNetwork

DRAWN = 2**14
"""The logged and the simulated steps whose features are compared."""
PENALTIES = 10.0 ** np.arange(-2, 4, 0.25)
NEWTON_STEPS = 4
LARGEST_NORM = 2.0
"""The weights' root mean square stays near this or under, by the least penalty that does it."""


class Correction(NamedTuple):
    """What the logged steps say of J.

    Attributes:
        terms: (n,) each logged episode's sum of g^t w e.
        reach: the weights' second moment, as a share of what would match the target in full.
    """

    terms: Array
    reach: float


def correction(
    dynamics: Dynamics, sample: Sample, visits: Visits, steps: int, rng: np.random.Generator
) -> Correction:
    width, ensemble = len(dynamics.states.source), dynamics.ensemble
    v = ValueNetwork(
        visits.inputs[:, :width], visits.times, visits.returns, steps, ensemble.neural, rng
    )

    # A polynomial's errors are orthogonal to its own terms, so those would find nothing to correct.
    probe = random_features(visits.inputs.shape[1], rng)

    def features(inputs: Array, times: Array) -> Array:
        own = ensemble.best.features(inputs) if ensemble.neural else probe(inputs)
        return np.hstack([own, v.features(inputs[:, :width], times)])

    weights, reach = riesz_weights(features, dynamics, sample, visits, rng)
    terms, n = weights * discrepancies(dynamics, sample, v, rng), sample.n_episodes
    return Correction(n * np.bincount(sample.episodes[dynamics.steps.rows], terms, n), reach)


def discrepancies(
    dynamics: Dynamics, sample: Sample, v: ValueNetwork, rng: np.random.Generator
) -> Array:
    """(n,) e at each of the model's steps. Without a next state, only the reward is compared."""
    steps, states = dynamics.steps, dynamics.states

    def of(chunk: Array) -> Array:
        rows, forecast = steps.rows[chunk], dynamics.held_out.at(chunk)
        now, times = states.logged[rows], sample.steps[rows] + 1
        real = v(states.inputs(states.logged[sample.successors[rows]]), times) * steps.moved[chunk]
        modelled = np.zeros(len(rows))
        # Noise of either sign, so that what is linear in it cancels.
        for noise in forecast.noise, -forecast.noise:
            outcome = dynamics.outcome(now, forecast._replace(noise=noise), rng)
            modelled += (1 - outcome.ending) * v(states.inputs(outcome.states), times) / 2
        known = sample.transition_factors[rows]
        return steps.rewards[chunk] - outcome.rewards + sample.gamma * known * (real - modelled)

    return by_chunks(of, np.arange(len(steps)))


def riesz_weights(
    features: Callable[[Array, Array], Array],
    dynamics: Dynamics,
    sample: Sample,
    visits: Visits,
    rng: np.random.Generator,
) -> tuple[Array, float]:
    """(n,) g^t w at each logged step, scaled to be summed; and the weights' reach."""
    inputs, times = dynamics.steps.inputs, sample.steps[dynamics.steps.rows]
    discounts, visited = sample.gamma**times, sample.gamma**visits.times
    logged = _drawn(features, inputs, times, discounts, rng)
    wanted = _drawn(features, visits.inputs, visits.times, visited, rng).mean(axis=0, dtype=float)
    mean, spread = logged.mean(axis=0, dtype=float), logged.std(axis=0, dtype=float)
    scale = divide(np.ones(len(mean)), spread * (np.ptp(logged, axis=0) > 0))
    slopes, reach = _balance((logged - mean) * scale, (wanted - mean) * scale)

    def at(rows: Array) -> Array:
        centred = features(inputs[rows], times[rows]) - mean
        return (slopes[0] + centred @ (scale * slopes[1:])).clip(0)

    weights = by_chunks(at, np.arange(len(times))) * discounts / discounts.sum()
    return weights * visited.sum() / visits.runs, reach


def _balance(logged: Array, wanted: Array) -> tuple[Array, float]:
    """The b of w = max(0, (1, f) . b), for (m, p) standardised f whose mean is to be `wanted`.

    Negative weights would lean on steps far from the target's, where v means nothing. The penalty
    is chosen for weights of either sign, from which Newton's method starts.
    """
    variances, axes = np.linalg.eigh(logged.T @ logged / len(logged))
    paths = wanted @ axes / (variances + PENALTIES[:, None])
    moments = 1 + paths**2 @ variances.clip(0)
    chosen = min(np.sum(moments > LARGEST_NORM**2), len(moments) - 1)
    logged, slopes = with_constant(logged), np.append(1, axes @ paths[chosen])
    penalty = np.diag([1e-9, *[PENALTIES[chosen]] * len(wanted)])
    for _ in range(NEWTON_STEPS):
        active = logged[logged @ slopes > 0]
        slopes = np.linalg.solve(active.T @ active / len(logged) + penalty, np.append(1, wanted))
    return slopes, float(moments[chosen] / moments[0])


def _drawn(
    features: Callable[[Array, Array], Array],
    inputs: Array,
    times: Array,
    weights: Array,
    rng: np.random.Generator,
) -> Array:
    return by_chunks(
        lambda rows: features(inputs[rows], times[rows]), drawn_by(weights, DRAWN, rng)
    )


def drawn_by(weights: Array, size: int, rng: np.random.Generator) -> Array:
    """(size,) positions, each about as often as its weight says: systematic resampling."""
    edges = np.cumsum(weights)
    return edges.searchsorted((np.arange(size) + rng.random()) * edges[-1] / size).clip(
        max=len(edges) - 1
    )
