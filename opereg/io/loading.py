"""From whatever a user has to `Trajectories`, by way of the registered adapters."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opereg.base.errors import InputError
from opereg.base.files import is_pattern
from opereg.contracts.adapters import LogAdapter, LogLocator
from opereg.data.trajectories import Trajectories
from opereg.io.files import files_of
from opereg.io.sources import find_adapter, opening, unknown_format

_LOGS = (
    "Give a CSV, .xlsx, Parquet, Feather or JSON Lines table, a data frame, a dict or .npz file of "
    "flat arrays, a D4RL, RLlib or DSJSON file, a Minari or d3rlpy dataset, or a "
    "Stable-Baselines3 replay buffer."
)


def load(source: Any, columns: Mapping[str, str] | None = None) -> Trajectories:
    """Read logs from a file, folder or pattern, a data frame, flat arrays or a dataset.

    `columns` maps opereg's names to the source's own, as in `{"reward": "click"}`.
    """
    if not isinstance(columns, Mapping | None):
        raise InputError(f"columns is {columns!r}. Give a dict, such as {{'reward': 'click'}}.")
    if isinstance(source, Trajectories):
        if columns:
            raise InputError("these logs are loaded already. Give the column mapping to load.")
        return source
    if isinstance(source, str | os.PathLike):
        source = _locate(Path(source).expanduser())
    with opening(source):
        if isinstance(source, Path) and is_pattern(source) and not files_of(source):
            raise InputError("no file matches this pattern. Check the path.")
        adapter, broken = find_adapter(LogAdapter, lambda it: it.reads(source))
        if adapter is None:
            raise unknown_format(source, "logs", _LOGS + broken)
        return adapter.read(source, dict(columns or {}))


def _locate(name: Path) -> Path:
    """`name`, or if nothing is there, where a `LogLocator` keeps it."""
    if os.path.exists(name):
        return name
    adapter, _ = find_adapter(LogLocator, lambda it: it.locate(name) is not None)
    return name if adapter is None else adapter.locate(name)
