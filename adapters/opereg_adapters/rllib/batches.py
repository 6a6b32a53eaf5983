"""RLlib's files as batches of steps: dicts of lists and packed arrays, under RLlib's keys."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from opereg import InputError
from opereg.plugin import File, files_of, import_extra
from opereg_adapters.inert_pickles import unpickle
from opereg_adapters.tables.kinds import JSON_SUFFIXES

Batch = dict[str, Any]

_IN_JSON = re.compile(rb'"type"\s*:\s*"(Sample|MultiAgent)Batch"|"new_obs"\s*:\s*"BCJNG')
_MARKS = {"module_id", "unroll_id", "agent_index"}
"""Keys that tell RLlib's columns from a table that merely has the same names for the rest."""


def holds_batches(source: Any) -> bool:
    """Whether a file, folder, pattern or data frame is RLlib's output."""
    if isinstance(source, Path):
        return any(map(_is_output, _files(source).values()))
    is_frame = hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns")
    return is_frame and _has_batch_keys({*getattr(source, "column_names", source.columns)})


def read_batches(source: Any, notes: list[str]) -> Iterator[tuple[File | None, str, str, Batch]]:
    """Each batch, after its file, its place and the name of its policy."""
    for file, place, record in _records(source, notes):
        try:
            yield file, place, *_batch(record)
        except InputError as error:
            raise InputError(f"{place}: {error}") from error


def _files(source: Path) -> dict[str, File]:
    """The files of a path, folder or pattern, by the words that start a message about each."""
    return {"" if source.is_file() else f"{it.name}, ": it for it in files_of(source)}


def _has_batch_keys(keys: set[Any]) -> bool:
    return "policy_batches" in keys or bool({"obs", "actions", "rewards"} <= keys and keys & _MARKS)


def _is_output(file: File) -> bool:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if not file.is_parquet:
        if file.path.suffix.lower() not in JSON_SUFFIXES:
            return False
        with file.path.open("rb") as text:
            return _IN_JSON.search(text.read(4096) + text.readline()) is not None
    try:
        names = set(pq.read_schema(file.path).names)
    except (pa.ArrowException, OSError):  # the table adapter explains a damaged file
        return False
    return names == {"item"} or _has_batch_keys(names)


def _records(source: Any, notes: list[str]) -> Iterator[tuple[File | None, str, Any]]:
    """Each line of JSON or row of a table, after its file and its place."""
    import pyarrow as pa

    if not isinstance(source, Path):
        yield from ((None, *row) for row in _rows("", pa.table(source)))
        return
    files = _files(source)
    if all(file.is_parquet for file in files.values()):
        for name, table in _tables(files, notes):
            yield from ((files[name], *row) for row in _rows(name, table))
        return
    for name, file in files.items():
        with file.path.open("rb") as text:
            for i, line in enumerate(text, 1):
                try:
                    if line.strip():
                        yield file, f"{name}line {i}", json.loads(line)
                except (ValueError, RecursionError) as error:
                    problem = f"not JSON ({error}). Give one whole batch on each line."
                    raise InputError(f"{name}line {i}: {problem}") from error


def _tables(files: dict[str, File], notes: list[str]) -> list[tuple[str, Any]]:
    """The Parquet files' tables, less each folder whose rows the next one begins with.

    Without `output_max_rows_per_file`, every write repeats all that its env runner wrote before.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    kept: list[tuple[Any, list[tuple[str, Any]]]] = []
    repeated = 0
    for _, names in groupby(files, lambda name: files[name].path.parent):
        try:
            tables = [(name, pq.ParquetFile(files[name].path).read()) for name in names]
            rows = pa.concat_tables([it for _, it in tables], promote_options="permissive")
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"the files cannot be read as one ({error}). Copy them again."
            ) from error
        if kept and rows.slice(0, len(kept[-1][0])).equals(kept[-1][0]):
            repeated += len(kept.pop()[1])
        kept.append((rows, tables))
    if repeated:
        notes.append(
            f"Files left out, since RLlib wrote their rows again in later ones: {repeated}."
        )
    return [named for _, tables in kept for named in tables]


def _rows(name: str, table: Any) -> Iterator[tuple[str, Any]]:
    """A table's rows, which are episodes or batches; or else its columns, as one batch."""
    columns = {field.name: _cells(field, table[field.name]) for field in table.schema}
    if "item" in columns:
        records = columns["item"]
    elif "type" in columns:
        records = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    else:
        yield from [(f"{name}rows 0 to {len(table) - 1}", columns)] if len(table) else []
        return
    yield from ((f"{name}row {i}", record) for i, record in enumerate(records))


