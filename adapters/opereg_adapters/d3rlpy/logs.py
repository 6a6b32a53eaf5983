"""d3rlpy's datasets as logs, and logs as d3rlpy's datasets. Reading never imports d3rlpy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opereg import InputError, Trajectories
from opereg.plugin import (
    Array,
    Observations,
    action_columns,
    concatenate,
    import_extra,
    known_actions,
    leaves,
)
from opereg_adapters.d3rlpy.frames import n_frames_of, stack_frames
from opereg_adapters.origins import comes_from
from opereg_adapters.steps import read_actions, signed_labels


@dataclass(frozen=True)
class D3rlpyLogs:
    """A d3rlpy ReplayBuffer or MDPDataset, a list of its episodes, or its .h5 file, old or new.

    Frames are stacked as the dataset's picker does, or as `n_frames`, in place of a column, says.
    """

    def reads(self, source: Any) -> bool:
        if isinstance(source, Path):
            return _is_dataset_file(source)
        if isinstance(source, list | tuple):
            return len(source) > 0 and _is_episode(source[0])
        return comes_from(source, "d3rlpy.dataset") and hasattr(source, "episodes")

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        if unknown := sorted(columns.keys() - {"n_frames"}):
            raise InputError(f"a d3rlpy dataset has no columns to map. Leave {unknown[0]} out.")
        n_frames: Any = columns.get("n_frames", n_frames_of(source))
        n_frames = int(n_frames) if str(n_frames).isdecimal() else n_frames
        return stack_frames(self._unstacked(source), n_frames)

    def _unstacked(self, source: Any) -> Trajectories:
        if isinstance(source, Path):
            return _read_file(source)
        # Episodes, not transitions: those leave out the last step of an episode that timed out.
        logs = _from_episodes(getattr(source, "episodes", source), _stated_continuous(source))
        size = source.dataset_info.action_size if hasattr(source, "dataset_info") else 0
        # Up to the largest logged action, the size may be only d3rlpy's guess.
        if logs.discrete and logs.actions.min() >= 0 and size > logs.actions.max() + 1:
            return replace(logs, action_labels=np.arange(size))
        return logs


def to_d3rlpy(logs: Trajectories) -> Any:
    """A d3rlpy ReplayBuffer with every episode of `logs`, for training.

    Discrete actions become their column numbers, scalar observations get shape (1,), and dicts and
    tuples become lists of arrays. d3rlpy has no place for propensities or final observations.
    """
    logs.check_column_order("d3rlpy")
    d3rlpy = import_extra("d3rlpy", "d3rlpy")
    parts = [_network_input(leaf) for leaf in leaves(logs.observations)]
    actions, size = _numbered_actions(logs)
    rewards = logs.rewards.astype(np.float32)[:, None]
    episodes = [
        d3rlpy.dataset.Episode(
            observations=[part[a:b] for part in parts] if len(parts) > 1 else parts[0][a:b],
            actions=actions[a:b],
            rewards=rewards[a:b],
            terminated=bool(terminated),
        )
        for (a, b), terminated in zip(pairwise(logs.offsets), logs.terminated, strict=True)
    ]
    # With all of these stated, d3rlpy guesses nothing and prints nothing.
    dataset = d3rlpy.dataset.ReplayBuffer(
        d3rlpy.dataset.InfiniteBuffer(),
        observation_signature=episodes[0].observation_signature,
        action_signature=episodes[0].action_signature,
        reward_signature=episodes[0].reward_signature,
        action_space=d3rlpy.ActionSpace["DISCRETE" if logs.discrete else "CONTINUOUS"],
        action_size=size,
        cache_size=int(logs.lengths.max()),
    )
    for episode in episodes:
        if episode.transition_count:
            dataset.append_episode(episode)
        else:  # one truncated step makes no transition, and `append_episode` would drop it
            dataset.episodes.append(episode)
    return dataset


def _network_input(leaf: Array) -> Array:
    if leaf.dtype.kind not in "biuf":
        raise InputError(
            f"d3rlpy needs numbers, but the observations are {leaf.dtype}. Encode them."
        )
    leaf = leaf.astype(np.uint8 if leaf.dtype == np.uint8 else np.float32)
    return leaf[:, None] if leaf.ndim == 1 else leaf


def _numbered_actions(logs: Trajectories) -> tuple[Array, int]:
    """(N, d) actions as d3rlpy holds them, and their number or dimension."""
    if not logs.discrete:
        actions = logs.actions.reshape(logs.n_steps, -1).astype(np.float32)
        return actions, actions.shape[1]
    if logs.actions.ndim > 1:
        size = len(known_actions(logs))
        return action_columns(logs, None, size)[:, None], size
    labels = logs.action_labels
    if labels is None:
        numbered = logs.actions.dtype.kind in "iu" and logs.actions.min() >= 0
        labels = np.arange(int(logs.actions.max()) + 1) if numbered else np.unique(logs.actions)
    order = np.argsort(labels)
    return order[np.searchsorted(labels, logs.actions, sorter=order)][:, None], len(labels)


class _Episode(NamedTuple):
    """The part of a d3rlpy episode that is read: T observations, actions and rewards."""

    observations: Any
    actions: Array
    rewards: Array
    terminated: bool


def _is_episode(source: Any) -> bool:
    return comes_from(source, "d3rlpy.dataset") and hasattr(source, "terminated")


def _stated_continuous(source: Any) -> bool:
    """d3rlpy's "discrete" may be a guess from one episode; its "continuous" is never wrong."""
    return hasattr(source, "dataset_info") and source.dataset_info.action_space.name == "CONTINUOUS"


