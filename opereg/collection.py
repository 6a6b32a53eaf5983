"""Log a policy in a gymnasium environment."""

from __future__ import annotations

from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from opereg.arrays import Array, Observations, concatenate, count, leaves, map_leaves, take
from opereg.checks import check_count
from opereg.errors import InputError
from opereg.loading import as_policy
from opereg.policies import History
from opereg.stepping import Slots, open_slots
from opereg.trajectories import Trajectories

STEP_LIMIT = 10_000
"""The longest episode waited for when there is neither a time limit nor a horizon."""


def collect(
    env: str | gymnasium.Env | VectorEnv,
    policy: Any,
    episodes: int = 1000,
    seed: int = 0,
    horizon: int | None = None,
) -> Trajectories:
    """Run `policy` in `env`, and log it with propensities and final observations.

    Args:
        env: a gymnasium id, which is run vectorised, an `Env` or a `VectorEnv`.
        policy: for Discrete actions, anything that `as_policy` takes. For Box actions, "uniform" or
            an object with `sample(observations, rng)` and, unless it is deterministic,
            `log_prob(observations, actions)`.
        episodes: how many to log. Every episode started is kept, so short ones are not favoured.
        seed: the same seed gives the same logs; any other gives unrelated ones.
        horizon: truncate episodes after this many steps. Without it or a time limit, an episode
            that outlasts `STEP_LIMIT` steps is an error.
    """
    check_count("episodes", episodes)
    check_count("seed", seed, 0)
    if horizon is not None:
        check_count("horizon", horizon)
    rng = np.random.default_rng(seed)
    # Slot i is seeded with this plus i, so `seed` itself would share streams with `seed + 1`.
    env_seed = int(rng.integers(2**31))
    with open_slots(env, episodes) as slots:
        actor = _actor(policy, slots.action_space, rng)
        limit = min(filter(None, (horizon, slots.time_limit)), default=None)
        rounds = [
            _play(slots, actor, min(slots.size, episodes - done), limit, None if done else env_seed)
            for done in range(0, episodes, slots.size)
        ]
    logged = rounds[0] if len(rounds) == 1 else concatenate(rounds)
    lengths = logged.pop("lengths")
    cut = lengths[~logged["terminated"]]
    if slots.time_limit is None and len(cut) and lengths.max() != limit:
        limit = None  # the environment cut episodes before the horizon, by a rule it does not state
    return Trajectories(
        offsets=np.append(0, lengths.cumsum()),
        action_labels=actor.labels,
        time_limit=limit and int(limit),
        **logged,
    )


def _play(
    slots: Slots, actor: _Actor, used: int, limit: int | None, seed: int | None
) -> dict[str, Any]:
    """One episode in each of the first `used` slots, as fields of `Trajectories` and `lengths`."""
    live = np.arange(used)
    seen = slots.reset(used, seed)
    # The live slots' steps so far, step after step; kept only for a policy that reads them.
    past = take(seen, slice(0)), np.empty(0, slots.action_space.dtype), np.empty(0)
    lengths, terminated = np.zeros(used, np.int64), np.zeros(used, bool)
    owners, steps, finals = [], [], []
    for step in range(limit or STEP_LIMIT):
        for leaf in leaves(seen):
            leaf.flags.writeable = False  # a policy that edited them would change the logs
        choice = actor.choose(seen, History(past, np.arange(len(live)), step, len(live)))
        after, rewards, stopped, truncated = slots.step(live, choice.actions)
        owners.append(live)
        steps.append({"observations": seen, "rewards": rewards, **choice.logged})
        ended = stopped | truncated | (step + 1 == limit)
        if actor.reads_history:
            past = concatenate([past, (seen, choice.actions, rewards)])
            past = take(past, np.tile(~ended, step + 1))
        seen = after
        if ended.any():
            gone, going = np.flatnonzero(ended), np.flatnonzero(~ended)
            lengths[live[gone]], terminated[live[gone]] = step + 1, stopped[gone]
            finals.append(take(after, gone))
            live, seen = live[going], take(after, going)
            if len(live) == 0:
                break
    else:
        raise InputError(
            f"an episode is still running after {STEP_LIMIT:,} steps, and the environment states "
            "no time limit. Give a horizon (--horizon) at which to cut episodes."
        )
    times = np.repeat(np.arange(len(owners)), [len(part) for part in owners])
    rows = (lengths.cumsum() - lengths)[np.concatenate(owners)] + times
    return {
        **_arrange(steps, rows),
        "final_observations": _arrange(finals, np.argsort(lengths, kind="stable")),
        "terminated": terminated,
        "lengths": lengths,
    }


