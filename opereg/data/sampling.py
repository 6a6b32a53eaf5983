"""Build samples: cut the logs at the horizon, and put the target policy on them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from opereg.base.arrays import Array, concatenate, count, subset
from opereg.base.errors import InputError
from opereg.base.memo import Memo
from opereg.data.action_features import ActionFeatures
from opereg.data.asking import AnyPolicy, Points, as_logged, target_at
from opereg.data.census import Census
from opereg.data.clocks import Clocks
from opereg.data.episodes import Episodes, episode_keys
from opereg.data.natural import natural_target
from opereg.data.partial_targets import logged_probabilities, partial_target
from opereg.data.policies.actions import masks_for
from opereg.data.policies.discrete import Policy
from opereg.data.policies.logged import LoggingPolicy
from opereg.data.propensities import Loggers
from opereg.data.sample import Sample
from opereg.data.trajectories import Trajectories

P = TypeVar("P", bound=AnyPolicy | None)
MOST_FLAGS = 64
"""On one step, a longer mask is no part of the state, since its flags would drown the rest."""


def sample_of(
    census: Census,
    policy: AnyPolicy | None,
    behavior: AnyPolicy | Mapping[str, AnyPolicy] | None,
    shown: Array | None,
    seed: int,
    logs: Trajectories,
    shared: Memo | None = None,
    clocks: Clocks | None = None,
    features: ActionFeatures | None = None,
) -> Sample:
    """The sample of any block of the logs.

    Args:
        policy: the target; None for the probabilities in the logs.
        behavior: the logging policy, or each logger's, to replace the logged propensities.
        shown: the whole logs' discrete actions, of which a block may lack some.
        shared: where the policies on these logs keep what they have in common on this block.
    """
    memo = shared or Memo()
    by_slot, loggers = memo.get("behavior", lambda: _log_propensities(behavior, logs, shown))
    logged = by_slot.sum(axis=1) if by_slot is not None and by_slot.ndim > 1 else by_slot
    finals, view = used_finals(logs, policy, census.horizon), view_of(policy)
    logs, policy = as_seen(logs, policy)
    layout, asked = memo.get(
        (finals.tobytes(), view), lambda: (_layout(logs, census, finals), Memo())
    )
    rows = slice(None) if len(layout["rewards"]) == logs.n_steps else layout["counted"]
    acting = np.minimum(layout["point_steps"], census.horizon - 1).astype(np.intp)
    at = Points(logs, layout["source"], acting, layout["point_episodes"], rows, asked)
    timeless = layout["source"]
    if clocks:
        timeless = clocks.stopped(timeless, layout["starts"][layout["point_episodes"]])
    at = at if policy else at._replace(observations=timeless)
    if isinstance(policy, LoggingPolicy):
        logged, loggers = np.zeros(logs.n_steps), None
        if shown is not None and len(shown) == 0:
            target, actions = partial_target(at, logged[rows], logged[rows])
        else:
            target, actions = as_logged(at, shown)
    elif (own := logged_probabilities(at, policy)) is not None:
        target, actions = partial_target(at, own, None if by_slot is None else by_slot[rows])
    elif policy and policy.context.action:
        one = None if isinstance(behavior, Mapping) else behavior
        target, actions = natural_target(at, policy, one, logged, shown, seed)
        # The natural action is that of the row's own logger, so no mixture of them stands for it.
        logged, loggers = None if target.relative else logged, None
    else:
        target, actions = target_at(at, policy, shown, seed, features)
    if features and target.features is None:
        raise InputError(
            "action features need the target's probability of every action, which slates, "
            "target_propensity and a policy of the natural action do not give. Leave them out."
        )
    target = clocks.by_step(target) if clocks else target
    if logs.masked and not _has_own_mask(policy):  # the logger saw them, so they may confound
        masks, target = np.asarray(logs.available)[rows], replace(target, policy=None)
        if census.horizon > 1 or masks.shape[1] <= MOST_FLAGS:
            timeless = timeless, masks
        elif target.depends_on == "observation" and not features:  # states no longer settle it
            target = replace(target, depends_on="step")
    # Policies may number the actions differently, and only those that agree can share work.
    numbering = shared and (target.table.shape[1] * logs.discrete, hash(actions.tobytes()))
    key = numbering, clocks and clocks.key
    actions, of_block, alike = asked.get(key, lambda: (actions, Memo(), shared and Memo()))
    return Sample(
        census=census,
        target=target,
        timeless=timeless,
        actions=actions,
        log_propensities=None if logged is None else logged[rows],
        available=masks_for(logs, policy, rows),
        loggers=loggers and loggers.at(rows),
        _memo=of_block,
        _alike=alike,
        **layout,
    ).with_staying(None)


def as_seen(logs: Trajectories, policy: P) -> tuple[Trajectories, P]:
    """The logs in the policy's frame stacks, if it has any, and the policy on those."""
    if policy is None or policy.frames is None:
        return logs, policy
    return logs.stacked(policy.frames.count, policy.frames.style), cast(P, policy.on_stacks())


