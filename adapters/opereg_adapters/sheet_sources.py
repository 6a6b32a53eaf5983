"""From a table's file, or a data frame, to a `Sheet`."""

from __future__ import annotations

import csv
import glob
import io
import re
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from opereg.errors import InputError
from opereg.shards import Span
from opereg_adapters.sheet import NUMBER, Sheet
from opereg_adapters.tables import CODECS, OTHER_ARCHIVES, kind_of

SEPARATORS = "\t;|,"
"""In order of preference: the comma comes last, as it may be a decimal mark."""
SAMPLE_ROWS = 200
# Neither matches 1,234 or 1.234, whose mark may group thousands.
DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d+,\d+([eE][-+]?\d+)?")
DECIMAL_POINT = re.compile(r"(?![-+]?[1-9]\d{0,2}\.\d{3}$)[-+]?\d+\.\d+([eE][-+]?\d+)?")

Records = list[tuple[int, list[str]]]
"""The cells of each row of a text file, beside the line on which the row ends."""


class NoRows(InputError):
    def __init__(self, message: str = "the table has no rows. Export it again with its data."):
        super().__init__(message)


def read_sheet(
    source: Any,
    is_name: Callable[[str], bool],
    has_header: Callable[[list[list[str]]], bool] = lambda rows: True,
) -> Sheet:
    """Read a table whole.

    A text file's table starts at the first row with a cell that `is_name`, else at its first row
    that is no title. `has_header` sees the first rows from there; without one, names are empty.
    """
    if not isinstance(source, Path):
        try:
            sheet = _typed(pa.table(source), _frame_row)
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
            with pq.ParquetFile(source) as file:
                sheet = _typed(file.read(), _frame_row)
        except pa.ArrowException as error:
            raise InputError(f"not a sound Parquet file. Save it again. ({error})") from error
    elif kind_of(source) == "json":
        sheet = _json(source)
    else:
        sheet = _delimited(source, is_name, has_header)
    if len(sheet) == 0:
        raise NoRows
    return sheet


def parquet_sheet(table: pa.Table, span: Span) -> Sheet:
    """The sheet of some rows of a Parquet file."""
    return _typed(table, lambda row: _frame_row(span.start + row), span.start)


def _frame_row(row: int) -> str:
    return f"row {row} (counting from 0)"


def _with_range_index(table: pa.Table, start: int) -> pa.Table:
    """Arrow keeps a pandas index that is a range, such as states 1 to 5, only as metadata."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict):
            values = range(index["start"], index["stop"], index["step"])
            values = values[start : start + len(table)] if index["name"] else values
            if len(values) == len(table) and (index["name"] or values != range(len(table))):
                table = table.append_column(str(index["name"] or ""), pa.array(values, pa.int64()))
    return table


def _typed(table: pa.Table, locate: Callable[[int], str], start: int = 0) -> Sheet:
    table = _with_range_index(table, start)
    columns = [simple_cells(column) for column in table.columns]
    # pandas stores an index that has no name under one of its own making.
    names = ["" if name == "__index_level_0__" else name for name in table.column_names]
    return Sheet(names, columns, np.arange(len(table)), locate)


def simple_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column with plain values in place of categories."""
    if pa.types.is_dictionary(column.type):
        chunks = column.chunks or [pa.array([], column.type)]
        column = pa.chunked_array([_without_views(it.dictionary).take(it.indices) for it in chunks])
    return _without_views(column)


def _without_views(cells: Any) -> Any:
    """Few of Arrow's functions take the string views that polars hands out."""
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells


@contextmanager
def _database(advice: str) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection
    except (duckdb.Error, pa.ArrowException, OSError) as error:  # Arrow passes on late ones
        # What follows these words is advice on DuckDB's own options, which users cannot set.
        cause = re.split(r"Possible |Try |\n\s*file ?=|\nLINE ", str(error))[0]
        raise InputError(f"{advice} ({' '.join(cause.split())[:400]})") from error


def write_csv(table: pa.Table, path: Path) -> None:
    """DuckDB writes a whole float as 2.0, so that it reads back as a float. Arrow writes 2."""
    codec = CODECS.get(path.suffix.lower(), "none")
    with _database("cannot write these logs as CSV.") as connection:
        connection.from_arrow(table).write_csv(str(path.absolute()), compression=codec)


@contextmanager
def _unpacked(path: Path) -> Iterator[Any]:
    """A file's bytes, without its compression."""
    try:
        with pa.input_stream(path, CODECS.get(path.suffix.lower())) as stream:
            yield stream
    except OSError as error:
        if error.errno is not None:
            raise
        raise InputError(f"not a sound {path.suffix} file. Copy it again. ({error})") from error


@contextmanager
def _literal(path: Path) -> Iterator[str]:
    """A path to the plain text that DuckDB takes for neither a pattern nor an address."""
    if path.suffix.lower() not in CODECS:
        yield glob.escape(str(path.resolve()))
        return
    with tempfile.TemporaryDirectory() as folder:
        with _unpacked(path) as stream, Path(folder, "table").open("wb") as plain:
            shutil.copyfileobj(stream, plain)
        yield glob.escape(plain.name)


