"""Several files in the stored format, read as one log."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opereg.base.errors import InputError
from opereg.data.trajectories import Trajectories
from opereg.io import storage
from opereg.io.files import File
from opereg.io.nesting import filled
from opereg.io.overlaps import check_overlaps
from opereg.io.spans import Spans, Split

MOST_NOTES = 20
OPTIONAL = ("final_observations", "unobserved")
"""Episodes may lack these within one file, so files may too."""


def read(files: Sequence[File], columns: Mapping[str, str]) -> Trajectories:
    _check_stored(files, columns)
    if len(files) > 1:
        spans = Spans.of(files)
        return split(spans, columns).read(spans, 0)
    with storage.sound(), storage.open_parquet(files[0].path) as parquet:
        header, initial = storage.read_header(files[0].path)
        return storage.decode(parquet.read(), header, initial)


def _check_stored(files: Sequence[File], columns: Mapping[str, str]) -> None:
    examples = {storage.is_stored(file): file.name for file in files}
    if len(examples) > 1:
        raise InputError(
            f"opereg saved {examples[True]} but not {examples[False]}. Name files of one kind "
            "with a pattern, such as 'part-*.parquet'."
        )
    if columns:
        raise InputError("opereg saved this file, so leave out the column mapping.")


def split(spans: Spans, columns: Mapping[str, str]) -> Split:
    """Whole stored files may be cut before any episode."""
    files = [span.file for span in spans]
    _check_stored(files, columns)
    header = _shared_header(files)
    by_file = dict(zip(files, spans, strict=True))
    compared = [_arrays(header["fields"]["observations"])[0]["column"], "action", "reward"]
    check_overlaps(files, lambda file: (it.columns for _, it in by_file[file].batches(compared)))
    starts, ids = [], []
    for span, before in zip(spans, spans.bounds, strict=False):
        for part, table in span.batches(["episode", "step"]):
            rows = np.flatnonzero(table["step"].to_numpy() == 0)
            starts.append(before + part.start + rows)
            ids.append(table.select(["episode"]).take(rows))
    rows = np.concatenate([*starts, spans.bounds[-1:]])
    every = pa.concat_tables(ids, promote_options="permissive")["episode"]
    renumber = len(spans) > 1 and pc.count_distinct(every).as_py() < len(every)
    if renumber:
        header["notes"].append("The files use the same episode ids, so episodes are numbered anew.")
    return Split(rows, np.arange(len(rows)), partial(_read, header, renumber))


def _read(header: dict[str, Any], renumber: bool, spans: Spans, first_episode: int) -> Trajectories:
    table = pa.concat_tables([span.read() for span in spans], promote_options="permissive")
    _, initial = storage.read_header(spans[0].file.path)
    return storage.decode(table, header, initial, first_episode if renumber else None)


def _shared_header(files: Sequence[File]) -> dict[str, Any]:
    """The header that one file of all these episodes would have."""
    shared, initial = storage.read_header(files[0].path)
    for file in files[1:]:
        header, its_initial = storage.read_header(file.path)
        ours, theirs = shared["fields"], header["fields"]
        differing = [key for key in ("action_labels", "time_limit") if header[key] != shared[key]]
        if its_initial != initial:
            differing.append("initial_observations")
        if names := header.get("observation_names"):
            if names != (shared.get("observation_names") or names):
                differing.append("observation_names")
            shared["observation_names"] = names
            shared["table_order"] = shared.get("table_order") or header.get("table_order", ())
        ours |= {name: theirs[name] for name in OPTIONAL if name in theirs and name not in ours}
        for name in sorted({*ours, *theirs}):
            if _without_widths(ours.get(name)) == _without_widths(theirs.get(name)):
                for pair in zip(_arrays(ours[name]), _arrays(theirs[name]), strict=True):
                    pair[0]["dtype"] = np.result_type(*(it["dtype"] for it in pair)).str
            elif name in theirs or name not in OPTIONAL:
                differing.append(name)
        if differing:
            raise InputError(
                f"{files[0].name} and {file.name} differ in their {', '.join(differing)}. "
                "Log both alike, or read them apart."
            )
        shared["notes"] = list(dict.fromkeys(shared["notes"] + header["notes"]))[:MOST_NOTES]
    return shared


def _without_widths(layout: storage.Layout | None) -> str:
    return re.sub(r'"dtype": ".(.)\d*"', r"\1", json.dumps(layout))


def _arrays(layout: storage.Layout) -> list[storage.Layout]:
    found: list[storage.Layout] = []
    filled(layout, found.append)
    return found
