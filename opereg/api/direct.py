"""The score on arrays that the caller has worked out already. Nothing is fitted."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from opereg.api.given_arrays import GivenArrays
from opereg.base.arrays import Array
from opereg.base.checks import check_level, check_share
from opereg.base.errors import InputError
from opereg.contracts.estimate import Estimate
from opereg.contracts.predictions import Values, Weights
from opereg.data.census import Census
from opereg.data.sample import Sample
from opereg.score import mean_score, normalised_score, residuals, score
from opereg.stats import inference
from opereg.stats.merging import of_blocks

BLOCK = 2**16
"""About how many rows are worked on at once, so that they stay in the processor's cache."""


@dataclass(frozen=True)
class ArrayResult:
    """What `from_arrays` returns. Without a level, it holds only the value.

    The interval widens, as in `evaluate`, where the weights show that the logs miss some of what
    the target does.
    """

    value: float
    stderr: float | None = None
    interval: tuple[float, float] | None = None
    effective_size: float | None = None
    notes: tuple[str, ...] = ()


def from_arrays(
    rewards: Any,
    *,
    target: Any = None,
    behavior: Any = None,
    weights: Any = None,
    q: Any = None,
    v: Any = None,
    actions: Any = None,
    lengths: Any = None,
    gamma: float = 1.0,
    normalise: bool = False,
    level: float | None = 0.95,
) -> ArrayResult:
    """The mean of v_0 + sum_t g^t W_t (r_t + g v_{t+1} - q_t) over episodes that are complete.

    Arrays are (episodes, steps), or flat with each episode's number of steps in `lengths`.

    Args:
        target, behavior: the probability or density of each logged action. W_t is the product
            of their ratios so far: this is DR, or without q, PDIS.
        weights: W_t itself, in place of `behavior`. With marginal ratios, this is DRL.
        q, v: q_t at the logged action, and its mean under the target.
        actions: the logged actions from 0, where `target` and `q` have a last axis over all
            actions. Then v follows from them.
        normalise: whether to divide W_t by its mean at each step.
        level: the interval's nominal coverage; None for the value alone, which is quicker.
    """
    named = {"target": target, "behavior": behavior, "weights": weights, "q": q, "v": v}
    named = {name: it for name, it in (named | {"actions": actions}).items() if it is not None}
    _check_choices(set(named), gamma, level)
    given = GivenArrays.of({"rewards": rewards, **named}, lengths)
    census = _census(given, gamma)
    size = census.n_steps if normalise else max(BLOCK, census.length)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        # Without q, only the full score tells whether weighting has an answer at all.
        value_only = level is None and q is not None
        parts = [_estimate(it, census, normalise, value_only) for it in given.blocks(size)]
        estimate = of_blocks(parts, census)
        if level is None:
            return ArrayResult(float(estimate.value))
        return ArrayResult(
            float(estimate.value),
            inference.standard_error(estimate),
            inference.interval(estimate, level),
            estimate.effective_size,
            tuple(finding.message for finding in estimate.findings),
        )


def _check_choices(given: set[str], gamma: float, level: float | None) -> None:
    check_share("gamma", gamma)
    if level is not None:
        check_level(level)
    tables = "actions" in given
    if ("weights" in given) == ("behavior" in given) or ("target" in given) != (
        tables or "behavior" in given
    ):
        raise InputError(
            "give either target and behavior, or weights. With actions, give target in any case."
        )
    if ("v" in given) != ("q" in given and not tables):
        raise InputError("give q with v, or q and target as tables with actions, or neither.")


def _estimate(block: GivenArrays, census: Census, normalise: bool, value_only: bool) -> Estimate:
    rows = block.at_logged_actions()
    sample = (_OneStep if census.length == 1 else _Complete).of(
        census, block.lengths, rows["rewards"]
    )
    values = Values(rows["q"], rows["v"]) if "q" in rows else None
    if "weights" in rows:
        if normalise:
            return normalised_score(sample, np.log(rows["weights"]), values)
        weights = rows["weights"]
    else:
        weights = rows["target"] / rows["behavior"]
        if normalise:
            return normalised_score(sample, sample.cumulative(np.log(weights)), values)
        if census.length > 1:
            weights = np.exp(sample.cumulative(np.log(weights)))
    if value_only:
        return mean_score(sample, sample.discounts * weights * residuals(sample, values), values)
    estimate = score(sample, Weights(weights, sample.previous(weights, first=1.0)), values)
    return replace(estimate, mass=None)  # which only a verdict reads


