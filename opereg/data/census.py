"""What holds for a whole log under one estimand, whichever of its episodes are at hand."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opereg.base.arrays import Array, divide
from opereg.base.errors import InputError
from opereg.data.episodes import Episodes

MOST_UNLOGGED = 0.05
"""The discounted share of episodes that may outlast the logs before the horizon."""
ACTION_TAILS = 1e-3
"""The share of continuous actions that may lie past the logged ones, as no log has a whole tail."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Census:
    """Counts at each of the T steps that the logs reach before the horizon.

    Attributes:
        rows: (T,) the logged steps.
        running: (T,) those that are not terminal.
        known: (T,) those whose next observation is known.
        reward_range: the least and greatest reward of (non-terminal, terminal) rows.
        reward_tails: how far below and above those a reward that was not logged may lie.
        action_range: the (2, d) extremes of continuous actions, or None.
        loose: whether the logs are loose transitions, with initial states of their own.
    """

    gamma: float
    horizon: float
    rows: Array
    running: Array
    known: Array
    reward_range: Array
    reward_tails: Array
    action_range: Array | None
    loose: bool

    @classmethod
    def of(cls, episodes: Episodes, gamma: float, horizon: float, finals: Array) -> Census:
        """`finals` marks the episodes whose final observation is used."""
        lengths = np.minimum(episodes.lengths, horizon).astype(np.intp)
        ended = episodes.terminated & (lengths == episodes.lengths)
        rows = np.cumsum(np.bincount(lengths)[:0:-1])[::-1]
        return cls(
            gamma=gamma,
            horizon=horizon,
            rows=rows,
            running=rows - np.bincount(lengths - 1, ended),
            known=np.append(rows[1:], 0) + np.bincount(lengths - 1, finals),
            reward_range=np.nan_to_num(episodes.reward_range),
            reward_tails=episodes.reward_tails,
            action_range=episodes.action_range,
            loose=episodes.loose,
        )

    @property
    def n_episodes(self) -> int:
        return int(self.rows[0])

    @property
    def n_steps(self) -> int:
        return int(self.rows.sum())

    @property
    def length(self) -> int:
        """T, the number of steps in the longest episode."""
        return len(self.rows)

    @property
    def rounding(self) -> float:
        """The size, in the rewards' unit, under which a residual is only rounding error."""
        return 1e-9 * np.abs(self.reward_range).max()

    @cached_property
    def discounts(self) -> Array:
        """(T,) g^t."""
        return self.gamma ** np.arange(self.length)

    @cached_property
    def cut(self) -> Array:
        """(T,) the non-terminal rows at which a log stops before the horizon."""
        before = np.arange(1, self.length + 1) < self.horizon
        return before * (self.running - np.append(self.rows[1:], 0))

    @cached_property
    def censoring_survival(self) -> Array:
        """(T,) Kaplan-Meier's K_t = prod_{k<t} (1 - c_k), with c_k the censoring hazard at step k.

        Dividing by it is IPCW, which assumes that censoring does not depend on the state.
        """
        return np.cumprod(np.append(1.0, self.rows[1:] / self.running[:-1]))

    @cached_property
    def continuation(self) -> Array:
        """(T,) 1 / (1 - a_t), where a_t is the share of running rows without a next observation."""
        return divide(self.running, self.known)

    @cached_property
    def transitions(self) -> Array:
        """(T,) False at a step after which no observation is known.

        Its terminal rows are left out too, since alone they would overstate termination.
        """
        return (self.known > 0) | (self.running == 0)

    @cached_property
    def complete(self) -> bool:
        """Whether every step has all its next observations, or none."""
        return not ((self.known > 0) & (self.known < self.running)).any()

    @cached_property
    def unlogged(self) -> float:
        """The discounted share of episodes still running where the logs stop short of H."""
        if self.length >= self.horizon:
            return 0.0
        return float(
            self.gamma**self.length
            * self.running[-1]
            / self.censoring_survival[-1]
            / self.n_episodes
        )

    @cached_property
    def limits(self) -> Array:
        """(2, T + 1) the least and most that a value may be, at each step from 0 to T.

        They leave room for honest extrapolation, where the logged rewards end in a tail.
        """
        return np.array(self.value_range(np.arange(self.length + 1), self.reward_tails))

    @property
    def possible(self) -> tuple[float, float]:
        """The least and most that the value may be."""
        return float(self.limits[0, 0]), float(self.limits[1, 0])

    def out_of_support_risk(self, hazard: float) -> float:
        """The discounted risk of an out-of-support action within the horizon, from a step's."""
        if not hazard > (0 if self.action_range is None else ACTION_TAILS):
            return 0.0
        stay = self.gamma * (1 - hazard)
        return float(hazard * (1 - stay**self.horizon) / (1 - stay))

    def value_range(self, steps: Array | int = 0, tails: Array | float = 0) -> tuple[Array, Array]:
        """The least and most that the logged rewards allow an episode to earn from a step on."""
        rest = np.maximum(self.horizon - np.asarray(steps, float) - 1, 0)
        span = rest if self.gamma == 1 else (1 - self.gamma**rest) / (1 - self.gamma)

        def most(running: float, terminal: float) -> Array:
            to_the_end = running * span + self.gamma**rest * max(running, terminal)
            return np.maximum(to_the_end, max(terminal, 0.0))

        least, greatest = (self.reward_range + tails).T
        return -most(*-least), most(*greatest)

    @property
    def reaches_horizon(self) -> bool:
        return not self.loose and self.unlogged <= MOST_UNLOGGED

    def require_whole_episodes(self) -> None:
        """Refuse, for an estimator that goes step by step, logs that stop short of the horizon."""
        if self.loose:
            raise InputError("it needs episodes, and these are loose transitions.")
        if not self.reaches_horizon:
            raise InputError(
                f"the logs stop at step {self.length} with episodes still running, so they do not "
                f"reach horizon {self.horizon}. Use a horizon of {self.length} or less, or an "
                "infinite-horizon estimator with horizon inf and gamma below 1."
            )
