"""What estimators and learners see: the logs up to the horizon, with the target policy on them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from opereg.base.arrays import Array, Observations, divide, group, take
from opereg.base.memo import Memo
from opereg.data.census import Census
from opereg.data.propensities import Loggers
from opereg.data.staying import Staying
from opereg.data.target import Target

T = TypeVar("T")


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample:
    """n episodes, as N logged steps (rows) and M >= N places where the target chooses (points).

    Points 0..N-1 are the rows, episode by episode. The rest are observations without an action:
    final ones, then the initial states of loose transitions.

    Attributes:
        census: what holds for the whole logs, of which this may be a block or a fold.
        ids: (n,) a number for each episode, which is the same in every block and part.
        keys: (n,) the same for its unit, if it has one. Its fold is drawn from this.
        counted: which of the block's logged steps come before the horizon, and so are its rows.
        source: the observations at every point of the block.
        timeless: the same, with any column that only counts the steps held at its first value.
            The target's own policy takes these. Both are frame stacks if the target reads such,
            and `timeless` is paired with the logs' action masks, unless the target has its own.
        names: those of the observations' columns, if they came from a table.
        points: (M,) each point's number in the block.
        point_steps, point_episodes: (M,) each point's step and episode.
        starts: the points at which the target starts.
        actions: (N,) discrete ones as columns of the target's table, or (N, d) continuous ones.
        rewards: (N,). Where outcomes are missing, an unbiased reading of them in the manner of
            `following`; `logged_rewards` are then the rewards as they were observed.
        successors: (N,) the point that follows each row, or -1.
        terminal: (N,) True where nothing follows the row.
        unobserved: (N,) True where the row has no outcome; None if the logs have no such row.
        weights: (n,) sampling weights, of mean 1 in the whole logs; None where all are alike.
        available: the logs' action masks, as (rows of the block, actions), or None.
        loggers: which logging policy acted in each row of the block, if there are several.
        modelled: each row's cross-fitted probabilities of staying in the log, if they depend on
            more than the step.
    """

    census: Census
    target: Target
    ids: Array
    keys: Array
    counted: Array
    source: Observations
    timeless: Observations
    points: Array
    point_steps: Array
    point_episodes: Array
    starts: Array
    actions: Array
    rewards: Array
    log_propensities: Array | None
    successors: Array
    terminal: Array
    unobserved: Array | None = None
    weights: Array | None = None
    names: tuple[str, ...] = ()
    available: Array | None = None
    loggers: Loggers | None = None
    modelled: Staying | None = None
    _logged: Array | None = None
    _block: Sample | None = None
    _memo: Memo = field(default_factory=Memo)
    _alike: Memo | None = None
    _own: Memo = field(default_factory=Memo, init=False)

    @property
    def gamma(self) -> float:
        return self.census.gamma

    @property
    def horizon(self) -> float:
        return self.census.horizon

    @property
    def n_episodes(self) -> int:
        return len(self.keys)

    @property
    def n_steps(self) -> int:
        return len(self.rewards)

    @property
    def discrete(self) -> bool:
        return self.target.draws is None

    @property
    def n_actions(self) -> int:
        """How many discrete actions there are, or how many the target draws at a point."""
        return self.target.table.shape[1]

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
        return self.source if self._block is None else take(self.source, self.points)

    @cached_property
    def length(self) -> int:
        """The number of steps in the longest of these episodes."""
        return int(self.steps.max()) + 1

    @cached_property
    def discounts(self) -> Array:
        """(N,) g^t."""
        return self.for_all_targets("discounts", lambda: self._by_row(self.census.discounts))

    @property
    def logged_rewards(self) -> Array:
        """(N,) as observed, and 0 where `unobserved`: only for use with the factors below."""
        return self.rewards if self._logged is None else self._logged

    @cached_property
    def row_weights(self) -> Array | None:
        """(N,) each row's sampling weight, or None where all are alike."""
        return None if self.weights is None else self.weights[self.episodes]

    @cached_property
    def start_weights(self) -> Array | None:
        """The same for each of `starts`. Those of loose transitions are a sample of their own."""
        return None if self.census.loose else self.weights

    @cached_property
    def staying(self) -> Staying:
        """(N,) each row's probabilities of staying in the log."""
        return self.modelled or self.census.shares.map(self._by_row)

    @cached_property
    def censoring_survival(self) -> Array:
        """(N,) K_t, the probability that the log reaches this row, given the episode so far."""
        if self.modelled is None:
            return self._by_row(self.census.censoring_survival)
        stays = self.previous(self.modelled.observed * self.modelled.continued, first=1.0)
        return np.exp(self.cumulative(np.log(stays)))

    @cached_property
    def outcome_factors(self) -> Array:
        """(N,) 0 where the outcome is missing, and elsewhere 1 / the probability that it is not."""
        if self.unobserved is None:
            return np.broadcast_to(1.0, self.n_steps)
        return divide(~self.unobserved, self.staying.observed)

    @cached_property
    def transition_factors(self) -> Array:
        """(N,) the same for the outcome and the next observation, and 0 outside `transitions`."""
        if self.census.complete:
            return self.transitions
        known = divide(self.successors >= 0, self.staying.known)
        return self.outcome_factors * np.where(self.terminal, self.transitions, known)

    @cached_property
    def residual_factors(self) -> Array:
        """(N,) the same for what a Bellman residual needs: at the last step, the outcome alone."""
        if self.census.complete:
            return self.outcome_factors
        onward = self.transitions & (self.steps + 1 < self.horizon)
        return np.where(onward, self.transition_factors, self.outcome_factors)

    @cached_property
    def continuation(self) -> Array:
        """(N,) the weight of a row's next observation in `following`: 1 in complete logs."""
        known = self.successors >= 0
        return known.astype(float) if self.census.complete else known * self.transition_factors

    @cached_property
    def stand_in(self) -> Array:
        """(N,) the weight of a row's own state in `following`: 0 in complete logs."""
        if self.census.complete:
            return np.broadcast_to(0.0, self.n_steps)
        return self.transitions - self.transition_factors

    @cached_property
    def transitions(self) -> Array:
        """(N,) whether the row may serve a fit of the dynamics."""
        return self._by_row(self.census.transitions)

    @cached_property
    def has_residuals(self) -> Array:
        """(N,) False at a step that shows neither the next observations nor the horizon."""
        last = np.arange(self.census.length) + 1 == self.horizon
        return self._by_row(self.census.transitions | last)

    @cached_property
    def first(self) -> Array:
        """(n,) each episode's first row."""
        return self.for_all_targets("first", lambda: np.flatnonzero(self.steps == 0))

    @cached_property
    def last(self) -> Array:
        """(n,) each episode's last row."""
        return np.append(self.first[1:], self.n_steps) - 1

    @cached_property
    def points_by_step(self) -> list[Array]:
        """The points at each step from 0 to `length`; the rows among them come first."""
        return self.for_all_targets("by step", lambda: group(self.point_steps, self.length + 1))

    @cached_property
    def rows_by_step(self) -> list[Array]:
        """The rows at each step from 0 to `length`, at which there are none."""
        return [points[: points.searchsorted(self.n_steps)] for points in self.points_by_step]

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, computed once for this sample."""
        return self._own.get(key, make)

    def for_all_targets(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, which must not read the target. All targets on these logs share the result."""
        return make() if self._alike is None else self._alike.get(key, make)

    def forget(self, key: Hashable) -> None:
        self._own.forget(key)

    def of_block(self, key: Hashable, make: Callable[[Sample], T]) -> T:
        """`make` of the block that this is part of, computed once for all its parts and targets.

        Index an array over the block's points with `sample.points`.
        """
        return self._memo.get(key, lambda: make(self._block or self))

    def following(self, at_successor: Array, at_row: Array, rows: Array | slice) -> Array:
        """An unbiased reading of f(s_{t+1}), from f at the successors of `rows` and at `rows`.

        It is 0 after termination. Where s_{t+1} is absent, f(s_t) stands in, and like rows make
        up the difference: f(s_t) + continuation * (f(s_{t+1}) - f(s_t)). That needs the
        probabilities of staying to be right. A fit that can weigh its rows does better with
        `at_next` and `fit_weights`.
        """
        ahead = self.continuation[rows] * at_successor.T
        return (ahead if self.census.complete else ahead + self.stand_in[rows] * at_row.T).T

    def at_next(self, at_successor: Array, rows: Array | slice) -> Array:
        """f(s_{t+1}) as logged: 0 after termination, and where a row's `fit_weights` are 0."""
        return ((self.successors[rows] >= 0) * at_successor.T).T

    def sampling_weights(self, rows: Array | slice) -> Array | None:
        """The weights of `rows` in a fit that reads no outcome; None if all are 1."""
        return None if self.row_weights is None else self.row_weights[rows]

    def fit_weights(self, rows: Array | slice, pooled: bool = False) -> Array | None:
        """The weights of `rows` in a fit of `logged_rewards` + g `at_next`; None if all are 1.

        They are the sampling weights times the `residual_factors`, or for a fit that is `pooled`
        over the steps, the `transition_factors`.
        """
        if self.weights is None and self.census.complete:
            return None
        factors = (self.transition_factors if pooled else self.residual_factors)[rows]
        return factors if self.row_weights is None else factors * self.row_weights[rows]

    def next_values(self, v: Array) -> Array:
        """(N,) v_{t+1}(s_{t+1}) from v at the points; 0 after termination and at the horizon."""
        ahead = self.following(v[self.successors], v[: self.n_steps], slice(None))
        return np.where(self.steps + 1 < self.horizon, ahead, 0.0)

    def episode_sum(self, values: Array) -> Array:
        """(n,) the sum of a row quantity over each episode."""
        return np.add.reduceat(values, self.first, dtype=float)

    def at_last(self, values: Array) -> Array:
        """(n,) a row quantity at each episode's last row."""
        return values if self.n_steps == self.n_episodes else values[self.last]

    def step_sum(self, values: Array) -> Array:
        """(T,) the weighted sum of a row quantity over each step that the whole logs reach."""
        return np.bincount(self.steps, self.weighted_rows(values), self.census.length)

    def weighted(self, values: Array) -> Array:
        """(n,) a quantity of each episode, times its sampling weight."""
        return values if self.weights is None else values * self.weights

    def weighted_rows(self, values: Array) -> Array:
        """(N,) a row quantity, times its episode's sampling weight."""
        return values if self.row_weights is None else values * self.row_weights

    def initial_mean(self, values: Array) -> float:
        """The mean over the initial states of a quantity at the points, such as v."""
        return float(np.average(values[self.starts], weights=self.start_weights))

    def cumulative(self, values: Array) -> Array:
        """(N,) the running sum of a row quantity within each episode. It may hold -inf."""
        if values.min() == -np.inf:
            infinite = np.isneginf(values)
            finite = self.cumulative(np.where(infinite, 0.0, values))
            return np.where(self.cumulative(infinite.astype(float)) > 0, -np.inf, finite)
        # Taking each episode's total off again keeps the one running sum small, and so precise.
        running = values.copy()
        running[self.first[1:]] -= self.episode_sum(values)[:-1]
        np.cumsum(running, out=running)
        running -= (running[self.first] - values[self.first])[self.episodes]
        return running

    def previous(self, values: Array, first: float) -> Array:
        """(N,) a row quantity one step earlier, and `first` at step 0."""
        earlier = np.roll(values, 1)
        earlier[self.first] = first
        return earlier

    def rows_back(self, lag: int) -> Array:
        """(N,) the row `lag` steps earlier, or the episode's first if there is none."""
        return np.arange(self.n_steps) - np.minimum(self.steps, lag)

    def _by_row(self, by_step: Array) -> Array:
        """(N,) from (T,). What is the same at every step takes no memory."""
        constant = (by_step == by_step[0]).all()
        return np.broadcast_to(by_step[0], self.n_steps) if constant else by_step[self.steps]

    def with_staying(self, modelled: Staying | None) -> Sample:
        """The same block under these probabilities, or with None under the shares by step."""
        if self.unobserved is None:
            return self if modelled is None else replace(self, modelled=modelled)
        sample = replace(self, modelled=modelled, _logged=self.logged_rewards)
        usual = self.census.mean_reward
        return replace(
            sample, rewards=usual + sample.outcome_factors * (self.logged_rewards - usual)
        )

    def part(self, episodes: Array, shared: bool = False) -> Sample:
        """The sample of the episodes that a (n,) mask selects.

        A `shared` one is kept for all targets, along with what its `for_all_targets` holds.
        """
        make, key = partial(self._layout, episodes), np.packbits(episodes).tobytes()
        points, layout = self.for_all_targets(key, make) if shared else make()
        rows = points[: len(layout["actions"])]
        return replace(
            self,
            target=self.target.part(points, rows),
            rewards=self.rewards[rows],
            modelled=self.modelled and self.modelled.map(lambda it: it[rows]),
            _block=self._block or replace(self),  # a copy, since this one may remember its parts
            **layout,
        )

    def _layout(self, episodes: Array) -> tuple[Array, dict[str, Any]]:
        """A part's points, and those of its fields that do not depend on the target."""
        kept = episodes[self.point_episodes]
        points = np.flatnonzero(kept)
        rows = points[: points.searchsorted(self.n_steps)]
        renumbered = np.full(len(kept) + 1, -1)
        renumbered[points] = np.arange(len(points))
        optional = {"log_propensities": rows, "unobserved": rows, "_logged": rows}
        return points, {
            **{
                name: None if (values := getattr(self, name)) is None else values[kept]
                for name, kept in {**optional, "weights": episodes}.items()
            },
            "ids": self.ids[episodes],
            "keys": self.keys[episodes],
            "points": points if self._block is None else self.points[points],
            "point_steps": self.point_steps[points],
            "point_episodes": (np.cumsum(episodes) - 1)[self.point_episodes[points]],
            "starts": renumbered[self.starts[kept[self.starts]]],
            "actions": self.actions[rows],
            "successors": renumbered[self.successors[rows]],
            "terminal": self.terminal[rows],
            "_alike": self._alike and Memo(),
        }
