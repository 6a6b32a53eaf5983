"""The target's value in fitted dynamics, corrected on held-out logged steps."""

import math

import numpy as np

from opereg import Sample
from opereg.plugin import scramble
from opereg_plugins.learners.simulation.correction import correction
from opereg_plugins.learners.simulation.dynamics import Dynamics
from opereg_plugins.learners.simulation.result import Rollouts
from opereg_plugins.learners.simulation.rollouts import run
from opereg_plugins.learners.simulation.support import Support
from opereg_plugins.learners.simulation.uncertainty import (
    KnownAnswer,
    doubtful_share,
    unshown_share,
    weigh,
)
from opereg_plugins.learners.solvers.pooling import pooled_steps

STEPS, FEWEST_RUNS = 2**17, 500
"""The steps to simulate, or as many as the logs hold; but at least this many episodes."""


def corrected_value(dynamics: Dynamics, sample: Sample, seed: int) -> Rollouts:
    steps, n, rng = pooled_steps(sample), sample.n_episodes, np.random.default_rng(seed)
    size = max(FEWEST_RUNS, max(STEPS, sample.n_steps) // steps)
    chosen = np.argsort(scramble(sample.ids, seed))[:size]
    origins = np.resize(chosen, len(chosen) * math.ceil(size / len(chosen)))
    runs = run(dynamics, sample, sample.starts[origins], steps, rng)
    found = correction(dynamics, sample, runs.visits, steps, rng)
    known = sample.of_block(KnownAnswer, lambda block: KnownAnswer.of(dynamics, block))
    support = sample.of_block(Support, lambda _: Support(dynamics))
    departure = support.departure(runs.visits, sample, rng)
    weighed, doubtful = weigh(found, runs, known), doubtful_share(departure, dynamics)
    unshown = unshown_share(runs.returns, sample.census.rounding * steps)

    # An episode that was not simulated scores the mean; the others' deviations are scaled up.
    mean, deviations = runs.returns.mean(), weighed.influence
    returns = runs.returns.reshape(-1, len(chosen)).mean(axis=0)
    deviations[chosen] += (returns - mean) * n / len(chosen)
    return Rollouts(
        scores=mean + weighed.correction + deviations,
        correction=weighed.correction,
        model_error=weighed.model_error,
        doubtful=doubtful,
        outside=departure.outside,
        where=departure.where,
        at_stake=known.span * (doubtful + unshown),
        model=dynamics.ensemble.name,
        error=dynamics.error,
        own_gap=known.gap,
        drifts=dynamics.drifts,
        persistent=dynamics.persistent,
    )
