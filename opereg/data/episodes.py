"""What a first pass learns of a log: a few facts of each episode, and the range of its values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opereg.base.arrays import Array, distinct, fingerprints
from opereg.data.policies.actions import listed_actions, shown_by_any
from opereg.data.trajectories import Trajectories

TAIL, STRETCH = 32, 3
"""A reward may lie past a logged extreme by STRETCH times the spread of the TAIL nearest it."""
_PER_EPISODE = "ids", "units", "lengths", "terminated", "has_final", "unobserved", "weights"


@dataclass(frozen=True, eq=False, kw_only=True)
class Episodes:
    """The arrays are (n,), and mean what they do in `Trajectories`.

    Attributes:
        known_actions: every discrete action, or None if the actions are continuous. It is empty
            if they are too many to list.
        slot_items: for slates, the items logged in each slot.
        action_range: the (2, d) extremes of continuous actions, or None.
        reward_range: the least and greatest reward of (non-terminal, terminal) steps, or NaN.
        outermost: the few least and the few greatest rewards, in order.
        reward_total: the sum of the rewards that were observed, and their number.
        loose: whether the logs are loose transitions, with initial states of their own.
    """

    ids: Array
    units: Array | None
    lengths: Array
    terminated: Array
    has_final: Array
    unobserved: Array
    weights: Array | None
    known_actions: Array | None
    slot_items: tuple[Array, ...]
    action_range: Array | None
    reward_range: Array
    outermost: Array
    reward_total: Array
    loose: bool
    masked: bool
    time_limit: int | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, logs: Trajectories, horizon: float | None) -> Episodes:
        """The ranges leave out steps past `horizon`, or without one past the time limit."""
        horizon = horizon or logs.time_limit or np.inf
        counted = logs.steps < horizon if logs.lengths.max() > horizon else slice(None)
        terminal = np.zeros(logs.n_steps, bool)
        terminal[logs.offsets[1:] - 1] = logs.terminated
        rewards, terminal, actions = logs.rewards[counted], terminal[counted], logs.actions[counted]
        unobserved = logs.lacks_outcome
        if unobserved.any():
            observed = np.ones(logs.n_steps, bool)
            observed[logs.offsets[1:] - 1] = ~unobserved
            rewards, terminal = rewards[observed[counted]], terminal[observed[counted]]
        return cls(
            ids=logs.episode_ids,
            units=logs.units,
            lengths=logs.lengths,
            terminated=logs.terminated,
            has_final=logs.has_final,
            unobserved=unobserved,
            weights=logs.weights,
            known_actions=listed_actions(logs) if logs.discrete else None,
            slot_items=()
            if logs.slot_log_propensities is None
            else tuple(map(np.unique, logs.actions.T)),
            action_range=None if logs.discrete else _extremes(actions.reshape(len(actions), -1)),
            reward_range=np.array([_extremes(rewards[~terminal]), _extremes(rewards[terminal])]),
            outermost=_outermost(rewards),
            reward_total=np.array([rewards.sum(), len(rewards)]),
            loose=logs.initial_observations is not None,
            masked=logs.masked,
            time_limit=logs.time_limit,
            notes=logs.notes,
        )

    @classmethod
    def join(cls, parts: Sequence[Episodes]) -> Episodes:
        first = parts[0]
        joined = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in (*_PER_EPISODE, "action_range")
            if getattr(first, name) is not None
        }
        if first.discrete:
            shown = [part.known_actions for part in parts if part.known_actions is not None]
            joined["known_actions"] = shown_by_any(shown)
            slots = zip(*(part.slot_items for part in parts), strict=True)
            first = replace(first, slot_items=tuple(np.unique(np.concatenate(it)) for it in slots))
        else:
            joined["action_range"] = _extremes(joined["action_range"])
        return replace(
            first,
            reward_range=_extremes(np.hstack([part.reward_range for part in parts]).T).T,
            outermost=_outermost(np.concatenate([part.outermost for part in parts])),
            reward_total=np.sum([part.reward_total for part in parts], axis=0),
            notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
            **joined,  # type: ignore[arg-type]
        )

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def discrete(self) -> bool:
        return self.known_actions is not None

    @property
    def reward_tails(self) -> Array:
        """(2,) how far below the least and above the greatest logged reward others may lie."""
        lowest, highest = self.outermost[:TAIL], self.outermost[::-1][:TAIL]
        # An extreme that occurs twice is a bound, and not the end of a tail.
        tails = [STRETCH * (end[0] - end[-1]) * (np.ptp(end[:2]) > 0) for end in (lowest, highest)]
        return np.clip(tails, -np.ptp(self.outermost), np.ptp(self.outermost))

    @cached_property
    def keys(self) -> Array:
        """(n,) what each episode's fold is drawn from. Hashing text ids is slow, so it is kept."""
        return episode_keys(self.ids, self.units)

    @cached_property
    def clusters(self) -> tuple[Array, Array | None]:
        """The ids of what is independent, and with units, each episode's place among them."""
        if self.units is None:
            return self.ids, None
        positions, codes = distinct(self.units)
        return self.units[positions], codes


def episode_keys(ids: Array, units: Array | None = None) -> Array:
    """(n,) what an episode's fold is drawn from: its id, or its unit's."""
    keys = ids if units is None else units
    return keys.astype(np.uint64) if keys.dtype.kind in "iu" else fingerprints(keys)


def _outermost(values: Array) -> Array:
    if len(values) <= 2 * TAIL:
        return np.sort(values)
    ordered = np.partition(values, [TAIL - 1, -TAIL])
    return np.sort(np.append(ordered[:TAIL], ordered[-TAIL:]))


def _extremes(values: Array) -> Array:
    """The least and greatest of the rows that are not NaN."""
    return np.array([each.reduce(values, initial=np.nan) for each in (np.fmin, np.fmax)])