def view_of(policy: AnyPolicy | None) -> Hashable:
    """Equal for the targets whose learners take the same for the state."""
    return policy and policy.frames, _has_own_mask(policy)


def _has_own_mask(policy: AnyPolicy | None) -> bool:
    """If so, the observation settles what is available."""
    return isinstance(policy, Policy) and policy.mask is not None


def used_finals(logs: Trajectories | Episodes, policy: AnyPolicy | None, horizon: float) -> Array:
    """(n,) the episodes at whose final observation the target is asked."""
    lacks_masks = logs.masked and not _has_own_mask(policy)
    if policy is None or lacks_masks or policy.context.action or isinstance(policy, LoggingPolicy):
        return np.zeros(len(logs.lengths), bool)
    # An observation at the horizon serves only to pool transitions, which needs no history.
    history = policy.on_stacks().depends_on == "history"
    return logs.has_final & ~logs.terminated & (logs.lengths <= horizon - history)


def _layout(logs: Trajectories, census: Census, finals: Array) -> dict[str, Any]:
    """The fields of a `Sample` that do not depend on the target."""
    lengths = np.minimum(logs.lengths, census.length).astype(np.intp)
    last, n_rows = np.cumsum(lengths) - 1, int(lengths.sum())
    rows = slice(None) if n_rows == logs.n_steps else logs.steps < census.length
    terminal = np.zeros(n_rows, bool)
    terminal[last] = logs.terminated & (lengths == logs.lengths)
    unobserved = np.zeros(n_rows, bool) if census.n_unobserved else None
    if unobserved is not None:
        unobserved[last] = logs.lacks_outcome & (lengths == logs.lengths)
    final = np.flatnonzero(finals)
    batches = [subset(logs.observations, rows)]
    if len(final):
        batches.append(subset(logs.final_observations, np.cumsum(logs.has_final)[final] - 1))
    starts, owners = last - lengths + 1, np.empty(0, np.intp)
    if logs.initial_observations is not None:
        # Sharing the initial states out among the episodes lets one influence cover both.
        batches.append(logs.initial_observations)
        owners = np.arange(count(logs.initial_observations)) % logs.n_episodes
        starts = n_rows + len(final) + np.arange(len(owners))
    successors = np.arange(1, n_rows + 1)
    successors[last] = -1
    successors[last[final]] = n_rows + np.arange(len(final))
    ids = episode_keys(logs.episode_ids)
    return {
        "ids": ids,
        "keys": ids if logs.units is None else episode_keys(logs.units),
        "counted": logs.steps < census.length,
        "source": concatenate(batches) if len(batches) > 1 else batches[0],
        "points": np.arange(n_rows + len(final) + len(owners)),
        "point_steps": np.concatenate([logs.steps[rows], lengths[final], 0 * owners]),
        "point_episodes": np.concatenate([logs.episodes[rows], final, owners]),
        "names": logs.observation_names,
        "starts": starts,
        "rewards": logs.rewards[rows],
        "successors": successors,
        "terminal": terminal,
        "unobserved": unobserved,
        "weights": np.asarray(logs.weights) / census.mean_weight if census.mean_weight else None,
    }


def _log_propensities(
    behavior: AnyPolicy | Mapping[str, AnyPolicy] | None, logs: Trajectories, shown: Array | None
) -> tuple[Array | None, Loggers | None]:
    """(N,) or (N, slots) log probabilities, or densities, of the actions; and the loggers."""
    if behavior is None:
        slots = logs.slot_log_propensities
        return logs.log_propensities if slots is None else slots, logs.by_logger
    if isinstance(behavior, Mapping):
        if logs.loggers is None:
            raise InputError("behavior names several loggers. Say which acted, in a column logger.")
        each = {name: _asked(it, logs, shown) for name, it in behavior.items()}
        every = {name: it.reshape(len(it), -1).sum(axis=1) for name, it in each.items()}
        loggers = Loggers.of(logs.loggers, logs.episodes, every)
        probabilities, name = loggers.own, "of its logger"
    else:
        probabilities, loggers, name = _asked(behavior, logs, shown), None, behavior.name
    if probabilities.min() == -np.inf:
        row = np.unravel_index(probabilities.argmin(), probabilities.shape)[0]
        raise InputError(
            f"behavior policy {name} gives probability 0 to the action logged at "
            f"{logs.place(int(row))}. Give the policy that made the logs."
        )
    return probabilities, loggers


def _asked(behavior: AnyPolicy, logs: Trajectories, shown: Array | None) -> Array:
    logs, behavior = as_seen(logs, behavior)
    at = Points(logs, logs.observations, logs.steps, logs.episodes, slice(None), Memo())
    probabilities = logged_probabilities(at, behavior)
    if probabilities is None:
        probabilities = target_at(at, behavior, shown, 0)[0].log_probabilities
    if probabilities is None:
        raise InputError(
            f"behavior policy {behavior.name} has no density. Give it a method log_prob."
        )
    return probabilities
