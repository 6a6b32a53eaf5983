"""RLlib's offline output as logs. Reading never imports Ray."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opereg import InputError, Trajectories
from opereg.plugin import Array, File, check_overlaps
from opereg_adapters.rllib.actions import restate_actions
from opereg_adapters.rllib.batches import Batch, holds_batches, read_batches
from opereg_adapters.rllib.packed_arrays import unpack
from opereg_adapters.tables.adapters import Table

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


@dataclass(frozen=True)
class RllibLogs:
    """Reads the batches of one agent, joined into a table so that the rules of tables apply.

    A folder or a pattern gives many files, which are joined in the order of their names.
    `action_bounds`, in place of a column, gives the range of continuous actions.
    """

    def reads(self, source: Any) -> bool:
        return holds_batches(source)

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        import pyarrow as pa  # slow to import, and every source is offered to this adapter

        if unknown := sorted(columns.keys() - {"action_bounds"}):
            raise InputError(f"RLlib's batches have no columns to map. Leave {unknown[0]} out.")
        notes = ["Read as RLlib batches."]
        arrays, unused = _joined(source, notes)
        restate_actions(arrays, columns.get("action_bounds"), notes)
        table = pa.table({key: _column(array) for key, array in arrays.items()})
        mapping = {role: key if key in arrays else "" for key, role in ROLES.items()}
        try:
            logs = Table().read(table, mapping)
        except InputError as error:
            raise InputError(f"with the batches' steps as rows from 0: {error}") from error
        notes += logs.notes
        if unused:
            notes.append(f"Keys left unused: {', '.join(sorted(unused))}.")
        return replace(logs, notes=tuple(notes))


def _joined(source: Any, notes: list[str]) -> tuple[dict[str, Array], set[str]]:
    """The arrays of all batches end to end, and the keys that were passed over."""
    blocks: list[dict[str, Array]] = []
    batches: list[dict[str, Array]] = []
    keys: set[str] = set()
    agents: set[tuple[str, str]] = set()
    rows: dict[File, slice] = {}
    total = 0
    for file, place, policy, batch in read_batches(source, notes):
        try:
            keys.update(batch)
            names = batch.get("agent_index", batch.get("agent_id", [0]))
            agents.update(
                (policy, str(name)) for name in (names if isinstance(names, list) else [0])
            )
            if len(agents) > 1:
                raise InputError("a second agent or policy acts here. Give the steps of one.")
            batches.append(_arrays(batch))
            _check_alike((blocks or batches)[0], batches[-1])
        except InputError as error:
            raise InputError(f"{place}: {error}") from error
        start, total = total, total + len(batches[-1]["rewards"])
        if file:
            rows[file] = slice(rows[file].start if file in rows else start, total)
        if len(batches) == BATCHES_IN_A_BLOCK:
            blocks.append(_join(batches))
            batches = []
    if not (blocks or batches):
        raise InputError("the logs hold no steps. Give at least one episode.")
    arrays = _join(blocks + batches)
    check_overlaps(list(rows), lambda file: [[arrays[key][rows[file]] for key in REQUIRED]])
    return arrays, keys - {*arrays, "type", "agent_id", "module_id"}


def _join(batches: list[dict[str, Array]]) -> dict[str, Array]:
    """The batches end to end. Each array is taken out of its batch, to free it early."""
    return {key: np.concatenate([it.pop(key) for it in batches]) for key in list(batches[0])}


def _arrays(batch: Batch) -> dict[str, Array]:
    if missing := [key for key in REQUIRED if key not in batch]:
        raise InputError(f"the batch has no {', '.join(missing)}. Log them for every step.")
    arrays = {key: _array(batch, key) for key in ROLES if key in batch}
    if "action_dist_inputs" in batch and arrays["actions"].dtype.kind == "f":
        arrays["action_dist_inputs"] = _array(batch, "action_dist_inputs")
    if len({len(array) for array in arrays.values()}) > 1 or len(arrays["rewards"]) == 0:
        sizes = ", ".join(f"{key} {len(array)}" for key, array in arrays.items())
        raise InputError(f"the rows are: {sizes}. Give one of each for every step.")
    _check_one_step(arrays)
    return arrays


def _check_one_step(arrays: dict[str, Array]) -> None:
    """With n_step above 1, a fragment's last two rows both lead to its last observation."""
    if not {"eps_id", "new_obs"} <= arrays.keys() or arrays["obs"].shape != arrays["new_obs"].shape:
        return
    seen, following = (arrays[key].reshape(len(arrays[key]), -1) for key in ("obs", "new_obs"))
    rows = np.flatnonzero((following[:-1] == following[1:]).all(axis=1))
    skips = ~np.isclose(following[rows], seen[rows + 1]).all(axis=1)
    skips &= arrays["eps_id"][rows] == arrays["eps_id"][rows + 1]
    if "t" in arrays:
        skips &= arrays["t"][rows] + 1 == arrays["t"][rows + 1]
    if skips.any():
        raise InputError(
            "new_obs skips observations, as when RLlib trains with n_step above 1. Each reward is "
            "then a discounted sum of several steps' rewards. Record the logs with n_step=1."
        )


def _array(batch: Batch, key: str) -> Array:
    value = batch[key]
    try:
        if key != "eps_id" and isinstance(value, list) and value and isinstance(value[0], str):
            value = list(map(unpack, value))  # as columns, each step's is packed by itself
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
