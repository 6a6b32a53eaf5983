"""Build a `Sample`: cut the logs at the horizon, and ask the target policy once at each point."""

from __future__ import annotations

from typing import Any

import numpy as np

from opereg.actions import action_columns, known_actions
from opereg.arrays import Array, Observations, chunks, concatenate, count, distinct, group, take
from opereg.errors import InputError
from opereg.loading import as_policy
from opereg.policies import History, Policy, checked_probabilities
from opereg.sample import Sample, censoring
from opereg.trajectories import Trajectories

BATCH = 65_536


def policy_for(logs: Trajectories, source: Any) -> Policy:
    """`source` as a policy over the actions of these logs."""
    if not logs.discrete:
        raise InputError(
            "the logged actions are continuous, and only discrete actions can be evaluated. "
            "If they are choices from a set, log them as integers or labels."
        )
    return as_policy(source, known_actions(logs))


def make_sample(logs: Trajectories, policy: Policy | None, gamma: float, horizon: float) -> Sample:
    """The sample for `policy`, or with None for the target probabilities in the logs."""
    rows = np.flatnonzero(logs.steps < horizon)
    lengths = np.minimum(logs.lengths, horizon).astype(np.intp)
    last, whole = np.cumsum(lengths) - 1, lengths == logs.lengths
    terminal = np.zeros(len(rows), bool)
    terminal[last] = logs.terminated & whole

    # An observation at the horizon serves only to pool transitions, which needs no history.
    asked = False if policy is None else (lengths < horizon) | (policy.depends_on != "history")
    final = np.flatnonzero(logs.has_final & whole & ~logs.terminated & asked)
    batches = [take(logs.observations, rows if len(rows) < logs.n_steps else slice(None))]
    if len(final):
        batches.append(take(logs.final_observations, np.cumsum(logs.has_final)[final] - 1))
    n_points = len(rows) + len(final)
    starts, owners = last - lengths + 1, np.empty(0, np.intp)
    if logs.initial_observations is not None:
        # Sharing the initial states out among the episodes lets one influence value cover both.
        batches.append(logs.initial_observations)
        owners = np.arange(count(logs.initial_observations)) % logs.n_episodes
        starts = n_points + np.arange(len(owners))
    observations = concatenate(batches) if len(batches) > 1 else batches[0]
    steps = np.concatenate([logs.steps[rows], lengths[final], np.zeros_like(owners)])
    episodes = np.concatenate([logs.episodes[rows], final, owners])

    successors = np.arange(1, len(rows) + 1)
    successors[last] = -1
    successors[last[final]] = len(rows) + np.arange(len(final))
    uncut, continuation = censoring(steps[: len(rows)], terminal, successors >= 0)

    if policy is None:
        table, table_rows = _logged_target(logs)[rows], np.arange(len(rows))
        depends_on = "observation" if _follows_states(table, observations) else "step"
    else:
        acting = np.minimum(steps, horizon - 1).astype(np.intp)  # it need not be defined later
        table, table_rows = ask(policy, logs, observations, acting, episodes)
        depends_on = policy.depends_on
    rewards = logs.rewards[rows]
    return Sample(
        gamma=gamma,
        horizon=horizon,
        n_episodes=logs.n_episodes,
        source=observations,
        points=np.arange(len(steps)),
        point_steps=steps,
        point_episodes=episodes,
        starts=starts,
        target_table=table,
        target_rows=table_rows,
        target_depends_on=depends_on,
        policy=policy,
        actions=action_columns(logs, policy, table.shape[1])[rows],
        rewards=rewards,
        log_propensities=None if logs.log_propensities is None else logs.log_propensities[rows],
        successors=successors,
        terminal=terminal,
        uncut=uncut,
        continuation=continuation,
        reward_range=np.array([_extremes(rewards[~terminal]), _extremes(rewards[terminal])]),
    )


def logged_chances(policy: Policy, logs: Trajectories) -> Array:
    """(N,) the log probability that `policy` gives each logged action."""
    table, rows = ask(policy, logs, logs.observations, logs.steps, logs.episodes)
    chances = table[rows, action_columns(logs, policy, table.shape[1])]
    if chances.min() == 0:
        row = int(chances.argmin())
        raise InputError(
            f"behavior policy {policy.name} gives probability 0 to the action logged at "
            f"{logs.place(row)}. Give the policy that really made the logs."
        )
    return np.log(chances)


def ask(
    policy: Policy, logs: Trajectories, observations: Observations, steps: Array, episodes: Array
) -> tuple[Array, Array]:
    """The policy's probabilities, as a table and each observation's row in it."""
    order = rows = np.arange(len(steps))
    if policy.depends_on == "history":
        batches = group(steps, steps.max() + 1)
        rows = np.argsort(np.concatenate(batches))
    else:
        states = isinstance(observations, np.ndarray) and observations.ndim == 1
        if policy.depends_on == "observation" and states and observations.dtype.kind != "f":
            order, rows = distinct(observations)
        batches = chunks(order, BATCH)
    flat = (logs.observations, logs.actions, logs.rewards)
    tables = []
    for batch in batches:
        history = History(flat, logs.offsets[episodes[batch]], int(steps[batch[0]]))
        tables.append(policy(take(observations, batch), steps[batch], history))
    return np.concatenate(tables), rows


def _logged_target(logs: Trajectories) -> Array:
    if logs.target_probabilities is None or logs.initial_observations is not None:
        raise InputError(
            "no policy to evaluate. Give one (--policy), or add target_prob_<action> columns "
            "to a table of episodes."
        )
    return checked_probabilities(logs.target_probabilities, logs.observations, "target_prob_*")


def _follows_states(table: Array, observations: Observations) -> bool:
    """Whether states recur, and always with the same probabilities."""
    if not isinstance(observations, np.ndarray):
        return False
    positions, codes = distinct(observations)
    return len(positions) < len(codes) / 5 and np.allclose(table, table[positions][codes])


def _extremes(values: Array) -> tuple[float, float]:
    return (values.min(), values.max()) if len(values) else (0.0, 0.0)
