"""RLlib's JSON output, which has one batch of steps on each line. Reading never imports Ray."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from opereg import InputError, Trajectories
from opereg.plugin import Array, files_of
from opereg_adapters.rllib.packed_arrays import unpack
from opereg_adapters.tables.adapters import Table
from opereg_adapters.tables.kinds import JSON_SUFFIXES

ROLES = {
    "eps_id": "episode",
    "t": "step",
    "obs": "obs",
    "new_obs": "next_obs",
    "actions": "action",
    "rewards": "reward",
    "dones": "done",
    "terminateds": "terminated",
    "truncateds": "truncated",
    "action_logp": "log_propensity",
    "action_prob": "propensity",
}
"""The table column that each of RLlib's keys stands for."""
REQUIRED = ("obs", "actions", "rewards")
BATCHES_IN_A_BLOCK = 256
"""Batches are joined as they come, since the memory of small arrays is seldom given back."""
_BATCH_TYPE = re.compile(rb'"type"\s*:\s*"(Sample|MultiAgent)Batch"')


@dataclass(frozen=True)
class RllibLogs:
    """Reads the batches of one agent, joined into a table so that the rules of tables apply.

    A folder or a pattern gives many files, which are joined in the order of their names.
    """

    def reads(self, source: Any) -> bool:
        return isinstance(source, Path) and any(map(_holds_batches, _files(source).values()))

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        import pyarrow as pa  # slow to import, and every source is offered to this adapter

        if columns:
            raise InputError("RLlib's batches have no columns to map. Leave the mapping out.")
        arrays, unused = _read_batches(source)
        table = pa.table({key: _column(array) for key, array in arrays.items()})
        mapping = {role: key if key in arrays else "" for key, role in ROLES.items()}
        try:
            logs = Table().read(table, mapping)
        except InputError as error:
            raise InputError(f"with the batches' steps as rows from 0: {error}") from error
        notes = ["Read as RLlib batches.", *logs.notes]
        if unused:
            notes.append(f"Keys left unused: {', '.join(sorted(unused))}.")
        return replace(logs, notes=tuple(notes))


def _files(source: Path) -> dict[str, Path]:
    """The files of a path, folder or pattern, by the words that start a message about each."""
    return {"" if source.is_file() else f"{it.name}, ": it.path for it in files_of(source)}


def _holds_batches(path: Path) -> bool:
    if path.suffix.lower() not in JSON_SUFFIXES:
        return False
    with path.open("rb") as file:
        return _BATCH_TYPE.search(file.read(4096) + file.readline()) is not None


def _lines(source: Path) -> Iterator[tuple[str, bytes]]:
    """Each line that is not blank, after its place."""
    for name, path in _files(source).items():
        with path.open("rb") as file:
            yield from ((f"{name}line {i}", line) for i, line in enumerate(file, 1) if line.strip())


def _read_batches(source: Path) -> tuple[dict[str, Array], set[str]]:
    """The arrays of all batches end to end, and the keys that were passed over."""
    blocks: list[dict[str, Array]] = []
    batches: list[dict[str, Array]] = []
    keys: set[str] = set()
    agents: set[tuple[str, int]] = set()
    for place, line in _lines(source):
        try:
            policy, batch = _parse(line)
            keys.update(batch)
            indices = np.unique(_array(batch, "agent_index")) if "agent_index" in batch else [0]
            agents.update((policy, index) for index in indices)
            if len(agents) > 1:
                raise InputError("a second agent or policy acts here. Give the steps of one.")
            batches.append(_arrays(batch))
            _check_alike((blocks or batches)[0], batches[-1])
        except InputError as error:
            raise InputError(f"{place}: {error}") from error
        if len(batches) == BATCHES_IN_A_BLOCK:
            blocks.append(_join(batches))
            batches = []
    arrays = _join(blocks + batches)
    return arrays, keys - {*arrays, "type"}


def _join(batches: list[dict[str, Array]]) -> dict[str, Array]:
    """The batches end to end. Each array is taken out of its batch, to free it early."""
    return {key: np.concatenate([it.pop(key) for it in batches]) for key in list(batches[0])}


def _parse(line: bytes) -> tuple[str, dict[str, Any]]:
    """The policy that acted, and its batch."""
    try:
        batch = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON ({error}). Give one whole batch on each line.") from error
    policy = "default_policy"
    if isinstance(batch, dict) and isinstance(policies := batch.get("policy_batches"), dict):
        if len(policies) != 1:
            raise InputError(f"{len(policies)} policies act here. Give the steps of one.")
        [(policy, batch)] = policies.items()
    if not isinstance(batch, dict):
        raise InputError("not a JSON object. Give one whole batch on each line.")
    return policy, batch


def _arrays(batch: dict[str, Any]) -> dict[str, Array]:
    if missing := [key for key in REQUIRED if key not in batch]:
        raise InputError(f"the batch has no {', '.join(missing)}. Log them for every step.")
    arrays = {key: _array(batch, key) for key in ROLES if key in batch}
    if "action_logp" in arrays:  # it does not underflow as a density can
        arrays.pop("action_prob", None)
    if len({len(array) for array in arrays.values()}) > 1 or len(arrays["rewards"]) == 0:
        sizes = ", ".join(f"{key} {len(array)}" for key, array in arrays.items())
        raise InputError(f"the rows are: {sizes}. Give one of each for every step.")
    return arrays


def _array(batch: dict[str, Any], key: str) -> Array:
    value = batch[key]
    try:
        array = unpack(value) if isinstance(value, str) else np.asarray(value)
    except InputError as error:
        raise InputError(f"{key} is {error}") from error
    except ValueError as error:
        raise InputError(f"the rows of {key} are not shaped alike. Log all alike.") from error
    kinds, wanted = ("iuU", "integers or text") if key == "eps_id" else ("biuf", "numbers")
    if array.ndim == 0 or array.dtype.kind not in kinds:
        raise InputError(f"{key} is not a list of {wanted}. Give a value for every step.")
    return array


def _check_alike(first: dict[str, Array], batch: dict[str, Array]) -> None:
    if odd := sorted(first.keys() ^ batch.keys()):
        raise InputError(f"only some batches have {', '.join(odd)}. Log all alike.")
    for key, array in batch.items():
        if array.shape[1:] != first[key].shape[1:]:
            raise InputError(
                f"each row of {key} has shape {array.shape[1:]}, but {first[key].shape[1:]} in "
                "the first batch. Log all alike."
            )


def _column(array: Array) -> Any:
    """An Arrow column with one cell, a value or nested lists, for each row of `array`."""
    import pyarrow as pa

    column = pa.array(array.reshape(-1))
    for size in reversed(array.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column