def _census(given: GivenArrays, gamma: float) -> Census:
    """Every episode ends by terminating, so nothing is cut and no next observation is missing."""
    rewards, n = given.arrays["rewards"], len(given.lengths)
    rows = np.array([n]) if given.one_step else np.cumsum(np.bincount(given.lengths)[:0:-1])[::-1]
    running = np.append(rows[1:], 0)
    return Census(
        gamma=gamma,
        horizon=len(rows),
        n_episodes=n,
        n_steps=int(rows.sum()),
        rows=rows,
        observed=rows,
        running=running,
        known=running,
        mean_reward=float(rewards.mean()),
        reward_range=np.array([[rewards.min(), rewards.max()]] * 2, float),
        reward_tails=np.zeros(2),
        action_range=None,
        loose=False,
    )


class _Complete(Sample):
    """A sample of nothing but rewards, with the short cuts that complete episodes allow."""

    @classmethod
    def of(cls, census: Census, lengths: Array, rewards: Array) -> _Complete:
        points, last = np.arange(len(rewards)), np.cumsum(lengths) - 1
        first, terminal, successors = last + 1 - lengths, np.zeros(len(points), bool), points + 1
        terminal[last], successors[last] = True, -1
        return cls._with_only(
            census=census,
            keys=np.arange(len(lengths)),
            points=points,
            point_steps=points - np.repeat(first, lengths),
            point_episodes=np.repeat(np.arange(len(lengths)), lengths),
            starts=first,
            rewards=rewards,
            successors=successors,
            terminal=terminal,
        )

    @classmethod
    def _with_only(cls, **read: Any) -> _Complete:
        unread: dict[str, Any] = {it.name: None for it in fields(cls) if it.name[0] != "_"}
        return cls(**unread | read)

    @cached_property
    def first(self) -> Array:
        return self.starts

    @cached_property
    def censoring_survival(self) -> Array:
        return np.broadcast_to(1.0, self.n_steps)

    def next_values(self, v: Array) -> Array:
        ahead = np.append(v[1:], 0.0)
        ahead[self.last] = 0.0
        return ahead

    @property
    def _even(self) -> bool:
        """Whether all episodes are as long as the longest, so that rows form a matrix."""
        return self.n_steps == self.n_episodes * self.census.length

    def step_sum(self, values: Array) -> Array:
        if not self._even:
            return super().step_sum(values)
        return np.ones(self.n_episodes) @ values.reshape(self.n_episodes, -1)

    def cumulative(self, values: Array) -> Array:
        if not self._even:
            return super().cumulative(values)
        return values.reshape(self.n_episodes, -1).cumsum(axis=1).ravel()


class _OneStep(_Complete):
    """A bandit, where each row is an episode, so that sums within episodes cost nothing."""

    @classmethod
    def of(cls, census: Census, lengths: Array, rewards: Array) -> _Complete:
        rows = np.arange(len(rewards))
        return cls._with_only(
            **dict.fromkeys(("keys", "points", "point_episodes", "starts"), rows),
            census=census,
            point_steps=np.broadcast_to(0, len(rows)),
            rewards=rewards,
            successors=np.broadcast_to(-1, len(rows)),
            terminal=np.ones(len(rows), bool),
        )

    @cached_property
    def last(self) -> Array:
        return self.starts

    def episode_sum(self, values: Array) -> Array:
        return values.astype(float, copy=False)

    def step_sum(self, values: Array) -> Array:
        return np.array([np.count_nonzero(values) if values.dtype == bool else values.sum()], float)

    def cumulative(self, values: Array) -> Array:
        return values

    def previous(self, values: Array, first: float) -> Array:
        return np.broadcast_to(first, len(values))
