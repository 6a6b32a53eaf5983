"""What staying may depend on, as groups of standardised columns, alike on every block."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import numpy as np

from opereg import Sample
from opereg.plugin import Array, chunks, divide, leaves
from opereg_plugins.learners.censoring.events import Event, next_points
from opereg_plugins.learners.observations.encoding import MOST_LEVELS, WIDEST, Coder, fit_coder
from opereg_plugins.learners.observations.inputs import FEW_LEVELS, Inputs
from opereg_plugins.learners.subsamples import evenly

CHUNK = 8192
MOST_COLUMNS, MOST_ACTIONS, MOST_EARLIER = 48, 16, 4
"""The most columns of a state, of the action, and of each summary of earlier actions."""
MOST_SPLINED, MOST_MULTIPLIED = 6, 4
KNOTS = np.linspace(0, 1, 6)
"""The quantiles between which each linear spline rises from 0 to 1."""
CURVED = "splines", "products"
WIDEST_Z = 2.5
"""Numbers are winsorised here, since a logit that is extrapolated gives extreme weights."""


class Design:
    """The columns of one event.

    Attributes:
        groups: by name, the numbers of its columns. Column 0 is the intercept.
        linear: the numbers of the columns that are not `CURVED`.
        z: for each column of the state, kept or not, the z of its own bearing on the event.
    """

    def __init__(self, inputs: Inputs, event: Event, sample: Sample) -> None:
        self._inputs, self._event, some = inputs, event, evenly(sample, CHUNK)
        parts = self._observed(sample, some)
        levels = MOST_LEVELS if len(parts) == 1 else FEW_LEVELS
        self._coders = [_winsorised(part, levels) for part in parts]
        self._action = _winsorised(sample.actions[some], MOST_LEVELS)
        self._reward = _winsorised(sample.logged_rewards[sample.outcome_factors > 0], 0)
        self._length, self.z = sample.census.length, self._screen(sample)
        self._kept = np.argsort(-np.abs(self.z).round(6), kind="stable")[:MOST_COLUMNS]
        states = self._state(sample, some)[:, self._kept].T
        self._splined = np.flatnonzero([len(np.unique(it)) > 2 for it in states])[:MOST_SPLINED]
        self._knots = np.quantile(states[self._splined], KNOTS, axis=1).T
        groups = self._groups_of(sample)(some[:1])
        ends = pairwise(accumulate((it.shape[1] for it in groups.values()), initial=1))
        self.groups = {name: np.arange(*it) for name, it in zip(groups, ends, strict=True)}
        self.linear = np.concatenate([[0], *(v for k, v in self.groups.items() if k not in CURVED)])

    def batches(self, sample: Sample, rows: Array) -> Iterator[tuple[Array, Array]]:
        """A few of `rows` at a time, with their columns."""
        groups = self._groups_of(sample)
        for some in chunks(rows, CHUNK) if len(rows) else ():
            yield some, np.hstack([np.ones((len(some), 1)), *groups(some).values()])

    def _groups_of(self, sample: Sample) -> Callable[[Array], dict[str, Array]]:
        rewards, ahead = self._reward(sample.logged_rewards), next_points(sample)
        actions = np.vstack(
            [self._action(it)[:, :MOST_ACTIONS] for it in chunks(sample.actions, CHUNK)]
        )
        history = self._history(sample, np.hstack([rewards, actions[:, :MOST_EARLIER]]))

        def groups(rows: Array) -> dict[str, Array]:
            state, absent = self._state(sample, rows)[:, self._kept], np.empty((len(rows), 0))
            reward = rewards[rows] if self._event > Event.OBSERVED else absent
            following = absent
            if self._event == Event.CONTINUED:
                following = self._state(sample, ahead[rows])[:, self._kept]
            factors = [state[:, :MOST_MULTIPLIED], actions[rows, :2], reward]
            x = np.hstack([*factors, sample.steps[rows, None] / self._length])
            rises = state[:, self._splined, None] - self._knots[:, :-1]
            splines = (rises / np.diff(self._knots).clip(1e-9)).clip(0, 1)
            first, second = np.triu_indices(x.shape[1], 1)
            return {
                "state": state,
                "next state": following,
                "action": actions[rows],
                "reward": reward,
                "history": history[rows],
                "splines": splines.reshape(len(rows), -1),
                "products": x[:, first] * x[:, second],
            }

        return groups

    def _history(self, sample: Sample, columns: Array) -> Array:
        """Of each column, the last value before the row, and the mean of all before it."""
        history = np.zeros((sample.n_steps, 2, columns.shape[1]))
        for index, column in enumerate(columns.T if self._length > 1 else ()):
            history[:, 0, index] = earlier = sample.previous(column, first=0.0)
            history[:, 1, index] = sample.cumulative(earlier) / sample.steps.clip(1)
        return history.reshape(sample.n_steps, -1)[:, : None if self._length > 1 else 0]

    def _screen(self, sample: Sample) -> Array:
        event, rows = self._event, np.flatnonzero(self._event.at_risk(sample))
        usual = event.shares(sample.census)[sample.steps]
        errors, variances = score_terms(event, sample, usual)
        points = next_points(sample) if event == Event.CONTINUED else np.arange(sample.n_steps)
        sums = np.zeros((3, self._state(sample, np.arange(1)).shape[1]))
        for some in chunks(rows, CHUNK) if len(rows) else ():
            x = self._state(sample, points[some])
            sums += errors[some] @ x, variances[some] @ x, variances[some] @ x**2
        mean = divide(sums[1], variances.sum())
        spread = np.sqrt((sums[2] - mean * sums[1]).clip(0))
        return divide(sums[0] - mean * errors.sum(), spread * (spread > 1e-6))

    def _state(self, sample: Sample, points: Array) -> Array:
        parts = self._observed(sample, points)
        return np.hstack([code(it) for code, it in zip(self._coders, parts, strict=True)])

    def _observed(self, sample: Sample, points: Array) -> list[Array]:
        at = sample.points[points]
        return [_narrowed(leaf[at]) for leaf in leaves(self._inputs.encoded(sample))]


def score_terms(event: Event, sample: Sample, probabilities: Array) -> tuple[Array, Array]:
    """(N,) each row's weighted residual, and its variance for a test.

    That is the mean of the model's variance and the squared residual, since either alone gives
    false alarms where few leave.
    """
    weights, errors = event.weights(sample), event.happened(sample) - probabilities
    return weights * errors, weights**2 * (errors**2 + probabilities * (1 - probabilities)) / 2


def _winsorised(column: Array, most_integer_levels: int) -> Coder:
    code = fit_coder(column, most_integer_levels)
    return lambda new: code(new).clip(-WIDEST_Z, WIDEST_Z)


def _narrowed(part: Array) -> Array:
    """An image as the sums of a few stretches of its pixels."""
    if (size := part[0].size) <= WIDEST:
        return part
    starts = np.linspace(0, size, MOST_COLUMNS, endpoint=False, dtype=int)
    return np.add.reduceat(part.reshape(len(part), -1), starts, axis=1, dtype=float)
