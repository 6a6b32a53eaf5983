"""A model of a process that is smooth, tested on held-out episodes.

The change of state and the reward are polynomials in the state and action, plus the residual of
a logged step nearby. A small tree on the predicted state says when an episode ends.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from opereg import InputError, Sample
from opereg.arrays import Array, divide
from opereg_plugins.learners.functions.action_codes import action_code
from opereg_plugins.learners.subsamples import at_random, shuffled_episodes

MOST_ROWS, MOST_TERMS, HIGHEST_DEGREE = 40_000, 250, 7
FEWEST_TESTED = 200
TOLERANCE, AMPLE = 0.03, 0.003
"""The held-out error, as a share of a step's usual change, that passes, and that needs no more."""
COLLISIONS = 0.01
"""The share of changes of state that the test forgives, since a wall makes a process rough."""
MISJUDGED_ENDS = 0.1
"""The most endings that may be missed or invented, as a share of the held-out ones."""
NEIGHBOURS = 8
"""Where the process is noisy, the residual is drawn from this many logged steps."""
REACH = 4.0
"""How many times as far from the logs as 99% of held-out steps a step may be, and count as seen."""


@dataclass(frozen=True, eq=False)
class Steps:
    """Logged steps.

    Attributes:
        inputs: (n, k) standardised states, then coded actions.
        outputs: (n, d + 1) standardised changes of state, NaN after an ending, then rewards.
        ended: (n,).
    """

    inputs: Array
    outputs: Array
    ended: Array

    def __getitem__(self, rows: Array) -> Steps:
        return Steps(self.inputs[rows], self.outputs[rows], self.ended[rows])

    @cached_property
    def tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.inputs, balanced_tree=False)


class Outcome(NamedTuple):
    """What follows n steps, as in `Steps`, and how far each lies from the nearest logged one."""

    outputs: Array
    ended: Array
    distances: Array


