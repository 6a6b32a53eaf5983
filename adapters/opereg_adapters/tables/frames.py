"""Logs as a table with one row for each step, in the layout that `load` reads."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from opereg import InputError, Trajectories
from opereg.plugin import Array, Observations, import_extra, known_actions, losses
from opereg_adapters.tables.formulas import marked
from opereg_adapters.tables.kinds import CODECS
from opereg_adapters.tables.logs import read_logs
from opereg_adapters.tables.streams import database


def to_frame(logs: Trajectories) -> Any:
    """A pandas frame. Warns of anything that `load` would not get back from it."""
    pandas = import_extra("pandas", "pandas")
    table = to_table(logs)
    if lost := losses(logs, read_logs(table, {})):
        warnings.warn(f"a data frame {lost} logs.save keeps everything.", stacklevel=4)
    return table.to_pandas(
        types_mapper=lambda kind: pandas.ArrowDtype(kind) if pa.types.is_nested(kind) else None
    )


def write_csv(logs: Trajectories, path: Path) -> None:
    """DuckDB writes a whole float as 2.0, so that it reads back as a float. Arrow writes 2."""
    table = marked(to_table(logs, flat=True))
    with database("cannot write these logs as CSV.") as connection:
        connection.execute("SET threads = 1")
        # As a bare stream: Arrow would scan a table on threads that outlive a Ctrl-C.
        rows = connection.from_arrow(table.__arrow_c_stream__())
        rows.write_csv(str(path.absolute()), compression=CODECS.get(path.suffix.lower(), "none"))


def to_table(logs: Trajectories, flat: bool = False) -> pa.Table:
    """An Arrow table. If `flat`, each cell holds one value, and never a list or a struct."""
    if logs.initial_observations is not None:
        raise InputError(
            "a table has no place for initial_observations, and without them these transitions "
            "would read as whole episodes. Save the logs as Parquet."
        )
    episodes = logs.episodes
    last = logs.steps == logs.lengths[episodes] - 1
    columns = {"episode": logs.episode_ids[episodes], "step": logs.steps}
    if logs.units is not None:
        columns["unit"] = logs.units[episodes]
    if logs.weights is not None:
        columns["weight"] = logs.weights[episodes]
    columns |= _observation_columns("obs", logs.observations, logs, flat)
    columns |= _columns("action", logs.actions, flat)
    columns["reward"] = logs.rewards
    columns["terminated"] = last & logs.terminated[episodes]
    columns["truncated"] = last & ~logs.terminated[episodes]
    if logs.unobserved is not None:
        columns["censored"] = last & logs.unobserved[episodes]
        columns["reward"] = pa.array(logs.rewards, mask=columns["censored"])
    logged = (
        logs.log_propensities if logs.slot_log_propensities is None else logs.slot_log_propensities
    )
    for role, values in (
        ("log_propensity", logged),
        ("target_log_propensity", logs.target_log_propensities),
    ):
        if values is not None:
            columns |= _columns(role, values, flat)
    if logs.loggers is not None:
        columns["logger"] = logs.loggers[episodes]
    for name, values in (logs.logger_log_propensities or {}).items():
        columns[f"propensity_{name}"] = np.exp(values)
    if logs.final_observations is not None:
        has_final = last & logs.has_final[episodes]
        rows = pa.array(np.cumsum(has_final) - 1, mask=~has_final)
        finals = _observation_columns("next_obs", logs.final_observations, logs, flat)
        columns |= {name: cells.take(rows) for name, cells in finals.items()}
    for role, by_action in (
        ("target_prob", logs.target_probabilities),
        ("available", logs.available),
    ):
        if by_action is not None:
            numbered = logs.action_labels is None and logs.actions.dtype.kind in "iub"
            numbered &= logs.actions.ndim == 1
            labels = np.arange(by_action.shape[1]) if numbered else known_actions(logs)
            for label, values in zip(labels, by_action.T, strict=True):
                columns["_".join([role, *map(str, np.ravel(label))])] = values
    if logs.time_limit is not None:
        columns["time_limit"] = np.full(logs.n_steps, logs.time_limit)
    return pa.table(columns)


def _observation_columns(
    role: str, batch: Observations, logs: Trajectories, flat: bool
) -> dict[str, pa.Array]:
    """Numbers would settle an order that is in doubt, so those columns keep name and place."""
    if not logs.table_order:
        return _columns(role, batch, flat)
    parts = _parts(tuple(batch.T) if isinstance(batch, np.ndarray) else batch)
    by_name = dict(zip(logs.observation_names, parts.values(), strict=True))
    columns: dict[str, pa.Array] = {}
    for name in logs.table_order:
        part, column = by_name[name], f"{role}_{name.removeprefix('obs_')}"
        columns |= _columns(column, part, flat) if flat else {column: _cells(part)}
    return columns


def _columns(name: str, batch: Observations, flat: bool) -> dict[str, pa.Array]:
    """A column for each coordinate of a vector, or if `flat`, of anything."""
    parts = _parts(batch)
    if isinstance(batch, np.ndarray) and (batch.ndim == 2 or (flat and batch.ndim > 2)):
        parts = _parts(tuple(batch.reshape(len(batch), np.prod(batch.shape[1:])).T))
    elif not (flat and parts):
        return {name: _cells(batch)}
    return {
        column: cells
        for key, part in parts.items()
        for column, cells in _columns(f"{name}_{key}", part, flat).items()
    }


def _parts(batch: Observations) -> dict[str, Observations]:
    if isinstance(batch, tuple):
        batch = dict(enumerate(batch))
    return {str(key): part for key, part in batch.items()} if isinstance(batch, Mapping) else {}


def _cells(batch: Observations) -> pa.Array:
    if parts := _parts(batch):
        return pa.StructArray.from_arrays(list(map(_cells, parts.values())), list(parts))
    values: Array = batch.ravel()
    cells = pa.array(values.astype(str) if values.dtype.kind in "SO" else values)
    for size in reversed(batch.shape[1:]):
        cells = pa.LargeListArray.from_arrays(np.arange(0, len(cells) + 1, size), cells)
    return cells
