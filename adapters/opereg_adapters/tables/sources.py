"""From a table's file, or a data frame, to a `Sheet`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from opereg import InputError
from opereg_adapters.tables.kinds import CODECS, OTHER_ARCHIVES, kind_of
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.streams import database, literal_path, unpacked
from opereg_adapters.tables.text import read_delimited
from opereg_adapters.tables.workbooks import read_workbook

MOST_KEYS = 5000
"""JSON objects with more keys in all are taken for look-up tables, which play no role."""


class NoRows(InputError):
    def __init__(self, message: str = "the table has no rows. Export it again with its data."):
        super().__init__(message)


def read_sheet(
    source: Any,
    is_name: Callable[[str], bool],
    has_header: Callable[[list[list[str]]], bool] = lambda rows: True,
    worksheet: str | None = None,
) -> Sheet:
    """Read a table whole.

    A text file's table starts at the first row with a cell that `is_name`, else at its first row
    that is no title. `has_header` sees the first rows from there; without one, names are empty.
    So does that of a workbook, which is on the `worksheet` of this name if one is given.
    """
    if worksheet is not None and not (isinstance(source, Path) and kind_of(source) == "workbook"):
        raise InputError("only an Excel workbook has sheets. Leave sheet out of the columns.")
    if not isinstance(source, Path):
        try:
            sheet = typed_sheet(pa.table(source))
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise InputError(
                f"cannot read this data frame. Give each column one name and one type. ({error})"
            ) from error
    elif source.stat().st_size == 0:
        raise NoRows
    elif source.suffix.lower() in OTHER_ARCHIVES:
        raise InputError(
            f"{source.suffix} archives are not read. Unpack it, or compress the table as one of "
            f"{', '.join(CODECS)}."
        )
    elif kind_of(source) == "parquet":
        try:
            with pq.ParquetFile(source, pre_buffer=False) as file:
                sheet = typed_sheet(file.read(use_threads=False))
        except pa.ArrowException as error:
            raise InputError(f"not a sound Parquet file. Save it again. ({error})") from error
    elif kind_of(source) == "feather":
        try:
            with unpacked(source) as stream:
                sheet = typed_sheet(pa.ipc.open_file(stream.read_buffer()).read_all())
        except pa.ArrowException as error:
            raise InputError(f"not a sound Feather file. Save it again. ({error})") from error
    elif kind_of(source) == "workbook":
        with unpacked(source) as stream:
            sheet = read_workbook(stream.read(), is_name, has_header, worksheet)
    elif kind_of(source) == "json":
        sheet = _json(source)
    else:
        with unpacked(source) as stream:
            sheet = read_delimited(stream.read(), is_name, has_header)
    if len(sheet) == 0:
        raise NoRows
    return sheet


def _with_range_index(table: pa.Table, start: int) -> pa.Table:
    """Arrow keeps a pandas index that is a range, such as states 1 to 5, only as metadata."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict):
            values = range(index["start"], index["stop"], index["step"])
            values = values[start : start + len(table)] if index["name"] else values
            if len(values) == len(table) and (index["name"] or values != range(len(table))):
                table = table.append_column(str(index["name"] or ""), pa.array(values, pa.int64()))
    return table


def typed_sheet(table: pa.Table, start: int = 0) -> Sheet:
    """The sheet of a data frame's or a Parquet file's rows from `start` on."""
    table = _with_range_index(table, start)
    columns = [simple_cells(column) for column in table.columns]
    # pandas stores an index that has no name under one of its own making.
    names = ["" if name == "__index_level_0__" else name for name in table.column_names]
    rows = start + np.arange(len(table))
    return Sheet(names, columns, rows, lambda row: f"row {row} (counting from 0)")


def simple_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column with plain values in place of categories, text for UUIDs and lists for tensors."""
    if isinstance(column.type, pa.FixedShapeTensorType):
        return pa.chunked_array(map(_nested_lists, column.chunks or [pa.nulls(0, column.type)]))
    if isinstance(column.type, pa.BaseExtensionType):
        kind = column.type.storage_type
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], kind)
    if column.type == pa.binary(16):
        return pa.chunked_array(map(_uuids, column.chunks), pa.large_string())
    if pa.types.is_dictionary(column.type):
        chunks = column.chunks or [pa.array([], column.type)]
        column = pa.chunked_array([_without_views(it.dictionary).take(it.indices) for it in chunks])
    return _without_views(column)


def _nested_lists(tensors: pa.ExtensionArray) -> pa.Array:
    kind, rows = tensors.type, tensors.storage
    stored = rows.flatten().to_numpy(zero_copy_only=False).reshape(-1, *kind.shape)
    values = stored.transpose(0, *np.add(kind.permutation or range(len(kind.shape)), 1))
    lists = pa.array(values.ravel())
    for size in reversed(values.shape[1:]):
        lists = pa.FixedSizeListArray.from_arrays(lists, size)
    absent = rows.is_null().to_numpy(zero_copy_only=False)
    return lists.take(pa.array(np.cumsum(~absent) - 1, mask=absent))


def _uuids(cells: pa.Array) -> pa.Array:
    data = cells.buffers()[1][16 * cells.offset : 16 * (cells.offset + len(cells))]
    digits = np.frombuffer(data.hex().lower(), np.uint8).reshape(-1, 32)
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).view("S36")[:, 0]
    absent = cells.is_null().to_numpy(zero_copy_only=False)
    return pa.array(text, mask=absent).cast(pa.large_string())


def _without_views(cells: Any) -> Any:
    """Few of Arrow's functions take the string views that polars hands out."""
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells


def _json(path: Path) -> Sheet:
    advice = "cannot read this as JSON Lines. Give one object on each line."
    with literal_path(path) as literal, database(advice) as connection:
        relation = connection.read_json(
            literal,
            records="true",
            sample_size=2**31 - 1,
            hive_partitioning=False,
            map_inference_threshold=MOST_KEYS,
            field_appearance_threshold=0.0,
        )
        mixed = [str(kind) == "JSON" for kind in relation.types]
        table = pa.table(relation)
    for column in np.flatnonzero(mixed).tolist():  # numbers beside strings come as JSON text
        unquoted = pc.utf8_trim(table.column(column).cast(pa.large_string()), '"')
        table = table.set_column(column, table.column_names[column], unquoted)
    return replace(typed_sheet(table), locate=lambda row: f"record {row + 1}")