def _arrange(batches: list[Observations], rows: Array) -> Observations:
    """One batch in which the i-th row of all `batches` lies at `rows[i]`."""
    order = np.empty_like(rows)
    order[rows] = np.arange(len(rows))
    return map_leaves(lambda *parts: np.concatenate(parts).take(order, axis=0), *batches)


class _Choice(NamedTuple):
    """Actions as the environment takes them, and the fields of `Trajectories` that record them."""

    actions: Array
    logged: dict[str, Array]


class _DiscreteActor:
    def __init__(self, policy: Any, space: spaces.Discrete, rng: np.random.Generator) -> None:
        self.labels = np.arange(int(space.start), int(space.start) + int(space.n))
        self._policy, self._rng = as_policy(policy, self.labels), rng
        self.reads_history = self._policy.depends_on == "history"
        own = self._policy.action_labels
        self._columns = self.labels if own is None else np.asarray(own)
        if not np.isin(self._columns, self.labels).all():
            raise InputError(
                f"policy {self._policy.name} has actions {own}, but the environment's are {space}. "
                "Give a policy over those."
            )

    def choose(self, seen: Observations, history: History) -> _Choice:
        n = count(seen)
        probabilities = self._policy(seen, np.full(n, history.step), history)
        if probabilities.shape[1] != len(self._columns):
            raise InputError(
                f"policy {self._policy.name} gives {probabilities.shape[1]} probabilities for "
                f"{len(self._columns)} actions. Give one for each action of the environment."
            )
        cumulative = probabilities.T.copy().cumsum(axis=0)
        # Scaled by the total, so that rounding never picks a last action of probability 0.
        column = (cumulative[:-1] <= self._rng.random(n) * cumulative[-1]).sum(axis=0)
        actions, chances = self._columns[column], probabilities[np.arange(n), column]
        return _Choice(actions, {"actions": actions, "log_propensities": np.log(chances)})


class _BoxActor:
    labels = None
    reads_history = False

    def __init__(self, policy: Any, space: spaces.Box, rng: np.random.Generator) -> None:
        if isinstance(policy, str) and policy == "uniform" and space.is_bounded():
            policy = _UniformBox(space.low.astype(np.float64), space.high.astype(np.float64))
        if not hasattr(policy, "sample"):
            raise InputError(
                f"the environment's actions are continuous, {space}. Give a policy with a method "
                "sample(observations, rng) and, unless deterministic, log_prob(observations, "
                'actions); or, if the actions are bounded, "uniform".'
            )
        self._policy, self._shape, self._rng = policy, space.shape, rng

    def choose(self, seen: Observations, history: History) -> _Choice:
        n = count(seen)
        actions = _shaped("sample", self._policy.sample(seen, self._rng), (n, *self._shape))
        logged = {"actions": actions.reshape(n, -1)}
        if hasattr(self._policy, "log_prob"):
            density = self._policy.log_prob(seen, actions.copy())
            logged["log_propensities"] = _shaped("log_prob", density, (n,))
        return _Choice(actions, logged)


class _UniformBox(NamedTuple):
    low: Array
    high: Array

    def sample(self, observations: Observations, rng: np.random.Generator) -> Array:
        return rng.uniform(self.low, self.high, (count(observations), *self.low.shape))

    def log_prob(self, observations: Observations, actions: Array) -> Array:
        return np.full(len(actions), -np.log(self.high - self.low).sum())


def _shaped(method: str, output: Any, shape: tuple[int, ...]) -> Array:
    array = np.array(output, np.float64)
    if array.shape != shape:
        raise InputError(
            f"the policy's {method} gave shape {array.shape} for {shape[0]} observations. "
            f"It must give {shape}."
        )
    return array


_Actor = _DiscreteActor | _BoxActor


def _actor(policy: Any, space: spaces.Space, rng: np.random.Generator) -> _Actor:
    if isinstance(space, spaces.Discrete):
        return _DiscreteActor(policy, space, rng)
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return _BoxActor(policy, space, rng)
    raise InputError(
        f"the environment's actions are {space}. Wrap it in a TransformAction that takes "
        "Discrete actions, or a Box of floats."
    )
