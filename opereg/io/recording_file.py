"""The file that `Recorder` writes: it only grows, so a crash can tear nothing but its end.

After `MAGIC` come frames: the settings, and then one for each episode. A frame is its body's size
and CRC-32, a CRC-32 of those two, and the body: a line of JSON, followed by the bytes of the arrays
that it lists. Version 1 must stay readable.
"""

from __future__ import annotations

import json
import math
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opereg.base.arrays import Array, Observations, concatenate, leaves, take
from opereg.base.errors import InputError
from opereg.data.trajectories import Trajectories
from opereg.io.files import File, files_of
from opereg.io.nesting import filled, outline

MAGIC = b"\x89opereg recording\n"
VERSION = 1
_SIZE_AND_SUM = struct.Struct("<QI")
_PREFIX = struct.Struct(f"<{_SIZE_AND_SUM.size}sI")


class Episode(NamedTuple):
    """T steps. `observations` has T + 1 rows, of which the last is the final observation."""

    observations: Observations
    actions: Array
    rewards: Array
    log_propensities: Array | None
    terminated: bool


def create(path: Path, nesting: Observations, labels: Array | None, time_limit: int | None) -> None:
    """Start a recording of observations whose dicts and tuples are nested as in `nesting`."""
    settings = {
        "version": VERSION,
        "observations": outline(nesting, lambda array, name: None, "observations"),
        "action_labels": None if labels is None else labels.tolist(),
        "time_limit": time_limit,
    }
    _write(path, "xb", MAGIC + _frame(settings, []))


def append(path: Path, episode: Episode) -> None:
    """Add an episode, and hand it to the operating system before returning."""
    arrays = [*leaves(episode.observations), episode.actions, episode.rewards]
    if episode.log_propensities is not None:
        arrays.append(episode.log_propensities)
    _write(path, "ab", _frame({"terminated": episode.terminated}, arrays))


@dataclass(frozen=True)
class Recordings:
    """A file from `opereg.Recorder`, or those of a folder or pattern, run-2 before run-10."""

    def reads(self, source: Any) -> bool:
        return isinstance(source, Path) and any(it.starts_with(MAGIC) for it in files_of(source))

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        if columns:
            raise InputError("opereg recorded these logs, so leave out the column mapping.")
        recorded = {file: file.starts_with(MAGIC) for file in files_of(source)}
        notes = []
        if others := [file.name for file in recorded if not recorded[file]]:
            notes.append(f"Files left out as no recordings: {len(others)}, the first {others[0]}.")
        return _read([file for file in recorded if recorded[file]], notes)


def _read(files: Sequence[File], notes: list[str]) -> Trajectories:
    """The finished episodes of recordings of one environment, in order."""
    episodes: dict[File, list[Episode]] = {}
    shared: dict[str, Any] = {}
    try:
        for file in files:
            for facts, arrays in _frames(file.path, notes):
                if "version" in facts:
                    shared = _settings(facts, shared, file.path)
                else:
                    episodes.setdefault(file, []).append(_episode(shared, facts, arrays))
        logs = _join([it for some in episodes.values() for it in some], shared, notes)
    except InputError:
        raise
    except (LookupError, StopIteration, TypeError, ValueError) as error:
        raise InputError(
            f"the recorded episodes do not fit together ({error}). "
            "Load recordings of one environment."
        ) from error
    if len(episodes) > 1:
        from opereg.io.overlaps import check_overlaps  # pyarrow is slow to import

        bounds = logs.offsets[np.cumsum([0, *map(len, episodes.values())])]
        rows = dict(zip(episodes, map(slice, bounds, bounds[1:]), strict=True))
        compared = next(leaves(logs.observations)), logs.actions, logs.rewards
        check_overlaps(list(rows), lambda file: [[it[rows[file]] for it in compared]])
    return logs


