"""The stored format: `Trajectories` as one Parquet file with one row for each step.

Rows go in episode order and every row group holds whole episodes, so that a reader may take one
group at a time. What belongs to no row is in the file's metadata: JSON under `opereg`, and any
initial observations as a small Parquet file of their own. docs/formats.md describes each
version, all of which must stay readable.
"""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from opereg.base.arrays import Array, Observations, leaves
from opereg.base.errors import InputError
from opereg.base.files import atomic_path
from opereg.data.trajectories import PER_STEP, Trajectories
from opereg.io.files import File
from opereg.io.nesting import filled, outline

VERSION = 2
SINCE_VERSION_2 = (
    "weights",
    "unobserved",
    "available",
    "target_log_propensities",
    "slot_log_propensities",
    "loggers",
    "logger_log_propensities",
)
"""A reader of version 1 must refuse logs with these fields. Other logs are saved as version 1."""
HEADER_KEY = b"opereg"
INITIAL_KEY = b"opereg.initial_observations"
GROUP_BYTES = 32 * 2**20
"""About how much memory a row group takes."""
METADATA_BYTES = 2**30
"""The most that initial observations may take once encoded. Arrow's own default is a tenth."""

COLUMNS = {
    "episode_ids": "episode",
    "units": "unit",
    "weights": "weight",
    "unobserved": "censored",
    "observations": "obs",
    "actions": "action",
    "rewards": "reward",
    "log_propensities": "log_propensity",
    "target_probabilities": "target_prob",
    "available": "available",
    "target_log_propensities": "target_log_propensity",
    "slot_log_propensities": "slot_log_propensity",
    "loggers": "logger",
    "logger_log_propensities": "logger_log_propensity",
    "final_observations": "next_obs",
    "initial_observations": "initial_obs",
}
"""The column of each field; the arrays of nested observations add `_0`, `_1` and so on."""

Layout = dict[str, Any]
"""An `outline` that describes each array as {"column", "dtype", "shape"}."""


def save(logs: Trajectories, path: str | PathLike[str]) -> None:
    """Write `logs` so that `decode` gives back every field exactly."""
    layouts = {
        name: outline(getattr(logs, name), _layout, column)
        for name, column in COLUMNS.items()
        if getattr(logs, name) is not None
    }
    header = {
        "version": VERSION if layouts.keys() & SINCE_VERSION_2 else 1,
        "fields": layouts,
        "action_labels": None if logs.action_labels is None else _listed(logs.action_labels),
        "time_limit": None if logs.time_limit is None else int(logs.time_limit),
        "observation_names": logs.observation_names,
        "table_order": logs.table_order,
        "notes": logs.notes,
    }
    metadata = {HEADER_KEY: json.dumps(header).encode()}
    if logs.initial_observations is not None:
        sink = pa.BufferOutputStream()
        initial = _columns(layouts["initial_observations"], logs.initial_observations)
        pq.write_table(pa.table(initial), sink, compression="zstd", write_page_checksum=True)
        metadata[INITIAL_KEY] = base64.b64encode(sink.getvalue())
        if len(metadata[INITIAL_KEY]) > METADATA_BYTES:
            raise InputError("the initial observations are too large to save. Keep fewer of them.")

    groups = _row_groups(logs, layouts)
    first = next(groups)
    with (
        atomic_path(path) as temporary,
        pq.ParquetWriter(
            temporary, first.schema, compression="zstd", write_page_checksum=True
        ) as writer,
    ):
        writer.write_table(first, row_group_size=len(first))
        for group in groups:
            writer.write_table(group, row_group_size=len(group))
        writer.add_key_value_metadata(metadata)


def is_stored(file: File) -> bool:
    """Whether `save` wrote this file. A damaged Parquet file is an error."""
    if not file.is_parquet:
        return False
    with sound(file.name), open_parquet(file.path) as parquet:
        return HEADER_KEY in (parquet.metadata.metadata or {})


def read_header(path: Path) -> tuple[dict[str, Any], bytes | None]:
    """A stored file's header, and its initial observations as they are encoded."""
    with sound(), open_parquet(path) as file:
        metadata = file.metadata.metadata
        header = json.loads(metadata[HEADER_KEY])
        if header["version"] > VERSION:
            raise InputError(
                f"a newer opereg saved {path.name}, in format version {header['version']}; this "
                f"one reads up to version {VERSION}. Upgrade opereg."
            )
        return header, metadata.get(INITIAL_KEY)


def open_parquet(source: Path | pa.BufferReader) -> pq.ParquetFile:
    """A reader that checks pages, and holds few of them at a time."""
    return pq.ParquetFile(
        source,
        buffer_size=2**18,
        pre_buffer=False,
        page_checksum_verification=True,
        thrift_string_size_limit=METADATA_BYTES,
    )


@contextmanager
def sound(name: str = "this Parquet file") -> Iterator[None]:
    """Report what goes wrong in reading as damage to the file."""
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} is damaged or incomplete. Copy or save it again. ({error})"
        ) from error


