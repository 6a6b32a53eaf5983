"""What estimators and learners see: the logs up to the horizon, with the target policy on them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opereg.arrays import Array, Observations, divide, group, take
from opereg.errors import InputError
from opereg.policies import Policy

MOST_UNLOGGED = 0.05
"""The discounted share of episodes that may outlast the logs before the horizon."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample:
    """n episodes, as N logged steps (rows) and M >= N places where the target chooses (points).

    Points 0..N-1 are the rows, episode by episode. The rest are observations without an action:
    final ones, then the initial states of loose transitions.

    Attributes:
        source: the observations at every point of the whole sample.
        points: (M,) each point's number in the whole sample, of which this may be a part.
        point_steps, point_episodes: (M,) each point's step and episode.
        starts: the points at which the target starts.
        target_table, target_rows: pe(. | point) is target_table[target_rows[point]].
        target_depends_on: "observation", "step" or "history".
        policy: the target itself, unless the logs carry only its probabilities.
        actions: (N,) each logged action, as a column of the target's probabilities.
        successors: (N,) the point that follows each row, or -1.
        terminal: (N,) True where nothing follows the row.
        uncut: (N,) K_t, the chance that the log has not been cut before this row's step.
        continuation: (N,) 1 / (1 - a_t) where the next observation is known, and otherwise 0;
            a_t is the share of the step's non-terminal rows that lack it.
        reward_range: the least and greatest reward of (non-terminal, terminal) rows.
    """

    gamma: float
    horizon: float
    n_episodes: int
    source: Observations
    points: Array
    point_steps: Array
    point_episodes: Array
    starts: Array
    target_table: Array
    target_rows: Array
    target_depends_on: str
    policy: Policy | None
    actions: Array
    rewards: Array
    log_propensities: Array | None
    successors: Array
    terminal: Array
    uncut: Array
    continuation: Array
    reward_range: Array

    @property
    def n_steps(self) -> int:
        return len(self.rewards)

    @property
    def n_actions(self) -> int:
        return self.target_table.shape[1]

    @property
    def steps(self) -> Array:
        """(N,) each row's step."""
        return self.point_steps[: self.n_steps]

    @property
    def episodes(self) -> Array:
        """(N,) each row's episode."""
        return self.point_episodes[: self.n_steps]

    @property
    def observations(self) -> Observations:
        """The observations at the M points, as logged."""
        return take(self.source, self.points)

    @property
    def movable(self) -> bool:
        """Whether the target's choice in a logged state is known for every step."""
        by_step = self.target_depends_on == "step" and self.policy is not None
        return by_step or self.target_depends_on == "observation"

    @property
    def rounding(self) -> float:
        """The size, in the rewards' unit, under which a residual is only rounding error."""
        return 1e-9 * np.abs(self.reward_range).max()

    @cached_property
    def length(self) -> int:
        """T, the number of steps in the longest episode."""
        return int(self.steps.max()) + 1

    @cached_property
    def discounts(self) -> Array:
        """(N,) g^t."""
        return (self.gamma ** np.arange(self.length))[self.steps]

    @cached_property
    def last(self) -> Array:
        """(n,) each episode's last row."""
        return np.cumsum(np.bincount(self.episodes)) - 1

    @cached_property
    def points_by_step(self) -> list[Array]:
        """The points at each step from 0 to T; the rows among them come first."""
        return group(self.point_steps, self.length + 1)

    @cached_property
    def rows_by_step(self) -> list[Array]:
        """The rows at each step from 0 to T, at which there are none."""
        return [points[: points.searchsorted(self.n_steps)] for points in self.points_by_step]

    @cached_property
    def log_target(self) -> Array:
        """(N,) log pe(a_t | s_t) of each logged action."""
        with np.errstate(divide="ignore"):
            return np.log(self.target_table[self.target_rows[: self.n_steps], self.actions])

    @cached_property
    def stand_in(self) -> Array:
        """(N,) the weight of a row's own state in `following`. It is 0 in complete logs."""
        return np.where(self.terminal | ~self.transitions, 0.0, 1 - self.continuation)

    @cached_property
    def transitions(self) -> Array:
        """(N,) False at a step after which no observation is known.

        Its terminal rows are left out too, since alone they would overstate termination.
        """
        unknown = (self.step_sum(~self.terminal) > 0) & (self.step_sum(self.continuation) == 0)
        return ~unknown[self.steps]

    @cached_property
    def unlogged(self) -> float:
        """The discounted share of episodes still running where the logs stop short of H."""
        if self.length >= self.horizon:
            return 0.0
        running = self.step_sum(~self.terminal / self.uncut)[-1] / self.n_episodes
        return float(self.gamma**self.length * running)

    @cached_property
    def value_ranges(self) -> Array:
        """(2, T + 1) `value_range` at each step from 0 to T."""
        return np.array(self.value_range(np.arange(self.length + 1)))

    def target(self, points: Array | slice) -> Array:
        """(len(points), actions) the target's probabilities."""
        return self.target_table[self.target_rows[points]]

    def target_at(self, points: Array, step: int) -> Array:
        """The same, were the points met at `step`. The target must be `movable`."""
        if self.policy is None or self.target_depends_on == "observation":
            return self.target(points)
        return self.policy(take(self.source, self.points[points]), np.full(len(points), step))

    def following(self, at_successor: Array, at_row: Array, rows: Array | slice) -> Array:
        """An unbiased reading of f(s_{t+1}), from f at the successors of `rows` and at `rows`.

        It is 0 after termination. Where s_{t+1} is absent, f(s_t) stands in, and the step's other
        rows make up the difference: f(s_t) + continuation * (f(s_{t+1}) - f(s_t)).
        """
        return (self.continuation[rows] * at_successor.T + self.stand_in[rows] * at_row.T).T

    def next_values(self, v: Array) -> Array:
        """(N,) v_{t+1}(s_{t+1}) from v at the points; 0 after termination and at the horizon."""
        ahead = self.following(v[self.successors], v[: self.n_steps], slice(None))
        return np.where(self.steps + 1 < self.horizon, ahead, 0.0)

    def episode_sum(self, values: Array) -> Array:
        """(n,) the sum of a row quantity over each episode."""
        return np.bincount(self.episodes, values, self.n_episodes)

    def step_sum(self, values: Array) -> Array:
        """(T,) the sum of a row quantity over each step."""
        return np.bincount(self.steps, values, self.length)

    def cumulative(self, values: Array) -> Array:
        """(N,) the running sum of a row quantity within each episode. It may hold -inf."""
        if (sunk := np.isneginf(values)).any():
            finite = self.cumulative(np.where(sunk, 0.0, values))
            return np.where(self.cumulative(sunk.astype(float)) > 0, -np.inf, finite)
        # Taking each episode's total off again keeps the one running sum small, and so precise.
        shifted = values.copy()
        shifted[self.last[:-1] + 1] -= self.episode_sum(values)[:-1]
        running = np.cumsum(shifted)
        first = np.flatnonzero(self.steps == 0)
        return running - (running[first] - values[first])[self.episodes]

    def previous(self, values: Array, first: float) -> Array:
        """(N,) a row quantity one step earlier, and `first` at step 0."""
        return np.where(self.steps == 0, first, np.roll(values, 1))

    def rows_back(self, lag: int) -> Array:
        """(N,) the row `lag` steps earlier, or the episode's first if there is none."""
        return np.arange(self.n_steps) - np.minimum(self.steps, lag)

    def value_range(self, steps: Array | int) -> tuple[Array, Array]:
        """The least and most that the logged rewards allow an episode to earn from a step on."""
        rest = np.maximum(self.horizon - np.asarray(steps, float) - 1, 0)
        span = rest if self.gamma == 1 else (1 - self.gamma**rest) / (1 - self.gamma)

        def most(running: float, terminal: float) -> Array:
            to_the_end = running * span + self.gamma**rest * max(running, terminal)
            return np.maximum(to_the_end, max(terminal, 0.0))

        least, greatest = self.reward_range.T
        return -most(*-least), most(*greatest)

    def require_whole_episodes(self) -> None:
        """Refuse, for an estimator that goes step by step, logs that stop short of the horizon."""
        if self.starts.max() >= self.n_steps:
            raise InputError("it needs episodes, and these are loose transitions.")
        if self.unlogged > MOST_UNLOGGED:
            raise InputError(
                f"the logs stop at step {self.length} with episodes still running, so they do not "
                f"reach horizon {self.horizon}. Use a horizon of {self.length} or less, or an "
                "infinite-horizon estimator with horizon inf and gamma below 1."
            )

    def part(self, episodes: Array) -> Sample:
        """The sample of the episodes that a (n,) mask marks."""
        kept = episodes[self.point_episodes]
        points = np.flatnonzero(kept)
        rows = points[: points.searchsorted(self.n_steps)]
        renumbered = np.append(np.cumsum(kept) - 1, -1)
        return replace(
            self,
            n_episodes=int(episodes.sum()),
            points=self.points[points],
            point_steps=self.point_steps[points],
            point_episodes=(np.cumsum(episodes) - 1)[self.point_episodes[points]],
            starts=renumbered[self.starts[kept[self.starts]]],
            target_rows=self.target_rows[points],
            actions=self.actions[rows],
            rewards=self.rewards[rows],
            log_propensities=None if self.log_propensities is None else self.log_propensities[rows],
            successors=renumbered[self.successors[rows]],
            terminal=self.terminal[rows],
            uncut=self.uncut[rows],
            continuation=self.continuation[rows],
        )


def censoring(steps: Array, terminal: Array, known: Array) -> tuple[Array, Array]:
    """Each row's `uncut` and `continuation`; `known` marks rows with a next observation.

    K_t = prod_{k<t} (1 - c_k), where c_k is the share of step k's non-terminal rows at which the
    log stops. This assumes that cuts do not depend on the state.
    """
    running = np.bincount(steps, ~terminal)
    kept = np.bincount(steps)[1:] / running[:-1]
    uncut = np.cumprod(np.append(1.0, kept))
    return uncut[steps], known * divide(running, np.bincount(steps, known))[steps]