def _json(path: Path) -> Sheet:
    advice = "cannot read this as JSON Lines. Give one object on each line."
    with _literal(path) as literal, _database(advice) as connection:
        relation = connection.read_json(
            literal, records="true", sample_size=2**31 - 1, hive_partitioning=False
        )
        mixed = [str(kind) == "JSON" for kind in relation.types]
        table = pa.table(relation)
    for column in np.flatnonzero(mixed).tolist():  # numbers beside strings come as JSON text
        unquoted = pc.utf8_trim(table.column(column).cast(pa.large_string()), '"')
        table = table.set_column(column, table.column_names[column], unquoted)
    return _typed(table, lambda row: f"record {row + 1}")


def _records(path: Path, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The rows of a text file, less its empty lines, as DuckDB counts them."""
    with _unpacked(path) as stream:
        file = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict)
        line = 0
        try:
            for cells in reader:
                line = reader.line_num
                if cells:
                    yield line, cells
        except UnicodeDecodeError as error:
            raise InputError("the text is not UTF-8. Save the file as CSV UTF-8.") from error
        except csv.Error as error:
            raise InputError(
                f"line {line + 1} has a quote that is not closed. Mend it. ({error})"
            ) from error


def _sample(path: Path) -> tuple[str, Records]:
    """The separator that splits the most of the first rows, and those rows."""

    def first_rows(separator: str) -> Records:
        return list(islice(_records(path, separator), SAMPLE_ROWS))

    def rows_split(separator: str) -> int:
        return sum(len(cells) > 1 for _, cells in first_rows(separator))

    separator = max(SEPARATORS, key=rows_split)
    separator = separator if rows_split(separator) else " "  # as numpy.savetxt writes
    return separator, [
        (line, [it.strip() for it in cells]) for line, cells in first_rows(separator)
    ]


def _table_start(sample: Records, is_name: Callable[[str], bool]) -> int:
    """The position in `sample` of the table's first row."""
    filled = [[cell for cell in cells if cell] for _, cells in sample]
    for position, cells in enumerate(filled):
        if len(cells) > 1 and any(map(is_name, cells)):
            return position
    for position, cells in enumerate(filled):
        if len(cells) > 1 or (cells and re.match(NUMBER, cells[0])):
            return position
    raise InputError("there is no table here. Separate the columns by commas, tabs or semicolons.")


def _delimited(
    path: Path, is_name: Callable[[str], bool], has_header: Callable[[list[list[str]]], bool]
) -> Sheet:
    separator, sample = _sample(path)
    start = _table_start(sample, is_name)
    rows = [cells for _, cells in sample[start:]]
    headed = has_header(rows)
    names = rows[0] if headed else [""] * len(rows[0])
    above = start + headed

    def locate(row: int) -> str:
        line, _ = next(islice(_records(path, separator), above + row, None))
        return f"line {line}"

    # The dialect is fixed here because DuckDB's own guess may skip rows without a word. Its
    # strict mode refuses mixed line ends, so a spare column catches rows that are too long.
    width = max(len(cells) for _, cells in sample) + 1
    advice = "cannot read this as CSV. Check that it is UTF-8, and its quotes."
    with _literal(path) as literal, _database(advice) as connection:
        relation = connection.sql(
            "FROM read_csv($path, columns = $columns, delim = $separator, quote = '\"', "
            "escape = '\"', header = false, auto_detect = false, hive_partitioning = false, "
            "null_padding = true, nullstr = $null, parallel = false, strict_mode = false)",
            params={
                "path": literal,
                "columns": {f"c{i}": "VARCHAR" for i in range(width)},
                "separator": separator,
                "null": "\n",  # so that an empty cell differs from one that a short row lacks
            },
        )
        columns = pa.table(relation).slice(above).columns
    if any(pc.any(pc.match_substring_regex(column, r"[\r\n]")).as_py() for column in columns):
        # DuckDB lets a quote that is never closed swallow the rows below it.
        deque(_records(path, separator, strict=True), maxlen=0)

    notes = []
    if any(any(cells) for _, cells in sample[:start]):
        notes.append(f"The table starts on line {sample[start][0]}; the text above is not read.")
    cells = [cell for row in rows for cell in row]
    decimal_comma = (
        separator != ","
        and any(map(DECIMAL_COMMA.fullmatch, cells))
        and not any(map(DECIMAL_POINT.fullmatch, cells))
    )
    if decimal_comma:
        notes.append("Numbers are written with a decimal comma.")
    kept = _rows_with_data(columns, names, locate)
    everything = np.arange(len(columns[0]))
    sheet = Sheet(names, columns[: len(names)], everything, locate, decimal_comma, tuple(notes))
    return sheet.take(kept)


def _rows_with_data(
    columns: list[pa.ChunkedArray], names: list[str], locate: Callable[[int], str]
) -> np.ndarray:
    """The rows that are not blank, each of which must have one cell for each name."""

    def filled(column: pa.ChunkedArray) -> np.ndarray:
        return pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False).to_numpy()

    blank = ~filled(columns[0])
    for column in columns[1:]:
        if blank.any():
            blank &= ~filled(column)
    needed = max((i for i, name in enumerate(names) if name), default=len(names) - 1)
    short = columns[needed].is_null().to_numpy() & ~blank
    long = np.any([filled(column) for column in columns[len(names) :]], axis=0)
    if (uneven := short | long).any():
        row = int(uneven.argmax())
        raise InputError(
            f"{locate(row)} has {'fewer' if short[row] else 'more'} cells than the {len(names)} "
            "of the table's first row. Mend or remove it; quote any cell that holds the separator."
        )
    return np.flatnonzero(~blank)
