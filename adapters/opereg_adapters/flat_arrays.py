"""Logs as flat arrays under D4RL's keys, in a dict or an .npz file."""

import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from opereg import InputError, Trajectories
from opereg.plugin import Array, count, leaves, map_leaves, take
from opereg_adapters import steps
from opereg_adapters.resets import rows_in_episodes

REQUIRED = ("observations", "actions", "rewards", "terminals")
OPTIONAL = (
    "timeouts",
    "next_observations",
    "initial_observations",
    "propensities",
    "log_propensities",
    "target_log_propensities",
    "weights",
    "available",
)
KEYS = REQUIRED + OPTIONAL
LOG_PROBS = "infos/action_log_probs"
OTHER_SPELLINGS = {
    "truncated": "timeouts",
    "truncations": "timeouts",
    "next_obs": "next_observations",
    "log_probs": "log_propensities",
    "sample_weight": "weights",
    "sample_weights": "weights",
}
"""Names that other libraries use. Passing over them would change the answer."""


@dataclass(frozen=True)
class FlatArrays:
    """Reads `observations`, `actions`, `rewards` and `terminals`, each with one row per step.

    Optional keys: `timeouts`, `next_observations`, `propensities` or `log_propensities`, sampling
    `weights`, the action masks `available`, `target_log_propensities`, and
    `initial_observations`, which makes the rows
    loose transitions.
    `infos/action_log_probs` gives the log propensities, unless they are mapped to another key or
    to an empty name.
    """

    def reads(self, source: Any) -> bool:
        if isinstance(source, Path):
            return source.suffix.lower() == ".npz"
        return isinstance(source, Mapping)

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        if not isinstance(source, Path):
            return _build(source, columns)
        try:
            with (
                source.open("rb") as file,
                np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
            ):
                return _build(archive, columns)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(f"not a sound .npz file ({error}). Save it again.") from error


def _build(source: Mapping[str, Any], columns: Mapping[str, str]) -> Trajectories:
    notes: list[str] = []
    if isinstance(source, dict) and isinstance(infos := source.get("infos"), Mapping):
        source = {key: value for key, value in source.items() if key != "infos"}
        source |= {f"infos/{key}": value for key, value in infos.items()}
    check_resets = columns.get("resets") != ""
    columns = {key: name for key, name in columns.items() if check_resets or key != "resets"}
    data = _arrays(source, _keys(list(source), columns, notes))
    if check_resets and "initial_observations" not in data:
        terminals = _flags(data, "terminals")
        timeouts = _flags(data, "timeouts") if "timeouts" in data else np.zeros_like(terminals)
        if (kept := rows_in_episodes(data["observations"], terminals, timeouts, notes)) is not None:
            data = take(data, kept)
    terminals = _flags(data, "terminals")
    ends = terminals | _flags(data, "timeouts") if "timeouts" in data else terminals
    following = data.get("next_observations")
    present = np.zeros_like(ends) if following is None else _present(following)

    if "initial_observations" in data:
        if (lost := ~terminals & ~present).any():
            raise InputError(
                f"with initial_observations the rows are loose transitions, but row "
                f"{lost.argmax()} is not terminal and has no next observation. "
                "Give it one in next_observations."
            )
        ends = np.ones_like(ends)
        notes.append("The rows are loose transitions; the target starts at initial_observations.")
    elif following is not None:
        jumped = steps.jumps(data["observations"], following) & present[:-1]
        ends = steps.add_breaks(ends, jumped, notes)
    offsets = steps.offsets_of(ends)
    if not ends[-1]:
        tail = offsets[-1] - offsets[-2]
        notes.append(f"The last {tail} steps have no end flag, and count as a truncated episode.")

    if "propensities" in data:
        data["log_propensities"] = steps.logarithm(data["propensities"])
    actions = steps.read_actions(data["actions"], notes)
    outcomes = steps.outcomes(data["rewards"], offsets, terminals[offsets[1:] - 1])
    missing = np.isnan(data["rewards"])
    notes += steps.unobserved_notes(missing.sum())
    return Trajectories(
        observations=data["observations"],
        actions=actions,
        offsets=offsets,
        weights=_weights(data["weights"], offsets) if "weights" in data else None,
        log_propensities=data.get("log_propensities"),
        target_log_propensities=data.get("target_log_propensities"),
        available=data.get("available"),
        initial_observations=data.get("initial_observations"),
        action_labels=steps.signed_labels(actions),
        notes=tuple(notes),
        **outcomes,
        **steps.finals(following, offsets, present & ~missing),
    )


