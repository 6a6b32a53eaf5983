"""Minari datasets as logs. Reading never imports Minari, and never builds the environment."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opereg import InputError, Trajectories
from opereg.plugin import Array, Observations, concatenate, count, leaves, map_leaves, take
from opereg_adapters.minari import files, propensities, spaces

METADATA = "metadata.json"
SPACES = {"observations": "observation_space", "actions": "action_space"}
_ID = re.compile(r"([-\w]+/)*[-\w]+-v\d+")


@dataclass(frozen=True)
class MinariLogs:
    """A MinariDataset, a local dataset's id, or its folder, in HDF5, Arrow or Parquet.

    `propensities` or `log_propensities` may be mapped to a key of the infos, followed by `[1:]` if
    each episode's first row is padding or by `[:-1]` if its last is.
    """

    def locate(self, name: Path) -> Path | None:
        """The folder of the local dataset whose id is `name`. Nothing is downloaded."""
        if not _ID.fullmatch(name.as_posix()):
            return None
        root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
        if not (root / name).is_dir():
            raise InputError(
                f"{name}: no such file, and no Minari dataset of that id in {root}. Check the "
                f"name, set MINARI_DATASETS_PATH, or run: minari download {name.as_posix()}"
            )
        return root / name

    def reads(self, source: Any) -> bool:
        if isinstance(source, Path):
            return _data_folder(source) is not None
        return any(it.__module__ == "minari.dataset.minari_dataset" for it in type(source).__mro__)

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        on_disk = isinstance(source, Path)
        folder = _data_folder(source if on_disk else Path(source.storage.data_path))
        if folder is None:
            raise InputError(f"the Minari dataset's {METADATA} is gone. Restore its folder.")
        metadata = files.read_json(folder / METADATA)
        try:
            # A filtered dataset shares the files of the whole one.
            ids = np.arange(metadata["total_episodes"]) if on_disk else source.episode_indices
            return _read(folder, metadata, np.asarray(ids), columns)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"the dataset does not match its {METADATA} ({error!r}). Write it again."
            ) from error


def _data_folder(path: Path) -> Path | None:
    """The folder of metadata and episodes, given it, its parent, or a main file in it."""
    if path.name in (METADATA, files.HDF5_NAME):
        path = path.parent
    for folder in (path / "data", path):
        if (folder / METADATA).is_file() and b'"data_format"' in (folder / METADATA).read_bytes():
            return folder
    return None


class _Episode(NamedTuple):
    """T actions and rewards, with T or T + 1 observations."""

    observations: Observations
    actions: Any
    rewards: Array
    terminated: bool


def _read(
    folder: Path, metadata: dict[str, Any], ids: Array, columns: Mapping[str, str]
) -> Trajectories:
    if len(ids) == 0:
        raise InputError("the Minari dataset holds no episodes. Give at least one.")
    data_format = metadata["data_format"]
    prefix = "_index_" if data_format == "hdf5" else ""  # before the number of a tuple's part
    seen, acted = (
        spaces.parts(json.loads(metadata.get(key, "{}")), path, prefix)
        for path, key in SPACES.items()
    )
    episodes: list[_Episode] = []
    probabilities = []
    for i, stored in zip(ids, files.episodes(folder, data_format, ids), strict=True):
        if not episodes:
            infos = stored.infos()
            logged = propensities.find(infos, columns)
        try:
            episodes.append(_episode(stored, seen, acted))
            if logged:
                probabilities.append(_array(stored, logged.path))
        except ValueError as error:
            raise InputError(f"episode {i}: {error}") from error

    notes = ["Read as a Minari dataset."]
    notes += [f"The metadata has no {key}." for key in SPACES.values() if key not in metadata]
    if any(part.jpeg for part in spaces.all_parts(seen)):
        notes.append(
            "The images were stored as JPEG, so their pixels differ from those that the logging "
            "policy saw. Minari keeps them exactly with jpeg_encoding=False."
        )
    if unused := [path for path in infos if not logged or path != logged.path]:
        notes.append(f"Keys left unused: {', '.join(unused)}.")
    lengths = np.array([len(episode.rewards) for episode in episodes])
    fields = spaces.action_fields(acted, concatenate([it.actions for it in episodes]), notes)
    if logged:
        discrete = fields["actions"].dtype.kind != "f"
        fields["log_propensities"] = logged.logarithms(probabilities, lengths, discrete, notes)
    return Trajectories(
        rewards=np.concatenate([episode.rewards for episode in episodes], dtype=np.float64),
        offsets=np.append(0, lengths.cumsum()),
        terminated=np.array([episode.terminated for episode in episodes]),
        episode_ids=ids,
        time_limit=_time_limit(metadata, int(lengths.max()), notes),
        **_observation_fields(episodes),
        **fields,
        notes=tuple(notes),
    )


def _array(stored: files.Episode, path: str) -> Array:
    try:
        return np.atleast_1d(stored.array(path))
    except KeyError as error:
        raise InputError(f"it has no array {path}. Log all episodes alike.") from error


def _episode(stored: files.Episode, seen: Any, acted: Any) -> _Episode:
    observations, actions = (
        map_leaves(lambda part: part.decode(_array(stored, part.path)), layout)
        for layout in (seen, acted)
    )
    rewards, ended = (_array(stored, path).ravel() for path in ("rewards", "terminations"))
    size = len(rewards)
    observed, taken = ({len(leaf) for leaf in leaves(it)} for it in (observations, actions))
    if size == 0 or observed not in ({size}, {size + 1}) or taken | {len(ended)} != {size}:
        raise InputError(
            f"it has {max(observed)} observations, {max(taken)} actions, {size} rewards and "
            f"{len(ended)} terminations. Give one of each for every step, and a final observation."
        )
    if ended[:-1].any():
        raise InputError(
            f"it terminates at step {ended.argmax()}, yet has {size} steps. End it there, or "
            "leave it out with filter_episodes."
        )
    return _Episode(observations, actions, rewards, bool(ended[-1]))


def _observation_fields(episodes: list[_Episode]) -> dict[str, Any]:
    acted_on = [take(it.observations, slice(len(it.rewards))) for it in episodes]
    finals = [take(it.observations, slice(len(it.rewards), None)) for it in episodes]
    has_final = np.array([count(it) > 0 for it in finals])
    return {
        "observations": concatenate(acted_on),
        "final_observations": concatenate(finals) if has_final.any() else None,
        "has_final": has_final,
    }


def _time_limit(metadata: dict[str, Any], longest: int, notes: list[str]) -> int | None:
    limit = json.loads(metadata.get("env_spec") or "{}").get("max_episode_steps")
    if limit is not None and longest > limit:
        notes.append(f"An episode outlasts the environment's limit of {limit}, which goes unused.")
        return None
    return limit
