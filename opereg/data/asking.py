"""Ask a policy once at each point, in batches, and hold its answers as a `Target`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opereg.base.arrays import (
    Array,
    Observations,
    chunks,
    distinct,
    group,
    leaves,
    take,
)
from opereg.base.errors import InputError, StepError
from opereg.base.memo import Memo
from opereg.data.action_features import ActionFeatures, systematic_draws
from opereg.data.episodes import episode_keys
from opereg.data.policies.actions import (
    action_columns,
    column_labels,
    logged_masks,
    masks_for,
    numbering,
)
from opereg.data.policies.columns import named
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import MOST_ACTIONS, SUM_TOLERANCE, Policy, checked_probabilities
from opereg.data.policies.history import History
from opereg.data.policies.masks import NO_MASKS
from opereg.data.probing import check_policy
from opereg.data.target import Target
from opereg.data.trajectories import Trajectories

AnyPolicy: TypeAlias = Policy | ContinuousPolicy
BATCH, BATCH_NUMBERS = 65_536, 2**22
"""The most observations, and about the most numbers in or out, in one call of a policy."""
MOST_DOUBLES = 2**24
"""A larger table of probabilities is held in single precision."""
MOST_PROBABILITIES = 500_000_000
"""A larger one is refused."""
DRAWS = 12
"""The actions drawn from a continuous target at each point. Their noise is in the interval."""


class Points(NamedTuple):
    """Where policies are asked. The first points are the logs' `rows`.

    `natural` holds the logger's action at each point, for a policy that reads it.
    """

    logs: Trajectories
    observations: Observations
    steps: Array
    episodes: Array
    rows: Array | slice
    memo: Memo
    shown: Array | None = None
    natural: Array | None = None

    def ask(
        self, policy: AnyPolicy, points: Array, answers: int = 0
    ) -> Iterator[tuple[Array, Any]]:
        """Batches of `points`, each with the policy's answer, of `answers` numbers if known."""
        masks = logged_masks(self.logs, policy, self.rows)
        by_step = policy.depends_on == "history"
        batches = self._steps() if by_step else zip(self.chunks(points, answers), repeat(None))
        for batch, history in batches:
            available = None if masks is None else masks[batch]
            yield (
                batch,
                policy(take(self.observations, batch), self.steps[batch], history, available),
            )

    def chunks(self, points: Array, answers: int = 0) -> list[Array]:
        width = sum(leaf[:1].size for leaf in leaves(self.observations))
        if self.logs.discrete:
            width += answers or len(distinct(self.logs.actions[:BATCH])[0])
        size = int(np.clip(BATCH_NUMBERS // max(width, 1), 64, BATCH))
        return chunks(points, size)

    def _steps(self) -> Iterator[tuple[Array, History]]:
        """The points of each step in turn, so that a policy's state passes from one to the next."""
        logs, places = self.logs, np.empty(self.logs.n_episodes, np.intp)
        flat = logs.observations, logs.actions, logs.rewards
        labels, history = numbering(logs, self.shown), None
        for batch in group(self.steps, self.steps.max() + 1):
            episodes = self.episodes[batch]
            if history is None:
                history = History(flat, logs.offsets[episodes], 0, action_labels=labels)
            else:
                history = history.advanced(places[episodes])
            places[episodes] = np.arange(len(batch))
            known = self.natural
            yield batch, history if known is None else history.with_natural(known[batch])


def target_at(
    at: Points,
    policy: AnyPolicy | None,
    shown: Array | None,
    seed: int,
    features: ActionFeatures | None = None,
) -> tuple[Target, Array]:
    """The target, and the logged actions in its terms. The whole logs have `shown` actions."""
    logs, at = at.logs, at._replace(shown=shown)
    if shown is not None and len(shown) == 0:
        raise InputError(
            f"there are over {MOST_ACTIONS:,} actions, too many to give each a probability. Leave "
            "out the policy, for the column target_propensity; or for slates, give a function "
            "that returns an (n, items) array for each slot."
        )
    if policy is not None:
        policy = policy.with_names(logs.observation_names)
        if isinstance(policy, Policy) and policy.context.available:
            _check_masks(policy, at)
        check_policy(policy, logs, np.arange(logs.n_steps)[at.rows])
    rng = np.random.default_rng([seed, *episode_keys(logs.episode_ids[:1]).tolist()])
    if isinstance(policy, ContinuousPolicy):
        actions = logs.actions.reshape(logs.n_steps, -1)[at.rows].astype(float)
        return _with_form(_drawn(policy, at, actions, rng), at), actions
    if features:
        target = _among_features(policy, at, features, rng)
        return target, features.values[target.items]
    if policy is None:
        table, rows = _logged_target(logs)[at.rows], np.arange(len(at.steps))
        depends_on = "observation" if _follows_states(table, at.observations) else "step"
    else:
        (table, rows), depends_on = tabulated(policy, at), policy.depends_on
    actions = action_columns(logs, policy, table.shape[1], shown)[at.rows]
    if logs.available is not None and not (policy and policy.needs_logged_masks):
        for batch in at.chunks(np.arange(len(actions))):
            check_available(at, policy, batch, table[rows[batch]])
    with np.errstate(divide="ignore"):
        probabilities = np.log(table[rows[: len(actions)], actions], dtype=float)
    target = Target(
        table=table,
        rows=rows,
        log_probabilities=probabilities,
        depends_on=depends_on,
        policy=None if policy and policy.needs_logged_masks else policy,
    )
    return _with_form(target, at), actions


def _with_form(target: Target, at: Points) -> Target:
    if target.depends_on != "history":
        return target
    return replace(target, logged=at.logs.actions[:0], labels=numbering(at.logs, at.shown))


def _check_masks(policy: Policy, at: Points) -> None:
    """Refuse logs that lack the policy's masks, or hold an action that they forbid."""
    logs = at.logs
    if policy.mask is None:
        if logs.available is None or logs.initial_observations is not None:
            lack = "have none" if logs.available is None else "have none for the initial states"
            raise InputError(
                f"policy {policy.name} needs action masks, and the logs {lack}. {NO_MASKS}"
            )
        return
    masks = np.concatenate(
        [
            policy.masks(named(take(logs.observations, rows), logs.observation_names), None)
            for rows in at.chunks(np.arange(logs.n_steps))
        ]
    )
    columns = action_columns(logs, policy, masks.shape[1], at.shown)
    logs.check_allowed(masks[np.arange(logs.n_steps), columns], f"the mask of {policy.name}")


def check_available(at: Points, policy: Policy | None, points: Array, chosen: Array) -> None:
    """Refuse (len(points), actions) probabilities of what the logs say could not be taken."""
    logs, rows = at.logs, at.memo.get("rows", lambda: np.arange(at.logs.n_steps)[at.rows])[points]
    masks = np.asarray(masks_for(logs, policy, rows))[:, : chosen.shape[1]]
    forbidden = 1 - np.einsum("na,na->n", chosen[:, : masks.shape[1]], masks)
    if (bad := forbidden > SUM_TOLERANCE).any():
        name, fix = "the logged target", "Give those 0 in target_prob_*."
        if policy:
            name = f"policy {policy.name}"
            fix = (
                "Keep it to the available ones with opereg.with_mask(policy) or --mask logs, or "
                "choose among them in a function with a parameter named available."
            )
        row = int(rows[bad][0])
        problem = (
            f"{name} gives probability {forbidden[bad][0]:.3g} to actions that were not available "
            f"there, so it has no value. {fix}"
        )
        raise StepError("available", row, logs.place(row), problem)


def as_logged(at: Points, shown: Array | None) -> tuple[Target, Array]:
    """As `target_at`, for the target that is sure of each logged action."""
    logs = at.logs
    if logs.initial_observations is not None:
        raise InputError(
            "loose transitions do not show the logging policy's own episodes. Give that policy as "
            "a function or a table."
        )
    if shown is None:
        actions = logs.actions.reshape(logs.n_steps, -1)[at.rows].astype(float)
        table, rows, draws = np.ones((1, 1)), np.zeros(len(actions), np.uint8), actions[:, None]
    else:
        actions = action_columns(replace(logs, action_labels=shown), None, len(shown))[at.rows]
        table, rows, draws = np.eye(len(shown)), actions, None
    target = Target(
        table=table,
        rows=rows,
        draws=draws,
        log_probabilities=np.zeros(len(actions)),
        depends_on="history",
        policy=None,
    )
    return target, actions


def tabulated(policy: Policy, at: Points) -> tuple[Array, Array]:
    """The policy's probabilities, as a table and each point's row in it."""
    asked = rows = np.arange(len(at.steps))
    states = isinstance(at.observations, np.ndarray) and at.observations.ndim == 1
    states = states and at.observations.dtype.kind != "f" and not policy.needs_logged_masks
    if policy.depends_on == "observation" and states:
        asked, rows = at.memo.get("distinct", lambda: distinct(at.observations))
    table, filled = np.empty((0, 0)), 0
    for batch, probabilities in at.ask(policy, asked):
        if not filled:
            shape = len(asked), probabilities.shape[1]
            if np.prod(shape) > MOST_PROBABILITIES:
                raise InputError(
                    f"policy {policy.name} would fill a table of {shape[0]:,} observations by "
                    f"{shape[1]:,} actions, past the limit of {MOST_PROBABILITIES:,} cells. "
                    "Merge actions, or use fewer episodes."
                )
            table = np.empty(shape, float if np.prod(shape) <= MOST_DOUBLES else np.float32)
        elif probabilities.shape[1] != table.shape[1]:
            raise InputError(
                f"policy {policy.name} gives rows of unequal length. Give every action a column."
            )
        if policy.depends_on == "history":
            table[batch] = probabilities
        else:
            table[filled : filled + len(batch)] = probabilities
        filled += len(batch)
    return table, rows


def _drawn(
    policy: ContinuousPolicy, at: Points, actions: Array, rng: np.random.Generator
) -> Target:
    n, width = len(at.steps), actions.shape[1]
    batches, densities = [], np.empty(n)
    has_density = True
    for batch, distribution in at.ask(policy, np.arange(n)):
        batches.append((batch, distribution.draw(rng, DRAWS)))
        if (given := batches[-1][1].shape[2]) != width:
            raise InputError(
                f"policy {policy.name} gives {given} numbers for an action, but the logged actions "
                f"are continuous and hold {width}. If they are choices from a set, log them as "
                "integers or labels."
            )
        logs = distribution.log_density(actions.take(batch, axis=0, mode="clip"))
        has_density &= logs is not None
        densities[batch] = logs
    size = max(drawn.shape[1] for _, drawn in batches)
    draws = np.empty((n, size, width), np.float32 if size > 1 else float)
    for batch, drawn in batches:
        draws[batch] = drawn
    return Target(
        table=np.full((1, size), 1 / size),
        rows=np.zeros(n, np.uint8),
        draws=draws,
        log_probabilities=densities[: len(actions)] if has_density else None,
        depends_on=policy.depends_on,
        policy=policy,
    )


def _among_features(
    policy: Policy | None, at: Points, features: ActionFeatures, rng: np.random.Generator
) -> Target:
    """A discrete target as draws of features, so that no table of all actions is ever held."""
    logs, n, size = at.logs, len(at.steps), 4 * len(features.values)
    if policy is None:
        table = _logged_target(logs)[at.rows]
        answers: Iterator[Any] = ((it, table[it]) for it in at.chunks(np.arange(n), size))
    else:
        answers = at.ask(policy, np.arange(n), size)
    first = next(answers)
    columns = action_columns(logs, policy, first[1].shape[1], at.shown)[at.rows]
    rows = features.rows_of(column_labels(logs, policy, first[1].shape[1], at.shown))
    draws, chances = np.empty((n, DRAWS), np.int32), np.empty(n)
    for batch, probabilities in chain([first], answers):
        if logs.available is not None:
            acting = batch < len(columns)
            check_available(at, policy, batch[acting], probabilities[acting])
        draws[batch] = rows[systematic_draws(probabilities, DRAWS, rng)]
        chances[batch] = probabilities[np.arange(len(batch)), columns.take(batch, mode="clip")]
    draws = draws if np.any(draws != draws[:, :1]) else draws[:, :1].copy()
    with np.errstate(divide="ignore"):
        log_probabilities = np.log(chances[: len(columns)])
    depends_on = policy.depends_on if policy else "step"
    return Target(
        table=np.full((1, draws.shape[1]), 1 / draws.shape[1]),
        rows=np.zeros(n, np.uint8),
        draws=draws,
        features=features.values,
        items=rows[columns],
        log_probabilities=log_probabilities,
        depends_on=depends_on if at.steps.any() else "observation",  # one step has no past
        policy=None,
    )


def _logged_target(logs: Trajectories) -> Array:
    if logs.target_probabilities is None or logs.initial_observations is not None:
        raise InputError(
            "no policy to evaluate. Give one (--policy), or add target_prob_<action> columns "
            "or a column target_propensity to a table of episodes."
        )
    return checked_probabilities(logs.target_probabilities, logs.observations, "target_prob_*")


def _follows_states(table: Array, observations: Observations) -> bool:
    """Whether states recur, and always with the same probabilities."""
    if not isinstance(observations, np.ndarray):
        return False
    positions, codes = distinct(observations)
    return len(positions) < len(codes) / 5 and np.allclose(table, table[positions][codes])
