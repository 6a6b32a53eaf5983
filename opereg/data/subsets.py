"""Some of a log's episodes, and one log from many."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opereg.base.arrays import Array, concatenate
from opereg.data.trajectories import PER_EPISODE, PER_STEP, Trajectories, taken


def select(logs: Trajectories, episodes: Array | slice) -> Trajectories:
    """The episodes that a (n,) mask marks, or without copying, those of a slice."""
    before = np.append(0, np.cumsum(logs.has_final))
    rows: Array | slice
    finals: Array | slice
    if isinstance(episodes, slice):
        start, stop, _ = episodes.indices(logs.n_episodes)
        rows, finals = slice(*logs.offsets[[start, stop]]), slice(*before[[start, stop]])
    else:
        rows, finals = np.repeat(episodes, logs.lengths), episodes[logs.has_final]
    return taken(logs, episodes, rows, finals)


def gather(logs: Trajectories, episodes: Array) -> Trajectories:
    """The episodes at these positions, which may repeat, with new ids from 0."""
    lengths = logs.lengths[episodes]
    rows = np.repeat(logs.offsets[episodes + 1] - lengths.cumsum(), lengths)
    finals = (np.cumsum(logs.has_final) - 1)[episodes[logs.has_final[episodes]]]
    ids = np.arange(len(episodes))
    return taken(logs, episodes, rows + np.arange(len(rows)), finals, episode_ids=ids)


def shortened(logs: Trajectories, most: int) -> Trajectories:
    """Each episode's first `most` steps. A longer one is truncated, with no final observation."""
    whole = logs.lengths <= most
    rows, finals = logs.steps < most, whole[logs.has_final]
    return taken(
        logs,
        slice(None),
        rows,
        finals,
        offsets=np.append(0, np.cumsum(logs.lengths.clip(max=most))),
        terminated=logs.terminated & whole,
        has_final=logs.has_final & whole,
        unobserved=None if logs.unobserved is None else logs.unobserved & whole,
    )


def join(parts: Sequence[Trajectories]) -> Trajectories:
    """The episodes of logs that hold the same fields, in order, under the first one's settings."""
    if len(parts) == 1:
        return parts[0]
    joined = {
        name: concatenate(given)
        for name in (*PER_STEP, *PER_EPISODE, "final_observations")
        if (given := [value for part in parts if (value := getattr(part, name)) is not None])
    }
    if "unobserved" in joined:
        joined["unobserved"] = np.concatenate([part.lacks_outcome for part in parts])
    lengths = np.concatenate([part.lengths for part in parts])
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    return replace(parts[0], offsets=np.append(0, np.cumsum(lengths)), notes=notes, **joined)
