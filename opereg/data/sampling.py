"""Build samples: cut the logs at the horizon, and put each target policy on them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opereg.base.arrays import (
    Array,
    concatenate,
    count,
    take,
)
from opereg.base.errors import InputError
from opereg.base.memo import Memo
from opereg.data.asking import AnyPolicy, Points, target_at
from opereg.data.census import Census
from opereg.data.episodes import Episodes, episode_keys
from opereg.data.sample import Sample
from opereg.data.trajectories import Trajectories


@dataclass(frozen=True, eq=False)
class Sampler:
    """Turns any block of a log into its sample for each target.

    Attributes:
        policies: the targets; None for the probabilities in the logs.
        behavior: the logging policy, if it is to replace the logged propensities.
        shown: the whole logs' discrete actions, of which a block may lack some.
    """

    census: Census
    policies: Sequence[AnyPolicy | None]
    behavior: AnyPolicy | None
    shown: Array | None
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
        census = Census.of(episodes, gamma, horizon, _used_finals(episodes, policies, horizon))
        return cls(census, policies, behavior, episodes.known_actions, seed)

    def __call__(self, logs: Trajectories, only: int | None = None) -> Iterator[Sample]:
        """The sample for each target in turn, or for the `only` one."""
        layout, memo = self._layout(logs), Memo()
        rows = slice(None) if len(layout["rewards"]) == logs.n_steps else layout["counted"]
        acting = np.minimum(layout["point_steps"], self.horizon - 1).astype(np.intp)
        at = Points(logs, layout["source"], acting, layout["point_episodes"], rows, memo)
        logged = logs.log_propensities
        if self.behavior is not None:
            logged = self._probabilities(self.behavior, logs)
        policies = self.policies if only is None else [self.policies[only]]
        columns = None
        for policy in policies:
            target, actions = target_at(at, policy, self.shown, self.seed)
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
        ids = episode_keys(logs.episode_ids)
        return {
            "ids": ids,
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

    def _probabilities(self, behavior: AnyPolicy, logs: Trajectories) -> Array:
        """(N,) the log probability, or density, that the behaviour gives each logged action."""
        at = Points(logs, logs.observations, logs.steps, logs.episodes, slice(None), Memo())
        probabilities, name = (
            target_at(at, behavior, self.shown, self.seed)[0].log_probabilities,
            behavior.name,
        )
        if probabilities is None:
            raise InputError(f"behavior policy {name} has no density. Give it a method log_prob.")
        if probabilities.min() == -np.inf:
            raise InputError(
                f"behavior policy {name} gives probability 0 to the action logged at "
                f"{logs.place(int(probabilities.argmin()))}. Give the policy that made the logs."
            )
        return probabilities


def _used_finals(
    logs: Trajectories | Episodes, policies: Sequence[AnyPolicy | None], horizon: float
) -> Array:
    """(n,) the episodes at whose final observation the targets are asked."""
    if None in policies:
        return np.zeros(len(logs.lengths), bool)
    # An observation at the horizon serves only to pool transitions, which needs no history.
    history = any(policy and policy.depends_on == "history" for policy in policies)
    return logs.has_final & ~logs.terminated & (logs.lengths <= horizon - history)
