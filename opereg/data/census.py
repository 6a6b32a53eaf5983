"""What holds for a whole log under one estimand, whichever of its episodes are at hand."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opereg.base.arrays import Array, divide
from opereg.base.errors import InputError
from opereg.data.episodes import Episodes
from opereg.data.staying import Staying

MOST_UNLOGGED = 0.05
"""The discounted share of episodes that may outlast the logs before the horizon."""
ACTION_TAILS = 1e-3
"""The share of continuous actions that may lie past the logged ones, as no log has a whole tail."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Census:
    """Counts at each of the T steps that the logs reach before the horizon.

    An episode counts by its sampling weight, and those are scaled to a mean of 1.

    Attributes:
        rows: (T,) the logged steps.
        observed: (T,) those whose outcome was observed.
        running: (T,) those of them that are not terminal.
        known: (T,) those whose next observation is known.
        n_cut, n_unobserved: the episodes whose log stops before the horizon, and those whose last
            row has no outcome.
        mean_reward: that of the observed rewards, which stands in for a missing one.
        mean_weight: what the logs' sampling weights are divided by; None where all are alike.
        reward_range: the least and greatest reward of (non-terminal, terminal) rows.
        reward_tails: how far below and above those a reward that was not logged may lie.
        action_range: the (2, d) extremes of continuous actions, or None.
        loose: whether the logs are loose transitions, with initial states of their own.
        minimize: whether lower returns are the better ones.
    """

    gamma: float
    horizon: float
    n_episodes: int
    n_steps: int
    rows: Array
    observed: Array
    running: Array
    known: Array
    n_cut: int = 0
    n_unobserved: int = 0
    mean_weight: float | None = None
    mean_reward: float = 0.0
    reward_range: Array
    reward_tails: Array
    action_range: Array | None
    loose: bool
    minimize: bool = False

    @classmethod
    def of(cls, episodes: Episodes, gamma: float, horizon: float, finals: Array) -> Census:
        """`finals` marks the episodes whose final observation is used."""
        lengths = np.minimum(episodes.lengths, horizon).astype(np.intp)
        unobserved = episodes.unobserved & (lengths == episodes.lengths)
        if unobserved[longest := lengths == lengths.max()].all():
            if lengths.max() == 1:
                raise InputError("no outcome is observed. Check which column holds the reward.")
            # A step without any outcome shows nothing, so the logs reach only the one before it.
            lengths, unobserved = lengths - longest, unobserved & ~longest
        ended = episodes.terminated & (lengths == episodes.lengths)
        stopped, weights, mean_weight = ~ended & ~unobserved, np.ones(len(lengths)), None
        if episodes.weights is not None and np.ptp(episodes.weights):
            weights = episodes.weights / (mean_weight := float(episodes.weights.mean()))

        def last_rows(marked: Array | bool) -> Array:
            return np.bincount(lengths - 1, weights * marked)

        rows = np.cumsum(last_rows(True)[::-1])[::-1]
        onward = np.append(rows[1:], 0)
        rewards = episodes.reward_range  # where one kind of row is absent, the other stands in
        return cls(
            gamma=gamma,
            horizon=horizon,
            n_episodes=len(lengths),
            n_steps=int(lengths.sum()),
            rows=rows,
            observed=onward + last_rows(~unobserved),
            running=onward + last_rows(stopped),
            known=onward + last_rows(finals),
            n_cut=int(np.count_nonzero(stopped & (lengths < horizon))),
            n_unobserved=int(unobserved.sum()),
            mean_weight=mean_weight,
            mean_reward=float(np.divide(*episodes.reward_total)),
            reward_range=np.where(np.isnan(rewards), rewards[::-1], rewards),
            reward_tails=episodes.reward_tails,
            action_range=episodes.action_range,
            loose=episodes.loose,
        )

    @property
    def weighted(self) -> bool:
        """Whether the episodes have unequal sampling weights."""
        return self.mean_weight is not None

    @property
    def length(self) -> int:
        """T, the number of steps in the longest episode."""
        return len(self.rows)

    @cached_property
    def ends_early(self) -> bool:
        """Whether an episode terminates before the horizon. If not, 0 is no special reward."""
        return bool(
            ((self.observed > self.running) & (np.arange(self.length) + 1 < self.horizon)).any()
        )

    @cached_property
    def reward_spread(self) -> float:
        """The range of what a step earns, which is 0 once its episode has ended."""
        return float(np.ptp(np.append(self.reward_range, [0.0] * self.ends_early)))

    @property
    def rounding(self) -> float:
        """The size, in the rewards' unit, under which a residual is only rounding error."""
        return 1e-9 * self.reward_spread + 1e-12 * np.abs(self.reward_range).max()

    @cached_property
    def discounts(self) -> Array:
        """(T,) g^t."""
        return self.gamma ** np.arange(self.length)

    @cached_property
    def shares(self) -> Staying:
        """(T,) each: Kaplan and Meier's shares, which hold if censoring ignores the history."""
        return Staying(
            observed=self.observed / self.rows,
            continued=divide(np.append(self.rows[1:], 0), self.running),
            known=divide(self.known, self.running),
        )

    @property
    def censored(self) -> bool:
        """Whether any step lacks something for some of its rows, and has it for others."""
        return not self.complete or bool((self.shares.continued[:-1] < 1).any())

    @cached_property
    def censoring_survival(self) -> Array:
        """(T,) K_t by those `shares`: the probability that a log reaches step t."""
        return np.cumprod(np.append(1.0, (self.shares.observed * self.shares.continued)[:-1]))

    @cached_property
    def transitions(self) -> Array:
        """(T,) False at a step after which no observation is known.

        Its terminal rows are left out too, since alone they would overstate termination.
        """
        return (self.known > 0) | (self.running == 0)

    @cached_property
    def complete(self) -> bool:
        """Whether every step has all its outcomes, and all its next observations or none."""
        return not (self.n_unobserved or ((self.known > 0) & (self.known < self.running)).any())

    @cached_property
    def unlogged(self) -> float:
        """The discounted share of episodes still running where the logs stop short of H."""
        if self.length >= self.horizon:
            return 0.0
        return float(
            self.gamma**self.length
            * self.running[-1]
            / (self.censoring_survival * self.shares.observed)[-1]
            / self.n_episodes
        )

    @property
    def reward_origin(self) -> float:
        """What rewards are measured from: their mean, unless early endings give 0 a meaning."""
        return 0.0 if self.ends_early else self.mean_reward

    @property
    def usual_tail(self) -> float:
        """What the mean reward adds up to from the end of the logs to the horizon.

        It stands for those steps where no episode ends early, as 0 may then be far from any reward.
        """
        if self.ends_early or not self.unlogged or self.gamma == 1:
            return 0.0
        discounts = self.gamma**self.length - self.gamma**self.horizon
        return self.mean_reward * discounts / (1 - self.gamma)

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
            return np.maximum(to_the_end, max(terminal, 0.0) if self.ends_early else -np.inf)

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
