"""Writing logs in outside formats, and finding what such a format does not keep."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from opereg.base.errors import InputError
from opereg.base.files import atomic_path
from opereg.contracts.adapters import LogWriter
from opereg.data.policies.actions import known_actions
from opereg.data.trajectories import Trajectories
from opereg.io.loading import load
from opereg.io.sources import find_adapter


def writer(path: Path) -> LogWriter:
    """The first adapter whose `writes(path)` is true."""
    adapter, broken = find_adapter(LogWriter, lambda it: it.writes(path))
    if adapter is None:
        raise InputError(
            f"{path}: no adapter writes {path.suffix} files. Name a .parquet file, which keeps "
            f"everything, a .csv file, or an .h5 file for d3rlpy.{broken}"
        )
    return adapter


def export(logs: Trajectories, path: Path) -> str:
    """Write the logs whole or not at all, and return the `losses` seen on reading them back."""
    with atomic_path(path) as temporary:
        writer(path).write(logs, temporary)
        try:
            copy = load(temporary)
        except InputError as error:
            cause = str(error).removeprefix(f"{temporary}: ")
            raise InputError(
                f"{path}: these logs would not read back from it. Name a .parquet file. ({cause})"
            ) from error
        if not copy.table_order:
            logs.check_column_order(path.name)
        return losses(logs, copy)


def losses(logs: Trajectories, copy: Trajectories) -> str:
    """The end of a sentence on what `copy` lacks or has otherwise, or nothing.

    Rounding to float32 does not count, nor does another type that holds the same numbers.
    """
    dropped, changed = [], []
    unsaid = "notes", "observation_names", "table_order", "has_final"
    for name in (item.name for item in fields(logs) if item.name not in unsaid):
        ours, theirs = getattr(logs, name), getattr(copy, name)
        if name == "action_labels" and ours is not None and theirs is None and copy.discrete:
            seen = known_actions(copy)
            numbered = seen.ndim == 1 and seen.dtype.kind in "iu"
            theirs = seen if _same(ours, np.arange(len(seen)) if numbered else seen) else None
        if name == "unobserved" and not logs.lacks_outcome.any():
            continue
        if ours is not None and theirs is None:
            dropped.append(name)
        elif ours is not None and not _same(ours, theirs):
            changed.append(name)
    if logs.discrete != copy.discrete and "actions" not in changed:
        changed.append("actions")
    clauses = [f"has no place for {', '.join(dropped)}"] if dropped else []
    clauses += [f"holds {', '.join(changed)} in another form"] if changed else []
    return f"{', and '.join(clauses)}." if clauses else ""


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        return list(ours) == list(theirs) and _same(tuple(ours.values()), tuple(theirs.values()))
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    if isinstance(ours, Mapping | tuple) or isinstance(theirs, Mapping | tuple):
        return False
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.dtype.kind == "f" and theirs.dtype.kind in "iuf" and ours.shape == theirs.shape:
        return np.allclose(ours, theirs, rtol=1e-6, atol=0, equal_nan=True)
    return np.array_equal(ours, theirs)