class Surface:
    """The model of one degree."""

    def __init__(self, steps: Steps, degree: int) -> None:
        self.degree, self._steps = degree, steps
        terms, moved = monomials(steps.inputs, degree), ~steps.ended
        self._motion = _ridge(terms[moved], steps.outputs[moved, :-1])
        # An ending may bring a reward of its own.
        self._payment = _ridge(np.column_stack([terms, steps.ended]), steps.outputs[:, -1])
        changes = terms @ self._motion
        self._residuals = np.nan_to_num(steps.outputs - self._outputs(terms, changes, steps.ended))
        self._after = steps.inputs[:, : changes.shape[1]] + changes

    def __call__(
        self, inputs: Array, luck: Array | None = None, ended: Array | None = None
    ) -> Outcome:
        """The likeliest outcome, or with (n, 2) uniform `luck` a random one."""
        distances, near = self._steps.tree.query(
            inputs, range(1, 2 if luck is None else NEIGHBOURS + 1), eps=1.0
        )
        luck = np.full((len(inputs), 2), 0.5) if luck is None else luck
        nearest = near[np.arange(len(near)), (luck[:, 0] * near.shape[1]).astype(int)]
        terms = monomials(inputs, self.degree)
        changes = terms @ self._motion
        if ended is None:
            ended = luck[:, 1] < self._ends(inputs[:, : changes.shape[1]] + changes)
        outputs = self._outputs(terms, changes, ended) + self._residuals[nearest]
        return Outcome(outputs, ended, distances[:, 0])

    def _outputs(self, terms: Array, changes: Array, ended: Array) -> Array:
        return np.column_stack([changes, terms @ self._payment[:-1] + self._payment[-1] * ended])

    @cached_property
    def _ends(self) -> Callable[[Array], Array]:
        if not self._steps.ended.any():
            return lambda after: np.zeros(len(after))
        # Imported here, since scikit-learn takes longer to load than most logs to evaluate.
        from sklearn.tree import DecisionTreeClassifier

        tree = DecisionTreeClassifier(max_leaf_nodes=16, min_samples_leaf=2, random_state=0)
        tree.fit(self._after, self._steps.ended)
        return lambda after: tree.predict_proba(after.astype(np.float32), check_input=False)[:, 1]


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The model of all the steps, and a `rival` of another degree, on the training steps alone.

    Attributes:
        inputs: from states and actions to a surface's inputs.
        spread: (d,) the unit of its changes of state.
        error: the worst held-out error of a coordinate.
        flaw: why the model cannot pass for the process itself, or None if it can.
        reach: the distance past which a step is unlike any logged one.
    """

    inputs: Callable[[Array, Array], Array]
    spread: Array
    surface: Surface
    rival: Surface
    error: float
    flaw: str | None
    reach: float

    @classmethod
    def fit(cls, sample: Sample, states: Array) -> Dynamics:
        """From the (M, d) states at the points. Too few of them raise `InputError`."""
        mean, spread = states.mean(axis=0), states.std(axis=0)
        code = action_code(sample, "linear").of
        scale = divide(np.ones(len(spread)), spread)
        apart = 2.0 if sample.discrete else 1.0  # a neighbour should share a discrete action

        def inputs(states: Array, actions: Array) -> Array:
            return np.hstack([(states - mean) * scale, apart * code(actions)])

        rows = at_random(sample, sample.terminal | (sample.successors >= 0), MOST_ROWS, seed=0)
        ended, changes = sample.terminal[rows], states[sample.successors[rows]] - states[rows]
        changes[ended] = np.nan
        outputs = np.column_stack([changes * scale, sample.rewards[rows]])
        steps = Steps(inputs(states[rows], sample.actions[rows]), outputs, ended)
        tested = shuffled_episodes(sample)[rows] % 4 == 0
        if min(np.sum(tested & ~ended), np.sum(~tested & ~ended)) < FEWEST_TESTED:
            raise InputError("the logs hold too few transitions to test a model on. Log more.")
        train, test = steps[~tested], steps[tested]
        best, error = _choose(train, test)
        if best is None:
            raise InputError("the logs hold too few transitions for so many numbers. Log more.")
        outcome, flaw = best(test.inputs), None
        if error > TOLERANCE:
            flaw = "no smooth, deterministic model predicts the held-out transitions."
        elif np.sum(outcome.ended != test.ended) > MISJUDGED_ENDS * test.ended.sum():
            flaw = "no simple rule predicts when the held-out episodes end."
        reach = REACH * float(np.quantile(outcome.distances, 0.99))
        other = best.degree + (1 if _affordable(train, best.degree + 1) else -1)
        surfaces = Surface(steps, best.degree), Surface(train, other)
        return cls(inputs, spread, *surfaces, error, flaw, reach)


def monomials(x: Array, degree: int) -> Array:
    """(n, terms) every product of up to `degree` of the columns."""
    columns, terms = x.T.copy(), np.ones((math.comb(x.shape[1] + degree, degree), len(x)))
    places: dict[tuple[int, ...], int] = {(): 0}
    for size in range(1, degree + 1):
        for factors in combinations_with_replacement(range(len(columns)), size):
            places[factors] = len(places)
            np.multiply(
                terms[places[factors[:-1]]], columns[factors[-1]], out=terms[len(places) - 1]
            )
    return terms.T


def _choose(train: Steps, test: Steps) -> tuple[Surface | None, float]:
    """The surface that is ample or that higher degrees hardly better, and its error."""
    usual = np.sqrt(np.nanmean(test.outputs**2, axis=0))
    usual[-1] = test.outputs[:, -1].std() or usual[-1]
    best, least, typical, idle = None, math.inf, math.inf, 0
    for degree in range(1, HIGHEST_DEGREE + 1):
        if least < AMPLE or idle == 2 or not _affordable(train, degree):
            break
        surface = Surface(train, degree)
        squares = (surface(test.inputs, ended=test.ended).outputs - test.outputs) ** 2
        moves = np.sort(squares[~test.ended, :-1], axis=0)
        moves = moves[: math.ceil((1 - COLLISIONS) * len(moves))].mean(axis=0)
        errors = divide(np.sqrt(np.append(moves, squares[:, -1].mean())), usual)
        # Noise in one coordinate must not hide what a higher degree does for the others.
        overall = np.exp(np.log(errors.clip(AMPLE / 3)).mean())
        idle = 0 if overall < 0.85 * typical or errors.max() < 0.7 * least else idle + 1
        if not idle:
            best, least, typical = surface, float(errors.max()), overall
    return best, least


def _affordable(train: Steps, degree: int) -> bool:
    size = math.comb(train.inputs.shape[1] + degree, degree)
    return size <= min(MOST_TERMS, len(train.ended) / 10)


def _ridge(terms: Array, targets: Array) -> Array:
    gram = terms.T @ terms
    return np.linalg.solve(gram + np.diag(1e-9 * (gram.diagonal() + 1)), terms.T @ targets)