def _keys(given: list[str], columns: Mapping[str, str], notes: list[str]) -> dict[str, str]:
    """The source's key for each of ours that it has."""
    listing = f"The keys are: {', '.join(map(str, given)) or 'none'}."
    for ours, theirs in columns.items():
        if ours not in KEYS:
            hint = steps.suggestion(ours, KEYS)
            raise InputError(f"cannot map {ours!r}.{hint} Flat arrays use: {', '.join(KEYS)}.")
        if theirs and theirs not in given:
            raise InputError(f"there is no key {theirs!r} to use as {ours}. {listing}")
    keys = {key: key for key in KEYS if key in given and key not in columns.values()} | {**columns}
    if LOG_PROBS in given and not {"propensities", "log_propensities"} & keys.keys():
        keys["log_propensities"] = LOG_PROBS
    keys = {ours: theirs for ours, theirs in keys.items() if theirs}
    unused = [str(key) for key in given if key not in keys.values()]
    for key in unused:
        near = get_close_matches(OTHER_SPELLINGS.get(key, key.lower()), KEYS, n=1, cutoff=0.8)
        if near and near[0] not in {*keys, *columns}:
            raise InputError(
                f"unknown key {key!r}. Did you mean {near[0]!r}? Rename it, remove it, or pass "
                f"columns={{{near[0]!r}: {key!r}}}."
            )
    if missing := [key for key in REQUIRED if key not in keys]:
        raise InputError(
            f"missing {', '.join(missing)}. {listing} Add what is missing, or map a key with "
            f"columns={{{missing[0]!r}: 'its name'}}."
        )
    if "propensities" in keys and "log_propensities" in keys:
        raise InputError("both propensities and log_propensities are given. Keep one.")
    if unused:
        notes.append(f"Keys left unused: {', '.join(unused)}.")
    return keys


def _arrays(source: Mapping[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    """Each key's array, or nest of arrays, checked for shape."""
    data = {}
    for ours, theirs in keys.items():
        try:
            value = source[theirs]
            if ours.endswith("observations"):
                data[ours] = map_leaves(_array, value)
            else:
                data[ours] = _array(value) if ours in ("actions", "available") else _numbers(value)
        except (TypeError, ValueError) as error:
            raise InputError(f"{theirs} cannot be read as a flat array: {error}") from error
    size = len(data["rewards"])
    if size == 0:
        raise InputError("the logs hold no steps. Give at least one episode.")
    for ours, value in data.items():
        if not list(leaves(value)):
            raise InputError(f"{keys[ours]} holds no arrays. Give at least one.")
        for leaf in leaves(value):
            if len(leaf) != size and ours != "initial_observations":
                raise InputError(
                    f"unequal lengths: {keys[ours]} has {len(leaf)} rows and {keys['rewards']} "
                    f"has {size}. Give each array one row for each step."
                )
    if "next_observations" in data and (
        map_leaves(np.shape, data["next_observations"])
        != map_leaves(np.shape, data["observations"])
    ):
        raise InputError("next_observations are not shaped like the observations. Log both alike.")
    return data


def _array(value: Any) -> Array:
    array = np.asarray(value)
    if array.ndim == 0:
        raise ValueError("it is a single value. Give one row for each step.")
    if array.dtype.kind == "O":  # as pandas holds text
        items = array.tolist()
        array = np.array(items)
        if array.dtype.kind == "O" or (array.dtype.kind == "U" and array.tolist() != items):
            raise ValueError(
                "it holds missing values or Python objects. Give numbers or text; for dict "
                "observations, one dict of arrays."
            )
    return array


def _numbers(value: Any) -> Array:
    array = _array(value)
    if array.dtype.kind not in "biuf":
        array = array.astype(np.float64)
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"its shape is {array.shape}. Give one value for each step.")
    return array.reshape(-1)


def _flags(data: dict[str, Any], key: str) -> Array:
    values = data[key]
    if (bad := (values != 0) & (values != 1)).any():
        raise InputError(f"{key}[{bad.argmax()}] is {values[bad.argmax()]}. Use 0 or 1.")
    return values == 1


def _weights(values: Array, offsets: Array) -> Array:
    if (changed := steps.changes_within(values, offsets)).any():
        raise InputError(
            f"weights[{changed.argmax()}] differs from the row above, within an episode. Give each "
            "episode one sampling weight, or if these are none, pass columns={'weights': ''}."
        )
    return values[offsets[:-1]]


def _present(following: Any) -> Array:
    """(N,) the rows that have a next observation: all but those filled with NaN."""
    blank = np.ones(count(following), bool)
    for leaf in leaves(following):
        rows = leaf.reshape(len(leaf), -1)
        blank &= (rows[:, :1] != rows[:, :1]).all(axis=1)  # one value rules out nearly every row
        blank[blank] = (rows[blank] != rows[blank]).all(axis=1)
    return ~blank
