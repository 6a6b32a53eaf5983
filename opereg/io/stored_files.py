"""Several files in the stored format, read as one log."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opereg.base.errors import InputError
from opereg.data.trajectories import Trajectories
from opereg.io import storage
from opereg.io.parquet_files import RENUMBERED, File, Span, Split, bounds_of, survey

MOST_NOTES = 20


def are_stored(files: Sequence[File], columns: Mapping[str, str] | None) -> bool:
    """Whether opereg saved these files. It must have saved all of them or none."""
    examples = {}
    for file in files:
        with _naming(file, len(files) > 1):
            examples[storage.is_stored(file.path)] = file.name
    if len(examples) > 1:
        raise InputError(
            f"opereg saved {examples[True]} but not {examples[False]}. Name files of one kind "
            "with a pattern, such as 'part-*.parquet'."
        )
    if True in examples and columns:
        raise InputError("opereg saved this file, so leave out the column mapping.")
    return True in examples


def read(files: Sequence[File]) -> Trajectories:
    if len(files) == 1:
        return storage.read(files[0].path)
    spans, _ = survey(files)
    return split(spans).read(spans, 0)


def split(spans: Sequence[Span]) -> Split:
    """Whole stored files may be cut before any episode."""
    header = _shared_header([span.file for span in spans])
    starts, ids = [], []
    for span, before in zip(spans, bounds_of(spans), strict=False):
        for part, table in span.batches(["episode", "step"]):
            rows = np.flatnonzero(table["step"].to_numpy() == 0)
            starts.append(before + part.start + rows)
            ids.append(table.select(["episode"]).take(rows))
    rows = np.concatenate([*starts, bounds_of(spans)[-1:]])
    every = pa.concat_tables(ids, promote_options="permissive")["episode"]
    renumber = len(spans) > 1 and pc.count_distinct(every).as_py() < len(every)
    if renumber:
        header["notes"].append(RENUMBERED)
    return Split(rows, np.arange(len(rows)), partial(_read, header, renumber))


def _read(
    header: dict[str, Any], renumber: bool, spans: Sequence[Span], first_episode: int
) -> Trajectories:
    table = pa.concat_tables([span.read() for span in spans], promote_options="permissive")
    _, initial = storage.read_header(spans[0].file.path)
    return storage.decode(table, header, initial, first_episode if renumber else None)


def _shared_header(files: Sequence[File]) -> dict[str, Any]:
    """The header that one file of all these episodes would have."""
    shared, initial = storage.read_header(files[0].path)
    for file in files[1:]:
        with _naming(file):
            header, its_initial = storage.read_header(file.path)
        ours, theirs = shared["fields"], header["fields"]
        differing = [key for key in ("action_labels", "time_limit") if header[key] != shared[key]]
        if its_initial != initial:
            differing.append("initial_observations")
        for name in sorted({*ours, *theirs}):
            if name in ours and name in theirs:
                ours[name] = _widened(ours[name], theirs[name])
            elif name == "final_observations":  # episodes may lack these in one file too
                ours[name] = ours.get(name) or theirs[name]
            else:
                ours[name] = None
            if ours[name] is None:
                differing.append(name)
        if differing:
            raise InputError(
                f"{files[0].name} and {file.name} differ in their {', '.join(differing)}. "
                "Log both alike, or read them apart."
            )
        shared["notes"] = list(dict.fromkeys(shared["notes"] + header["notes"]))[:MOST_NOTES]
    return shared


def _widened(ours: Any, theirs: Any) -> Any:
    """The layout that holds both, or None if they differ in more than the width of a type."""
    if ours == theirs:
        return ours
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        if "dtype" not in ours:
            parts = _widened(*ours.values(), *theirs.values())
            return parts and dict.fromkeys(ours, parts)
        types = np.dtype(ours["dtype"]), np.dtype(theirs["dtype"])
        if ours["shape"] == theirs["shape"] and types[0].kind == types[1].kind:
            return ours | {"dtype": np.result_type(*types).str}
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        parts = list(map(_widened, ours, theirs))
        return None if None in parts else parts
    return None


@contextmanager
def _naming(file: File, wanted: bool = True) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{file.name}: {error}" if wanted else str(error)) from error