def _is_dataset_file(path: Path) -> bool:
    import h5py  # slow to import, and every source is offered to this adapter

    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        return any(key in file for key in ("num_episodes", "episode_terminals", "discrete_action"))


def _read_file(path: Path) -> Trajectories:
    from opereg_adapters.hdf5_arrays import open_file

    with open_file(path) as file:
        if "num_episodes" not in file:
            return _read_flat(file)
        parts = len(list(takewhile(file.__contains__, (f"observations_0_{j}" for j in count()))))
        # By number: the file lists episode 10 before episode 2.
        episodes = [_read_episode(file, i, parts) for i in range(_read(file, "num_episodes"))]
    return _from_episodes(episodes, continuous=False)


def _read(file: Any, key: str) -> Any:
    from opereg_adapters.hdf5_arrays import read_array

    try:
        return read_array(file, key)
    except KeyError as error:
        raise InputError(f"this d3rlpy dataset has no {key}. Dump it again.") from error


def _read_episode(file: Any, i: int, parts: int) -> _Episode:
    """Episode i, whose observations are a tuple of `parts` arrays, or one array if that is 0."""
    keys = [f"observations_{i}_{j}" for j in range(parts)]
    seen = [_read(file, key) for key in keys] or _read(file, f"observations_{i}")
    return _Episode(seen, *(_read(file, f"{name}_{i}") for name in _Episode._fields[1:]))


def _from_episodes(episodes: Sequence[Any], continuous: bool) -> Trajectories:
    if len(episodes) == 0:
        raise InputError("the d3rlpy dataset holds no episodes. Give at least one.")
    steps = [_steps(episode, i) for i, episode in enumerate(episodes)]
    try:
        observations, actions, rewards = concatenate(steps)
    except ValueError as error:
        raise InputError(f"the episodes are not shaped alike ({error}). Log all alike.") from error
    notes = ["Read as a d3rlpy dataset, which keeps no final observations."]
    return Trajectories(
        observations=observations,
        rewards=_column(rewards),
        offsets=np.cumsum([0, *(len(episode.actions) for episode in episodes)]),
        terminated=np.array([episode.terminated for episode in episodes], bool),
        **_action_fields(actions, continuous, notes),
    )


def _steps(episode: Any, i: int) -> tuple[Observations, Array, Array]:
    if not all(hasattr(episode, name) for name in _Episode._fields):
        raise InputError(f"item {i} is a {type(episode).__name__}. Give only d3rlpy episodes.")
    seen = episode.observations
    steps = tuple(seen) if isinstance(seen, list) else seen, episode.actions, episode.rewards
    *observed, acted, paid = map(len, leaves(steps))
    if {*observed, paid} != {acted} or acted == 0:
        raise InputError(
            f"episode {i} has {' and '.join(map(str, observed))} observations, {acted} actions and "
            f"{paid} rewards. Give one of each for every step, and at least one step."
        )
    return steps


def _column(values: Array) -> Array:
    return values[:, 0] if values.shape[1:] == (1,) else values


def _action_fields(actions: Array, continuous: bool, notes: list[str]) -> dict[str, Any]:
    """Actions, discrete or not by the evidence of every episode, with their labels and `notes`."""
    if continuous or actions[0].size > 1:  # a discrete action of d3rlpy's has one part
        actions = actions.reshape(len(actions), -1).astype(np.float64)
    else:
        actions = read_actions(actions, notes)
    return {"actions": actions, "action_labels": signed_labels(actions), "notes": tuple(notes)}


def _read_flat(file: Any) -> Trajectories:
    """The layout of d3rlpy 0.x and 1.x: flat arrays, with flags at each episode's last row."""
    keys = ["observations", "actions", "rewards", "terminals"]
    keys.append("episode_terminals" if "episode_terminals" in file else "terminals")
    seen, actions, rewards, terminals, ends = arrays = [_read(file, key) for key in keys]
    if len({len(array) for array in arrays}) > 1 or len(seen) == 0:
        sizes = ", ".join(f"{key} {len(array)}" for key, array in zip(keys, arrays, strict=True))
        raise InputError(f"the rows are: {sizes}. Give one of each for every step.")
    for key, flags in zip(keys[3:], (terminals, ends), strict=True):
        if not np.isin(flags, (0, 1)).all():
            raise InputError(f"{key} holds values other than 0 and 1. Give one flag for each step.")
    rewards, terminals = _column(rewards), _column(terminals).astype(bool)
    last = terminals | _column(ends).astype(bool)
    notes = ["Read as a legacy d3rlpy dataset."]
    if not last[-1]:
        last[-1] = True
        notes.append("The last episode has no end flag: read as truncated.")
    stops, finals = np.flatnonzero(last) + 1, None
    terminated, lengths = terminals[last], np.diff(stops, prepend=0)
    if "version" not in file:
        notes.append(
            "The file has no version, as up to d3rlpy 1.0.0: each reward is read from the row "
            "after its action, and each episode's last row as its final observation."
        )
        acted = lengths > 1
        if not acted.any():
            raise InputError("no episode has two rows, and before d3rlpy 1.1 a step takes two.")
        if not acted.all():
            notes.append(f"{(~acted).sum()} episodes of one row hold no step, and are left out.")
        finals, terminated, lengths = seen[last][acted], terminated[acted], lengths[acted] - 1
        seen, actions, rewards = seen[~last], actions[~last], np.roll(rewards, -1, axis=0)[~last]
    continuous = "discrete_action" in file and not _read(file, "discrete_action")
    return Trajectories(
        observations=seen,
        rewards=rewards,
        offsets=np.append(0, lengths.cumsum()),
        terminated=terminated,
        final_observations=finals,
        **_action_fields(actions, continuous, notes),
    )