def _write(path: Path, mode: str, data: bytes) -> None:
    try:
        with path.open(mode, buffering=0) as file:
            end = file.tell()
            if file.write(data) != len(data):
                file.truncate(end)  # or later episodes would follow a torn one
                raise InputError(f"cannot write {path}: the disk is full. Make room on it.")
    except FileExistsError as error:
        raise InputError(
            f"{path} exists, and a recording never replaces a file. Give each run and each copy of "
            "the environment a name of its own; opereg.load reads a folder of them as one log."
        ) from error
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def _frame(facts: dict[str, Any], arrays: list[Array]) -> bytes:
    line = json.dumps({**facts, "arrays": [(array.dtype.str, array.shape) for array in arrays]})
    body = b"".join([line.encode(), b"\n", *(array.tobytes() for array in arrays)])
    head = _SIZE_AND_SUM.pack(len(body), zlib.crc32(body))
    return _PREFIX.pack(head, zlib.crc32(head)) + body


def _frames(path: Path, notes: list[str]) -> Iterator[tuple[dict[str, Any], list[Array]]]:
    """The whole frames that the file held when it was opened; it may still be growing."""
    start, end = len(MAGIC), path.stat().st_size
    with path.open("rb") as file:
        file.seek(start)
        while start + _PREFIX.size <= end:
            head, head_sum = _PREFIX.unpack(file.read(_PREFIX.size))
            # A size with a sum of its own tells damage in mid-file from a torn end.
            _verify(head, head_sum, path, start)
            size, body_sum = _SIZE_AND_SUM.unpack(head)
            if start + _PREFIX.size + size > end:
                break
            body = file.read(size)
            _verify(body, body_sum, path, start)
            yield _contents(body)
            start = file.tell()
    if start < end:
        notes.append(f"{path.name} ends in a half-written episode, which is left out.")


def _verify(data: bytes, checksum: int, path: Path, start: int) -> None:
    if zlib.crc32(data) != checksum:
        raise InputError(
            f"{path.name} is damaged after byte {start}. Copy it again, or load a copy of its "
            f"first {start} bytes for the episodes before the damage."
        )


def _contents(body: bytes) -> tuple[dict[str, Any], list[Array]]:
    offset = body.index(b"\n") + 1
    facts, arrays = json.loads(body[:offset]), []
    for dtype, shape in facts.pop("arrays"):
        arrays.append(np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape))
        offset += arrays[-1].nbytes
    return facts, arrays


def _settings(own: dict[str, Any], earlier: dict[str, Any], path: Path) -> dict[str, Any]:
    if own["version"] > VERSION:
        raise InputError(f"a newer opereg recorded {path.name}. Upgrade opereg.")
    if differing := [key for key in earlier if own[key] != earlier[key]]:
        raise InputError(
            f"{path.name} differs from the recordings before it in {', '.join(differing)}. "
            "Keep one environment's recordings in each folder."
        )
    return own


def _episode(settings: dict[str, Any], facts: dict[str, Any], arrays: list[Array]) -> Episode:
    rest = iter(arrays)
    observations = filled(settings["observations"], lambda _: next(rest))
    return Episode(observations, next(rest), next(rest), next(rest, None), facts["terminated"])


def _join(episodes: list[Episode], settings: dict[str, Any], notes: list[str]) -> Trajectories:
    if not episodes:
        raise InputError("no episode has been recorded. Finish one, or close the Recorder.")
    seen, actions, rewards, probabilities, terminated = zip(*episodes, strict=True)
    missing = sum(part is None for part in probabilities)
    if 0 < missing < len(episodes):
        raise InputError(
            f"{missing:,} of {len(episodes):,} episodes have no propensities. "
            "Keep recordings with and without them in separate folders."
        )
    return Trajectories(
        observations=concatenate([take(batch, slice(-1)) for batch in seen]),
        final_observations=concatenate([take(batch, slice(-1, None)) for batch in seen]),
        actions=np.concatenate(actions),
        rewards=np.concatenate(rewards),
        log_propensities=None if missing else np.concatenate(probabilities),
        offsets=np.cumsum([0, *map(len, rewards)]),
        terminated=np.array(terminated),
        action_labels=settings["action_labels"],
        time_limit=settings["time_limit"],
        notes=tuple(notes),
    )
