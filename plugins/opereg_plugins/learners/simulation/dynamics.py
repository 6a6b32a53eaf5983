"""A model of a process that is smooth, with its degree chosen and tested on held-out episodes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from opereg import InputError, Sample
from opereg.plugin import Array, divide
from opereg_plugins.learners.functions.action_codes import action_code
from opereg_plugins.learners.simulation import flaws
from opereg_plugins.learners.simulation.surface import Steps, Surface
from opereg_plugins.learners.subsamples import at_random, shuffled_episodes

MOST_ROWS, MOST_TERMS, HIGHEST_DEGREE = 40_000, 250, 7
FEWEST_TESTED = 200
GOOD_ENOUGH = 0.003
"""The held-out error, as a share of a step's usual change, that needs no higher degree."""
COLLISIONS = 0.01
"""The share of the largest errors that the test trims, since collisions are not smooth."""
RADIUS = 4.0
"""The support's radius, in multiples of held-out steps' 99th percentile distance to the logs."""


@dataclass(frozen=True, eq=False)
class Dynamics:
    """A model fitted on all steps, and an `alternative` of another degree on the training steps.

    Attributes:
        inputs: from states and actions to a surface's inputs.
        spread: (d,) the unit of its changes of state.
        error: the worst held-out error of a coordinate.
        flaw: why the model cannot pass for the process itself, or None if it can.
        persistent: whether a flawed model's errors are autocorrelated within episodes.
        support_radius: a step further than this from every logged one is out of support.
    """

    inputs: Callable[[Array, Array], Array]
    spread: Array
    surface: Surface
    alternative: Surface
    error: float
    flaw: str | None
    persistent: bool
    support_radius: float

    @classmethod
    def fit(cls, sample: Sample, states: Array) -> Dynamics:
        """From the (M, d) states at the points. Too few of them raise `InputError`."""
        mean, spread = states.mean(axis=0), states.std(axis=0)
        code = action_code(sample, "linear").of
        scale = divide(np.ones(len(spread)), spread)
        apart = 2.0 if sample.discrete else 1.0  # a neighbour should share a discrete action

        def inputs(states: Array, actions: Array) -> Array:
            return np.hstack([(states - mean) * scale, apart * code(actions)])

        known = sample.terminal | (sample.successors >= 0)
        rows = at_random(sample, known, MOST_ROWS, seed=0)
        ended, changes = sample.terminal[rows], states[sample.successors[rows]] - states[rows]
        changes[ended] = np.nan
        outputs = np.column_stack([changes * scale, sample.logged_rewards[rows]])
        steps = Steps(
            inputs(states[rows], sample.actions[rows]), outputs, ended, sample.steps[rows]
        )
        tested = shuffled_episodes(sample)[rows] % 4 == 0
        if min(np.sum(tested & ~ended), np.sum(~tested & ~ended)) < FEWEST_TESTED:
            raise InputError("the logs hold too few transitions to test a model on. Log more.")
        train, test = steps[~tested], steps[tested]
        best, error = _choose(train, test)
        if best is None:
            raise InputError("the logs hold too few transitions for so many numbers. Log more.")

        surface, flaw = Surface(steps, best.degree), flaws.find_flaw(best, test, error)
        if not flaw and flaws.has_random_outliers(surface):
            flaw = "rare events move the state at random."
        # Without a final observation the last step cannot be fitted, yet it may pay a bonus.
        last = at_random(sample, ~known & (sample.outcome_factors > 0), MOST_ROWS, seed=0)
        if not flaw and len(last):
            last_inputs = inputs(states[last], sample.actions[last])
            if flaws.misses_rewards(surface, last_inputs, sample.logged_rewards[last]):
                flaw = "the last step of an episode is rewarded unlike the others."

        persistent = flaw is not None and flaws.errors_persist(best, test)
        radius = RADIUS * float(np.quantile(best(test.inputs).distances, 0.99))
        other = best.degree + (1 if _affordable(train, best.degree + 1) else -1)
        return cls(inputs, spread, surface, Surface(train, other), error, flaw, persistent, radius)


def _choose(train: Steps, test: Steps) -> tuple[Surface | None, float]:
    """The lowest degree that is good enough or that higher ones hardly beat, and its error."""
    best, least, typical, idle = None, math.inf, math.inf, 0
    for degree in range(1, HIGHEST_DEGREE + 1):
        if least < GOOD_ENOUGH or idle == 2 or not _affordable(train, degree):
            break
        surface = Surface(train, degree)
        errors = _errors(surface, test)
        # Noise in one coordinate must not hide what a higher degree does for the others.
        overall = np.exp(np.log(errors.clip(GOOD_ENOUGH / 3)).mean())
        idle = 0 if overall < 0.85 * typical or errors.max() < 0.7 * least else idle + 1
        if not idle:
            best, least, typical = surface, float(errors.max()), overall
    return best, least


def _errors(surface: Surface, test: Steps) -> Array:
    """(d + 1,) trimmed root mean square errors, as shares of the usual change."""
    squares = (surface(test.inputs, ended=test.ended).outputs - test.outputs) ** 2
    moves = np.sort(squares[~test.ended, :-1], axis=0)
    kept = moves[: math.ceil((1 - COLLISIONS) * len(moves))]
    return divide(np.sqrt(np.append(kept.mean(axis=0), squares[:, -1].mean())), test.usual)


def _affordable(train: Steps, degree: int) -> bool:
    size = math.comb(train.inputs.shape[1] + degree, degree)
    return size <= min(MOST_TERMS, len(train.ended) / 10)
