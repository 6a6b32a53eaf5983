"""Log a policy in a gymnasium environment."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from opereg.api.rollouts.actors import Actor, actor_for, no_actions
from opereg.api.rollouts.stepping import SubEnvs, open_envs
from opereg.base.arrays import Array, Observations, concatenate, leaves, map_leaves, take
from opereg.base.checks import check_count
from opereg.base.errors import InputError
from opereg.components import registry
from opereg.data.policies.history import History
from opereg.data.policies.masks import checked_masks
from opereg.data.probing import draws_at_random
from opereg.data.trajectories import Trajectories

EPISODES = 1000
STEP_LIMIT = 10_000
"""The longest episode waited for when there is neither a time limit nor a horizon."""


def collect(
    env: str | gymnasium.Env | VectorEnv,
    policy: Any = None,
    episodes: int | None = None,
    seed: int = 0,
    horizon: int | None = None,
) -> Trajectories:
    """Run `policy` in `env`, and log it with propensities and final observations.

    Args:
        env: a task's name from `opereg list`, with any options; a gymnasium id, for what
            `gymnasium.make` gives; an `Env` or a `VectorEnv`.
        policy: anything that `as_policy` takes; for Box actions, a function gives the actions or
            a distribution over them. By default a task's behaviour policy, else "uniform".
        episodes: how many to log; by default a task's own number, else 1000. Every episode started
            is kept, so short ones are not favoured.
        seed: the same seed gives the same logs; any other gives unrelated ones.
        horizon: truncate episodes after this many steps. Without it or a time limit, an episode
            that outlasts `STEP_LIMIT` steps is an error.
    """
    check_count("seed", seed, 0)
    if horizon is not None:
        check_count("horizon", horizon)
    if isinstance(env, str) and not _is_gymnasium_id(env):
        if horizon is not None:
            env += f"{',' if ':' in env else ':'}horizon={horizon}"
        return registry.component("environment", env).collect(episodes, seed, policy=policy)
    episodes = EPISODES if episodes is None else episodes
    check_count("episodes", episodes)
    rng = np.random.default_rng(seed)
    # Sub-environment i is seeded with this plus i, so `seed` would share streams with `seed + 1`.
    env_seed = int(rng.integers(2**31))
    with open_envs(env, episodes) as envs:
        actor = actor_for("uniform" if policy is None else policy, envs.action_space)
        limit = min(filter(None, (horizon, envs.time_limit)), default=None)
        rounds = []
        for done in range(0, episodes, envs.size):
            used = min(envs.size, episodes - done)
            rounds.append(_play(envs, actor, rng, used, limit, None if done else env_seed))
    logged = rounds[0] if len(rounds) == 1 else concatenate(rounds)
    lengths = logged.pop("lengths")
    truncated = lengths[~logged["terminated"]]
    if envs.time_limit is None and len(truncated) and lengths.max() != limit:
        limit = None  # the environment truncated episodes early, by a rule it does not state
    logs = Trajectories(
        offsets=np.append(0, lengths.cumsum()),
        action_labels=actor.labels,
        time_limit=limit and int(limit),
        **logged,
    )
    # A function that returns the action it drew only seems to have taken it with probability 1.
    certain = logs.discrete and not logged["log_propensities"].any()
    if certain and draws_at_random(actor.policy, logs, np.arange(logs.n_steps)):
        note = f"Policy {actor.policy.name} draws its actions, so their propensities are unknown."
        return replace(logs, log_propensities=None, notes=(note,))
    return logs


def action_space_of(env: str) -> gymnasium.Space:
    """The actions of a task or a gymnasium id."""
    if _is_gymnasium_id(env):
        with open_envs(env, 1) as envs:
            return envs.action_space
    with registry.component("environment", env).make() as made:
        return made.action_space


def _is_gymnasium_id(env: str) -> bool:
    """Whether `env` has a version or is a name that gymnasium knows, and is not one of ours."""
    name = env.partition(":")[0]
    if any(name in (entry.name, entry.full_name) for entry in registry.specs("environment")):
        return False
    known = {*gymnasium.registry, *(spec.name for spec in gymnasium.registry.values())}
    return env in known or re.search(r"-v\d+$", env) is not None


def _play(
    envs: SubEnvs,
    actor: Actor,
    rng: np.random.Generator,
    used: int,
    limit: int | None,
    seed: int | None,
) -> dict[str, Any]:
    """One episode in each of `used` sub-environments, as fields of `Trajectories` and `lengths`."""
    live, shape = np.arange(used), envs.action_space.shape or ()
    seen = envs.reset(used, seed)
    history = History.start(seen, no_actions(envs.action_space), actor.labels)
    lengths, terminated = np.zeros(used, np.int64), np.zeros(used, bool)
    owners, steps, finals = [], [], []
    for step in range(limit or STEP_LIMIT):
        for leaf in leaves(seen):
            leaf.flags.writeable = False  # a policy that edited them would change the logs
        masks = _masks(envs, live, actor) if actor.policy.needs_logged_masks else None
        actions, log_propensities = actor.choose(seen, history, rng, masks)
        after, rewards, stopped, truncated = envs.step(live, actions.reshape(len(live), *shape))
        owners.append(live)
        steps.append({"observations": seen, "actions": actions, "rewards": rewards})
        if log_propensities is not None:
            steps[-1]["log_propensities"] = log_propensities
        if masks is not None:
            steps[-1]["available"] = masks
        ended = stopped | truncated | (step + 1 == limit)
        if actor.policy.depends_on == "history":
            history = history.after(seen, actions, rewards, ~ended)
        else:  # it reads no more than the step, so the past is not kept
            history = history.advanced()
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
            "no time limit. Give a horizon (--horizon) at which to truncate episodes."
        )
    times = np.repeat(np.arange(len(owners)), [len(part) for part in owners])
    rows = (lengths.cumsum() - lengths)[np.concatenate(owners)] + times
    return {
        **_arrange(steps, rows),
        "final_observations": _arrange(finals, np.argsort(lengths, kind="stable")),
        "terminated": terminated,
        "lengths": lengths,
    }


def _masks(envs: SubEnvs, live: Array, actor: Actor) -> Array:
    """(live, actions) from the environments' `action_masks` method, as sb3-contrib reads them."""
    try:
        flags = envs.call("action_masks", live)
    except AttributeError as error:
        raise InputError(
            f"policy {actor.policy.name} needs action masks, and the environment has no method "
            "action_masks. Add one, or give a key of the observation or a function of it, as in "
            "opereg.with_mask(policy, 'action_mask') or --mask file.py:function."
        ) from error
    return checked_masks(flags, len(live), actor.labels, "the environment's action_masks()")


def _arrange(batches: list[Observations], rows: Array) -> Observations:
    """One batch in which the i-th row of all `batches` lies at `rows[i]`."""
    order = np.empty_like(rows)
    order[rows] = np.arange(len(rows))
    return map_leaves(lambda *parts: np.concatenate(parts).take(order, axis=0), *batches)
