"""Build samples: cut the logs at the horizon, and ask each target policy once at each point."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opereg.arrays import (
    Array,
    Observations,
    chunks,
    concatenate,
    count,
    distinct,
    group,
    leaves,
    take,
)
from opereg.errors import InputError
from opereg.logs.trajectories import Trajectories
from opereg.memo import Memo
from opereg.policies.actions import action_columns
from opereg.policies.base import History
from opereg.policies.continuous import ContinuousPolicy
from opereg.policies.discrete import Policy, checked_probabilities
from opereg.samples.census import Census
from opereg.samples.episodes import Episodes, episode_keys
from opereg.samples.sample import Sample
from opereg.samples.target import Target

AnyPolicy: TypeAlias = Policy | ContinuousPolicy
BATCH, BATCH_NUMBERS = 65_536, 2**22
"""The most observations, and about the most numbers in or out, in one call of a policy."""
MOST_DOUBLES = 2**24
"""A larger table of probabilities is held in single precision."""
MOST_CHANCES = 500_000_000
"""A larger one is refused."""
DRAWS = 12
"""The actions drawn from a continuous target at each point. Their noise is in the interval."""


@dataclass(frozen=True, eq=False)
class Sampler:
    """Turns any block of a log into its sample for each target.

    Attributes:
        policies: the targets; None for the probabilities in the logs.
        behavior: the logging policy, if it is to replace the logged propensities.
        labels: the actions, where blocks could not each tell them.
    """

    census: Census
    policies: Sequence[AnyPolicy | None]
    behavior: AnyPolicy | None
    labels: Array | None
    seed: int

    @classmethod
    def of(
        cls,
        episodes: Episodes,
        policies: Sequence[AnyPolicy | None],
        behavior: AnyPolicy | None,
        gamma: float,
        horizon: float,
        seed: int,
    ) -> Sampler:
        finals = _used_finals(episodes, policies, horizon)
        known = episodes.known_actions
        labels = None if known is None or known.dtype.kind in "iub" else known
        return cls(Census.of(episodes, gamma, horizon, finals), policies, behavior, labels, seed)

    def __call__(self, logs: Trajectories, only: int | None = None) -> Iterator[Sample]:
        """The sample for each target in turn, or for the `only` one."""
        if self.labels is not None and logs.action_labels is None:
            logs = replace(logs, action_labels=self.labels)
        layout, memo = self._layout(logs), Memo()
        rows = slice(None) if len(layout["rewards"]) == logs.n_steps else layout["counted"]
        acting = np.minimum(layout["point_steps"], self.horizon - 1).astype(np.intp)
        at = _Points(logs, layout["source"], acting, layout["point_episodes"], rows, memo)
        logged = (
            logs.log_propensities if self.behavior is None else self._chances(self.behavior, logs)
        )
        policies, columns = self.policies if only is None else [self.policies[only]], None
        for policy in policies:
            target, actions = self._target(policy, at)
            if columns is None or not np.array_equal(actions, columns):  # labels may differ
                columns, alike = actions, Memo() if len(policies) > 1 else None
            yield Sample(
                census=self.census,
                target=target,
                actions=columns,
                log_propensities=None if logged is None else logged[rows],
                _memo=memo,
                _alike=alike,
                **layout,
            )

    @property
    def horizon(self) -> float:
        return self.census.horizon

    def _layout(self, logs: Trajectories) -> dict[str, Any]:
        """The fields of a `Sample` that do not depend on the target."""
        lengths = np.minimum(logs.lengths, self.horizon).astype(np.intp)
        last, n_rows = np.cumsum(lengths) - 1, int(lengths.sum())
        rows = slice(None) if n_rows == logs.n_steps else logs.steps < self.horizon
        terminal = np.zeros(n_rows, bool)
        terminal[last] = logs.terminated & (lengths == logs.lengths)
        final = np.flatnonzero(_used_finals(logs, self.policies, self.horizon))
        batches = [take(logs.observations, rows)]
        if len(final):
            batches.append(take(logs.final_observations, np.cumsum(logs.has_final)[final] - 1))
        starts, owners = last - lengths + 1, np.empty(0, np.intp)
        if logs.initial_observations is not None:
            # Sharing the initial states out among the episodes lets one influence cover both.
            batches.append(logs.initial_observations)
            owners = np.arange(count(logs.initial_observations)) % logs.n_episodes
            starts = n_rows + len(final) + np.arange(len(owners))
        successors = np.arange(1, n_rows + 1)
        successors[last] = -1
        successors[last[final]] = n_rows + np.arange(len(final))
        return {
            "ids": (ids := episode_keys(logs.episode_ids)),
            "keys": ids if logs.units is None else episode_keys(logs.units),
            "counted": logs.steps < self.horizon,
            "source": concatenate(batches) if len(batches) > 1 else batches[0],
            "points": np.arange(n_rows + len(final) + len(owners)),
            "point_steps": np.concatenate([logs.steps[rows], lengths[final], 0 * owners]),
            "point_episodes": np.concatenate([logs.episodes[rows], final, owners]),
            "starts": starts,
            "rewards": logs.rewards[rows],
            "successors": successors,
            "terminal": terminal,
        }

    def _target(self, policy: AnyPolicy | None, at: _Points) -> tuple[Target, Array]:
        """The target, and the logged actions in its terms."""
        logs = at.logs
        if isinstance(policy, ContinuousPolicy):
            actions = logs.actions.reshape(logs.n_steps, -1)[at.rows].astype(float)
            rng = np.random.default_rng([self.seed, *episode_keys(logs.episode_ids[:1]).tolist()])
            return _drawn(policy, at, actions, rng), actions
        if policy is None:
            table, rows = _logged_target(logs)[at.rows], np.arange(len(at.steps))
            depends_on = "observation" if _follows_states(table, at.observations) else "step"
        else:
            (table, rows), depends_on = _tabulated(policy, at), policy.depends_on
        actions = action_columns(logs, policy, table.shape[1])[at.rows]
        with np.errstate(divide="ignore"):
            chances = np.log(table[rows[: len(actions)], actions], dtype=float)
        target = Target(
            table=table, rows=rows, log_chances=chances, depends_on=depends_on, policy=policy
        )
        return target, actions

    def _chances(self, behavior: AnyPolicy, logs: Trajectories) -> Array:
        """(N,) the log probability, or density, that the behaviour gives each logged action."""
        at = _Points(logs, logs.observations, logs.steps, logs.episodes, slice(None), Memo())
        chances, name = self._target(behavior, at)[0].log_chances, behavior.name
        if chances is None:
            raise InputError(f"behavior policy {name} has no density. Give it a method log_prob.")
        if chances.min() == -np.inf:
            raise InputError(
                f"behavior policy {name} gives probability 0 to the action logged at "
                f"{logs.place(int(chances.argmin()))}. Give the policy that really made the logs."
            )
        return chances


class _Points(NamedTuple):
    """Where policies are asked. The first points are the logs' `rows`."""

    logs: Trajectories
    observations: Observations
    steps: Array
    episodes: Array
    rows: Array | slice
    memo: Memo

    def ask(self, policy: AnyPolicy, points: Array) -> Iterator[tuple[Array, Any]]:
        """Batches of `points`, each with the policy's answer."""
        logs, by_step = self.logs, policy.depends_on == "history"
        flat = (logs.observations, logs.actions, logs.rewards)
        width = sum(leaf[:1].size for leaf in leaves(self.observations))
        width += len(distinct(logs.actions[:BATCH])[0]) if logs.discrete else 0
        size = int(np.clip(BATCH_NUMBERS // max(width, 1), 64, BATCH))
        for batch in group(self.steps, self.steps.max() + 1) if by_step else chunks(points, size):
            history = History(flat, logs.offsets[self.episodes[batch]], int(self.steps[batch[0]]))
            yield batch, policy(take(self.observations, batch), self.steps[batch], history)


def _used_finals(
    logs: Trajectories | Episodes, policies: Sequence[AnyPolicy | None], horizon: float
) -> Array:
    """(n,) the episodes at whose final observation the targets are asked."""
    if None in policies:
        return np.zeros(len(logs.lengths), bool)
    # An observation at the horizon serves only to pool transitions, which needs no history.
    history = any(policy and policy.depends_on == "history" for policy in policies)
    return logs.has_final & ~logs.terminated & (logs.lengths <= horizon - history)


def _tabulated(policy: Policy, at: _Points) -> tuple[Array, Array]:
    """The policy's probabilities, as a table and each point's row in it."""
    asked = rows = np.arange(len(at.steps))
    states = isinstance(at.observations, np.ndarray) and at.observations.ndim == 1
    if policy.depends_on == "observation" and states and at.observations.dtype.kind != "f":
        asked, rows = at.memo.get("distinct", lambda: distinct(at.observations))
    table, filled = np.empty((0, 0)), 0
    for batch, chances in at.ask(policy, asked):
        if not filled:
            shape = len(asked), chances.shape[1]
            if np.prod(shape) > MOST_CHANCES:
                raise InputError(
                    f"policy {policy.name} would fill a table of {shape[0]:,} observations by "
                    f"{shape[1]:,} actions, past the limit of {MOST_CHANCES:,} cells. "
                    "Merge actions, or use fewer episodes."
                )
            table = np.empty(shape, float if np.prod(shape) <= MOST_DOUBLES else np.float32)
        elif chances.shape[1] != table.shape[1]:
            raise InputError(
                f"policy {policy.name} gives rows of unequal length. Give every action a column."
            )
        if policy.depends_on == "history":
            table[batch] = chances
        else:
            table[filled : filled + len(batch)] = chances
        filled += len(batch)
    return table, rows


def _drawn(
    policy: ContinuousPolicy, at: _Points, actions: Array, rng: np.random.Generator
) -> Target:
    n, width = len(at.steps), actions.shape[1]
    menus, densities = [], np.empty(n)
    has_density = True
    for batch, distribution in at.ask(policy, np.arange(n)):
        menus.append((batch, distribution.draw(rng, DRAWS)))
        if (given := menus[-1][1].shape[2]) != width:
            raise InputError(
                f"policy {policy.name} gives {given} numbers for an action, but the logged actions "
                f"are continuous and hold {width}. If they are choices from a set, log them as "
                "integers or labels."
            )
        logs = distribution.log_density(actions.take(batch, axis=0, mode="clip"))
        has_density &= logs is not None
        densities[batch] = logs
    size = max(menu.shape[1] for _, menu in menus)
    draws = np.empty((n, size, width), np.float32 if size > 1 else float)
    for batch, menu in menus:
        draws[batch] = menu
    return Target(
        table=np.full((1, size), 1 / size),
        rows=np.zeros(n, np.uint8),
        draws=draws,
        log_chances=densities[: len(actions)] if has_density else None,
        depends_on=policy.depends_on,
        policy=policy,
    )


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