def _cells(field: Any, column: Any) -> list[Any]:
    """A column's values, from its storage: Ray's own Arrow types would unpickle theirs."""
    cells = [it for chunk in column.chunks for it in getattr(chunk, "storage", chunk).to_pylist()]
    stored = (field.metadata or {}).get(b"ARROW:extension:metadata", b"")
    try:
        shape = json.loads(stored) if stored.startswith(b"[") else getattr(field.type, "shape", ())
        return list(np.reshape(cells, (len(cells), *shape))) if len(shape) > 1 else cells
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{field.name} lacks its stated shape ({error}). Write it again."
        ) from error


def _batch(record: Any) -> tuple[str, Batch]:
    if isinstance(record, bytes):
        record = _episode(record)
    if not isinstance(record, dict):
        raise InputError("not a batch or an episode. Give one whole batch on each line.")
    policies = record.get("policy_batches") or {"default_policy": record}
    if isinstance(policies, bytes):  # Ray pickles a column that Arrow cannot hold
        try:
            policies = unpickle(io.BytesIO(policies))
        except Exception as error:  # pickle names no fixed set of errors for damaged data
            raise InputError(f"policy_batches is damaged ({error}). Write it again.") from error
    if not isinstance(policies, dict) or not all(isinstance(it, dict) for it in policies.values()):
        raise InputError("policy_batches holds no batches. Give one for the policy that acted.")
    if len(policies) != 1:
        raise InputError(f"{len(policies)} policies act here. Give the steps of one.")
    [(policy, batch)] = policies.items()
    if isinstance(batch.get("rewards"), int | float):  # a row of columns, written as JSON
        batch = {key: [value] for key, value in batch.items()}
    return policy, batch


def _episode(packed: bytes) -> Batch:
    """The steps in a `SingleAgentEpisode`'s state, which may be one chunk of the episode."""
    msgpack = import_extra("msgpack", "rllib")

    def own(buffer: dict[str, Any]) -> Any:
        return buffer["data"][buffer["lookback"] :]  # the lookback belongs to the chunk before

    try:
        state = msgpack.unpackb(packed, object_hook=_numpy_value, strict_map_key=False)
        seen, rewards = own(state["observations"]), own(state["rewards"])
        steps = np.arange(len(rewards))
        return {
            **{key: own(it) for key, it in (state["extra_model_outputs"] or {}).items() if it},
            "eps_id": [state["id_"]] * len(steps),
            "agent_id": [state["agent_id"]] * len(steps),
            "t": state["t_started"] + steps,
            "obs": seen[:-1],
            "new_obs": seen[1:],
            "actions": own(state["actions"]),
            "rewards": rewards,
            "terminateds": (steps == len(steps) - 1) & state["is_terminated"],
            "truncateds": (steps == len(steps) - 1) & state["is_truncated"],
        }
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(
            f"not a single-agent RLlib episode ({type(error).__name__}: {error}). Write it again."
        ) from error


def _numpy_value(item: dict[Any, Any]) -> Any:
    """An array or number as msgpack-numpy writes it. Object arrays are pickles: never read."""
    if b"nd" not in item or item.get(b"kind"):
        return item
    return np.frombuffer(item[b"data"], item[b"type"]).reshape(item.get(b"shape", ()))[()]
