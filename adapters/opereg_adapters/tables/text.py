"""From a CSV file, however it is laid out, to a `Sheet` of text."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from opereg import InputError
from opereg_adapters.tables.formulas import unmarked
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.spellings import NUMBER
from opereg_adapters.tables.streams import database, literal_path, unpacked

SEPARATORS = "\t;|,"
"""In order of preference: the comma comes last, as it may be a decimal mark."""
SAMPLE_ROWS = 200
# Neither matches 1,234 or 1.234, whose mark may group thousands.
DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d+,\d+([eE][-+]?\d+)?")
DECIMAL_POINT = re.compile(r"(?![-+]?[1-9]\d{0,2}\.\d{3}$)[-+]?\d+\.\d+([eE][-+]?\d+)?")

Records = list[tuple[int, list[str]]]
"""The cells of each row of a text file, beside the line on which the row ends."""


def _records(path: Path, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows of a text file, less its empty lines, as DuckDB counts them."""
    with unpacked(path) as stream:
        file = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        line = 0
        try:
            for cells in reader:
                line = reader.line_num
                if cells:
                    yield line, cells
        except UnicodeDecodeError as error:
            raise InputError("the text is not UTF-8. Save the file as CSV UTF-8.") from error
        except csv.Error as error:
            raise _bad_quote(line + 1) from error


def _bad_quote(line: int) -> InputError:
    return InputError(
        f"line {line} has a quote that is not closed, or text after a closing one. "
        'Mend it; within a quoted cell, write a quote as "".'
    )


def _check_quotes(text: bytes, separator: str, title_lines: int) -> None:
    """Arrow and DuckDB both read "a"b as something, and let an open quote swallow later rows."""
    if b'"' not in text:
        return
    edge = re.escape(separator) + r"\r\n"
    opening = f'(?:(?<![^{edge}])|(?<=[{edge}] ))"'
    cell = f'{opening}(?:[^"]++|"")*+" *(?![^{edge}])'
    title = rf"(?:[^\r\n]*+(?:\r\n?|\n)){{{title_lines}}}"
    sound = re.match(f'{title}(?:[^"]++|{cell}|(?!{opening})")*+'.encode(), text)
    if sound and sound.end() < len(text):
        raise _bad_quote(len(text[: sound.end() + 1].splitlines()))


def _sample(path: Path) -> tuple[str, Records]:
    """The separator that splits the most of the first rows, and those rows."""

    def first_rows(separator: str) -> Records:
        return list(islice(_records(path, separator), SAMPLE_ROWS))

    def rows_split(separator: str) -> int:
        return sum(len(cells) > 1 for _, cells in first_rows(separator))

    separator = max(SEPARATORS, key=rows_split)
    separator = separator if rows_split(separator) else " "  # as numpy.savetxt writes
    rows = [(line, [it.strip() for it in cells]) for line, cells in first_rows(separator)]
    return separator, rows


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


def read_delimited(
    path: Path, is_name: Callable[[str], bool], has_header: Callable[[list[list[str]]], bool]
) -> Sheet:
    """A text file's table. `is_name` and `has_header` are as in `read_sheet`."""
    separator, sample = _sample(path)
    start = _table_start(sample, is_name)
    with unpacked(path) as stream:
        text = stream.read().removeprefix(codecs.BOM_UTF8)
    _check_quotes(text, separator, sample[start - 1][0] if start else 0)
    has_apostrophes = b"'" in text
    del text  # or the file would be held twice
    rows = [cells for _, cells in sample[start:]]
    headed = has_header(rows)
    names = rows[0] if headed else [""] * len(rows[0])
    above = start + headed

    def locate(row: int) -> str:
        line, _ = next(islice(_records(path, separator), above + row, None))
        return f"line {line}"

    columns = _even_columns(path, separator, sample[above - 1][0] if above else 0, len(names))
    if columns is None:
        width = max(len(cells) for _, cells in sample)
        columns = [column.slice(above) for column in _any_columns(path, separator, width)]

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
    return (unmarked(sheet) if has_apostrophes else sheet).take(kept)


def _even_columns(
    path: Path, separator: str, lines_above: int, width: int
) -> list[pa.ChunkedArray] | None:
    """The text of a table whose rows all have `width` cells and no doubtful quote; else None.

    Arrow reads these several times faster than DuckDB does, but it reads no others.
    """
    names = [f"c{i}" for i in range(width)]
    try:
        with unpacked(path) as stream:
            table = arrow_csv.read_csv(
                stream,
                arrow_csv.ReadOptions(column_names=names, skip_rows=lines_above, use_threads=False),
                arrow_csv.ParseOptions(delimiter=separator),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
    except pa.ArrowInvalid:
        return None
    texts = (bytes(part.buffers()[2]) for column in table.columns for part in column.chunks)
    return None if any(mark in text for text in texts for mark in b'"\r\n') else table.columns


def _any_columns(path: Path, separator: str, width: int) -> list[pa.ChunkedArray]:
    """The text of every row, with nulls where one is short, in one column more than `width`."""
    # The dialect is fixed here because DuckDB's own guess may skip rows without a word. Its
    # strict mode refuses mixed line ends, so a spare column catches rows that are too long.
    advice = "cannot read this as CSV. Check that it is UTF-8, and its quotes."
    with literal_path(path) as literal, database(advice) as connection:
        relation = connection.sql(
            "FROM read_csv($path, columns = $columns, delim = $separator, quote = '\"', "
            "escape = '\"', header = false, auto_detect = false, hive_partitioning = false, "
            "null_padding = true, nullstr = $null, parallel = false, strict_mode = false)",
            params={
                "path": literal,
                "columns": {f"c{i}": "VARCHAR" for i in range(width + 1)},
                "separator": separator,
                "null": "\n",  # so that an empty cell differs from one that a short row lacks
            },
        )
        return list(pa.table(relation).columns)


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
