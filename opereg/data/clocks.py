"""Columns of the observation that only count the steps: a step number, a date, the steps left.

With such a column no state ever recurs, so nothing could be pooled over the steps, and the last
step's states would have no transitions. Learners know the step, and test whether it matters. So
they read observations whose clocks are stopped, and a target that reads one depends on the step.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from opereg.base.arrays import Array, Observations, divide, leaves, map_leaves, take
from opereg.base.errors import InputError
from opereg.data.asking import AnyPolicy
from opereg.data.target import Target
from opereg.data.trajectories import Trajectories

WIDEST, PROBES = 2048, 20_000
"""The most numbers in an array that is searched for clocks, and rows at which a target is tried."""
GROUPS, SIGNIFICANT = 8, 0.005
"""Episodes are compared in this many groups by their clock's first reading, at this p-value."""


class Clock(NamedTuple):
    """One such column.

    Attributes:
        leaf, column: which of the observation's arrays holds it, and where.
        readings: (T,) what it shows in the longest episode.
        staggered: whether each episode keeps its own first reading, as for an age.
    """

    leaf: int
    column: int
    readings: Array
    staggered: bool

    def at(self, first: Array, steps: Array) -> Array:
        """Its readings at these steps. Past the longest episode, a number keeps its pace."""
        known = np.minimum(steps, len(self.readings) - 1)
        if self.readings.dtype.kind not in "fM":
            return self.readings[known]
        shown = self.readings[known] + (steps - known) * (self.readings[-1] - self.readings[-2])
        return first + (shown - self.readings[0]) if self.staggered else shown


@dataclass(frozen=True, eq=False)
class Clocks:
    """An observation's clocks, and whether the target reads them."""

    found: tuple[Clock, ...]
    read: bool

    @classmethod
    def of(cls, logs: Trajectories, policy: AnyPolicy | None) -> Clocks | None:
        if not (found := tuple(_find(logs))):
            return None
        try:
            read = policy is None or cls(found, read=True)._affect(policy, logs)
        except InputError:  # it knows only the logged observations
            return None
        if not read:
            found = tuple(it._replace(staggered=_start_matters(it, logs)) for it in found)
        return cls(found, read)

    @property
    def key(self) -> tuple[bool, ...]:
        """Equal for the targets on one log whose learners see the same."""
        return tuple(clock.staggered for clock in self.found)

    def stopped(self, observations: Observations, first: Array) -> Observations:
        """With the clocks at step 0. `first` holds the start of each observation's episode."""
        return self._set(observations, np.zeros(len(first), np.intp), first)

    def by_step(self, target: Target) -> Target:
        """The same target, with a policy that takes `stopped` observations."""
        policy = target.policy
        if not self.read or policy is None or target.depends_on == "history":
            return target

        def function(seen: Observations, step: Array) -> Any:
            return policy.output(self._set(seen, step), step, None)

        return replace(target, policy=replace(policy, function=function), depends_on="step")

    def _set(self, seen: Observations, steps: Array, first: Any = slice(None)) -> Observations:
        arrays = list(leaves(seen))
        for clock in self.found:
            table = arrays[clock.leaf].reshape(len(steps), -1).copy()
            table[:, clock.column] = clock.at(table[first, clock.column], steps)
            arrays[clock.leaf] = table.reshape(arrays[clock.leaf].shape)
        changed = iter(arrays)
        return map_leaves(lambda _: next(changed), seen)

    def _affect(self, policy: AnyPolicy, logs: Trajectories) -> bool:
        """Whether other readings change what a policy does in some logged states."""
        if policy.depends_on == "history":
            return True
        rng = np.random.default_rng(0)
        rows = rng.permutation(logs.n_steps)[:PROBES]
        seen, steps = take(logs.observations, rows), logs.steps[rows]

        def choice(observations: Observations) -> Array:
            answer = policy(observations, steps)
            if isinstance(answer, np.ndarray):
                return answer
            return answer.draw(np.random.default_rng(0), 1)

        alike = Clocks(tuple(it._replace(staggered=False) for it in self.found), read=True)
        others = rng.integers(logs.lengths.max(), size=len(rows)), 0 * steps
        logged = choice(seen)
        choices = [choice(alike._set(seen, it)) for it in others]
        return not np.allclose(choices, logged)


def _find(logs: Trajectories) -> Iterator[Clock]:
    """The columns that never repeat within an episode, and move alike in all episodes."""
    longest = int(logs.lengths.argmax())
    rows = slice(*logs.offsets[longest : longest + 2])
    if np.count_nonzero(logs.lengths > 1) < 2:
        return
    for leaf, array in enumerate(leaves(logs.observations)):
        if array[0].size > WIDEST:
            continue
        table = array.reshape(len(array), -1)
        ordered = np.sort(table[rows], axis=0)
        for column in np.flatnonzero((ordered[1:] != ordered[:-1]).all(axis=0)).tolist():
            values = table[:, column]
            readings = values[rows].astype(float if array.dtype.kind in "iuf" else array.dtype)
            clock = Clock(leaf, column, readings, staggered=False)
            if (values == readings[logs.steps]).all():
                yield clock
            elif readings.dtype.kind in "fM" and _keeps_pace(clock, values, logs):
                yield clock._replace(staggered=True)


def _keeps_pace(clock: Clock, values: Array, logs: Trajectories) -> bool:
    """Whether the values differ from the clock's readings only by each episode's start."""
    gaps = (values - clock.readings[logs.steps]).astype(float)
    deviations = np.abs(gaps - gaps[logs.offsets[:-1]][logs.episodes])
    return bool(deviations.max() <= 1e-3 * np.abs(np.diff(clock.readings).astype(float)).min())


def _start_matters(clock: Clock, logs: Trajectories) -> bool:
    """Whether an F test finds that the first reading bears on returns, lengths or actions."""
    if not clock.staggered:
        return False
    first, n = logs.offsets[:-1], logs.n_episodes
    starts = list(leaves(logs.observations))[clock.leaf][first].reshape(n, -1)[:, clock.column]
    groups = np.sort(starts).searchsorted(starts) * GROUPS // n
    counts = np.bincount(groups)
    df = np.count_nonzero(counts) - 1, n - np.count_nonzero(counts)
    actions = logs.actions.reshape(logs.n_steps, -1)
    actions = actions == actions[0] if logs.discrete else actions
    sums = np.add.reduceat(np.column_stack([logs.rewards, actions]), first, dtype=float)
    outcomes = np.column_stack([sums[:, 0], logs.lengths, sums[:, 1:] / logs.lengths[:, None]])
    for outcome in (outcomes - outcomes.mean(axis=0)).T:
        between = divide(np.bincount(groups, outcome) ** 2, counts).sum()
        within = max(outcome @ outcome - between, 1e-12 * between)
        statistic = divide(between * df[1], within * df[0], np.nan)
        if np.ptp(outcome) and not fdtrc(*df, statistic) > SIGNIFICANT:
            return True
    return False