def _row_groups(logs: Trajectories, layouts: dict[str, Layout]) -> Iterator[pa.Table]:
    """The steps as tables of whole episodes."""
    batches = {name: getattr(logs, name) for name in PER_STEP if name in layouts}
    size = sum(leaf.nbytes for leaf in leaves(batches))
    rows_per_group = max(1, GROUP_BYTES * logs.n_steps // size)
    firsts = np.unique(logs.offsets[:-1] // rows_per_group, return_index=True)[1]
    finals_before = np.concatenate([[0], np.cumsum(logs.has_final)])
    for start, stop in pairwise([*firsts, logs.n_episodes]):
        rows = slice(logs.offsets[start], logs.offsets[stop])
        episodes, steps = logs.episodes[rows], logs.steps[rows]
        last = steps == logs.lengths[episodes] - 1
        columns = _columns(layouts["episode_ids"], logs.episode_ids, episodes) | {"step": steps}
        for name in layouts:
            if name in ("units", "loggers", "weights"):
                columns |= _columns(layouts[name], getattr(logs, name), episodes)
        for name, batch in batches.items():
            columns |= _columns(layouts[name], batch, rows)
        columns["terminated"] = last & logs.terminated[episodes]
        columns["truncated"] = last & ~logs.terminated[episodes]
        if logs.unobserved is not None:
            columns["censored"] = last & logs.unobserved[episodes]
            columns["reward"] = pa.array(logs.rewards[rows], mask=columns["censored"])
        if logs.final_observations is not None:
            kept = slice(finals_before[start], finals_before[stop])
            finals = _columns(layouts["final_observations"], logs.final_observations, kept)
            has_final = last & logs.has_final[episodes]
            positions = pa.array(np.cumsum(has_final) - 1, mask=~has_final)
            columns |= {name: column.take(positions) for name, column in finals.items()}
        yield pa.table(columns)


@sound()
def decode(
    table: pa.Table, header: Mapping[str, Any], initial: bytes | None, first_id: int | None = None
) -> Trajectories:
    """The rows of whole episodes as logs. With `first_id`, they get new ids from that one on."""
    terminated = table["terminated"].to_numpy()
    last = np.flatnonzero(terminated | table["truncated"].to_numpy())
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if initial is not None:
        starts = open_parquet(pa.BufferReader(base64.b64decode(initial))).read()
        columns |= dict(zip(starts.column_names, starts.columns, strict=True))
    if "unobserved" in header["fields"]:  # of logs in several files, some may lack the column
        columns["censored"] = columns["reward"].is_null()
        columns["reward"] = columns["reward"].fill_null(0)
    for name in columns.keys() & {"episode", "unit", "logger", "weight", "censored"}:
        columns[name] = columns[name].take(last)
    fields = {
        name: filled(layout, partial(_restore, columns))
        for name, layout in header["fields"].items()
        # Of logs in several files, only some may have final observations.
        if name != "final_observations" or columns.keys() >= set(_names(layout))
    }
    if first_id is not None:
        fields["episode_ids"] = first_id + np.arange(len(last))
    if "final_observations" in fields:
        column = columns[_names(header["fields"]["final_observations"])[0]]
        fields["has_final"] = column.is_valid().to_numpy()[last]
    if header["action_labels"] is not None:
        fields["action_labels"] = _unlisted(*header["action_labels"])
    logs = Trajectories(
        **fields,
        offsets=np.concatenate([[0], last + 1]),
        terminated=terminated[last],
        time_limit=header["time_limit"],
        observation_names=tuple(header.get("observation_names", ())),
        table_order=tuple(header.get("table_order", ())),
        notes=tuple(header["notes"]),
    )
    if not np.array_equal(logs.steps, table["step"].to_numpy()):
        raise ValueError("rows were moved or removed")
    return logs


def _listed(labels: Array) -> list[Any]:
    """[dtype, labels] for JSON, in which each of a label's bytes is one character."""
    plain = np.char.decode(labels, "latin-1") if labels.dtype.kind == "S" else labels
    return [labels.dtype.str, plain.tolist()]


def _unlisted(dtype: str, labels: list[Any]) -> Array:
    is_bytes = np.dtype(dtype).kind == "S"
    return np.array(np.char.encode(labels, "latin-1") if is_bytes else labels, dtype)


def _layout(batch: Array, column: str) -> Layout:
    is_text = batch.dtype.kind == "O" and all(isinstance(item, str) for item in batch.flat)
    if batch.dtype.kind not in "biufUS" and not is_text:
        raise InputError(f"cannot save {column} of type {batch.dtype}. Use numbers or text.")
    return {"column": column, "dtype": batch.dtype.str, "shape": batch.shape[1:]}


def _names(layout: Layout) -> list[str]:
    """The columns of a layout, in the order of `leaves`."""
    return list(map(str, leaves(filled(layout, itemgetter("column")))))


def _columns(
    layout: Layout, batch: Observations, rows: Array | slice = slice(None)
) -> dict[str, pa.Array]:
    """The `rows` of each array as a column: of values, or of lists in C order."""
    columns = {}
    for name, leaf in zip(_names(layout), leaves(batch), strict=True):
        part = leaf[rows].astype(leaf.dtype.newbyteorder("="), copy=False)
        # Arrow cuts numpy's fixed-width strings at the first NUL, and Python's it does not.
        if part.dtype.kind in "USO":
            kind = pa.large_binary() if part.dtype.kind == "S" else pa.large_string()
            values = pa.array(part.ravel().tolist(), kind)
        else:
            values = pa.array(part.ravel())
        if part.ndim > 1:
            bounds = np.arange(len(part) + 1) * math.prod(part.shape[1:])
            values = pa.LargeListArray.from_arrays(bounds, values)
        columns[name] = values
    return columns


def _restore(columns: Mapping[str, pa.ChunkedArray], layout: Layout) -> Array:
    """The array that a layout describes, from the cells of its column that are not null."""
    cells = columns[layout["column"]].drop_null().combine_chunks()
    values = (cells.flatten() if layout["shape"] else cells).to_numpy(zero_copy_only=False)
    return values.astype(layout["dtype"], copy=False).reshape(len(cells), *layout["shape"])
