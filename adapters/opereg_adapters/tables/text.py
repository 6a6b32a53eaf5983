"""From a CSV file, however it is laid out, to a `Sheet` of text."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from opereg import InputError
from opereg_adapters.tables.formulas import unmarked
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.spellings import NUMBER

SEPARATORS = "\t;|,"
"""In order of preference: the comma comes last, as it may be a decimal mark."""
LINE_END = r"\r\n?|\n"
SAMPLE_ROWS = 200
SAMPLE = re.compile(rb"(?:[\r\n]*+[^\r\n]++){0,%d}" % SAMPLE_ROWS)
"""The first lines, which show the separator, the header and the decimal mark."""
# Neither matches 1,234 or 1.234, whose mark may group thousands.
DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d+,\d+([eE][-+]?\d+)?")
DECIMAL_POINT = re.compile(r"(?![-+]?[1-9]\d{0,2}\.\d{3}$)[-+]?\d+\.\d+([eE][-+]?\d+)?")

Rows = list[list[str]]


def read_delimited(
    text: bytes, is_name: Callable[[str], bool], has_header: Callable[[Rows], bool]
) -> Sheet:
    """The table in a file's `text`. `is_name` and `has_header` are as in `read_sheet`."""
    text, notes = (text, []) if text.isascii() else _as_utf8(text)
    separator, head, sample = _sample(text)
    start = table_start(sample, is_name)
    rows = [cells for cells in sample[start:] if any(cells)]
    _check_quotes(text, separator, _line(head, start) - 1)
    table = _parse(text, separator, mode(map(len, rows)))
    sheet = below_header(
        table.columns, sample, start, has_header, lambda row: f"line {_line(table, row)}"
    )
    notes += sheet.notes
    cells = [cell for row in rows for cell in row]
    decimal_comma = (
        separator != ","
        and any(map(DECIMAL_COMMA.fullmatch, cells))
        and not any(map(DECIMAL_POINT.fullmatch, cells))
    )
    if decimal_comma:
        notes.append("Numbers are written with a decimal comma.")
    sheet = replace(sheet, decimal_comma=decimal_comma, notes=tuple(notes))
    return unmarked(sheet) if b"'" in text else sheet


def below_header(
    columns: list[pa.ChunkedArray],
    sample: Rows,
    start: int,
    has_header: Callable[[Rows], bool],
    locate: Callable[[int], str],
) -> Sheet:
    """The table from row `start` of these columns of text, whose first rows are `sample`."""
    rows = [cells for cells in sample[start:] if any(cells)]
    headed, size = has_header(rows), len(columns[0])
    notes = []
    if any(map(any, sample[:start])):
        notes.append(f"The table starts on {locate(start)}; the text above is not read.")
    names = rows[0] if headed else [""] * len(rows[0])
    sheet = Sheet(names, columns, np.arange(size), locate, notes=tuple(notes))
    return _rows_with_data(sheet.slice(start + headed, size))


def _as_utf8(data: bytes) -> tuple[bytes, list[str]]:
    """The text without a byte-order mark, and a note if it had another encoding."""
    from bs4 import UnicodeDammit  # slow to import, and most tables are ASCII

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup, str(decoded.original_encoding).upper()
    if text is None or decoded.contains_replacement_characters:
        raise InputError("the text is not UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")
    return text.encode(), [] if encoding == "UTF-8" else [f"The text is read as {encoding}."]


def _parse(text: bytes, separator: str, width: int) -> pa.Table:
    """Every row as text, empty ones too, with nulls where one is shorter than another.

    Arrow reads rows of one `width` at a time, so it is quickest to start with the commonest.
    """
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: Any) -> str:
        others[row.actual_columns][row.number - 1] = row.text
        return "skip"

    quoted, names = b'"' in text, [str(column) for column in range(width)]
    if quoted and separator != " " and b' "' in text:  # Arrow takes a quote after a space as text
        cell = f'(?<![^{re.escape(separator)}\r\n]) *("(?:[^"]++|"")*+")'
        text = re.sub(cell.encode(), rb"\1", text)
    try:
        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(column_names=names, use_threads=False),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"cannot read this as CSV. Check its line ends. ({error})") from error
    if not others:
        return table
    parts = [_parse("\n".join(it.values()).encode(), separator, n) for n, it in others.items()]
    table = pa.concat_tables([table, *parts], promote_options="default")
    moved = [row for rows in others.values() for row in rows]
    return table.take(np.argsort(np.append(np.delete(np.arange(len(table)), moved), moved)))


def _line(table: pa.Table, row: int) -> int:
    """The line on which a row starts. A quoted cell may span several."""
    breaks = (pc.count_substring_regex(cells[:row], LINE_END) for cells in table.columns)
    return 1 + row + sum(pc.sum(counts).as_py() or 0 for counts in breaks)


def _sample(text: bytes) -> tuple[str, pa.Table, Rows]:
    """The separator that splits the most of the first rows, and those rows as a table and lists."""
    head = next(SAMPLE.finditer(text)).group() + b"\n"
    tables = {it: _parse(head, it, 1) for it in SEPARATORS if it.encode() in head}
    split = {it: len(table["1"].drop_null()) for it, table in tables.items() if table.shape[1] > 1}
    separator = max(split, key=split.__getitem__, default=" ")  # as numpy.savetxt writes
    table = tables[separator] if split else _parse(head, separator, 1)
    rows = zip(*table.to_pydict().values(), strict=True)
    return separator, table, [[it.strip() for it in row if it is not None] for row in rows]


def table_start(sample: Rows, is_name: Callable[[str], bool]) -> int:
    """The position in `sample` of the table's first row."""
    filled = [[cell for cell in cells if cell] for cells in sample]
    for position, cells in enumerate(filled):
        if len(cells) > 1 and any(map(is_name, cells)):
            return position
    for position, cells in enumerate(filled):
        if len(cells) > 1 or (cells and re.match(NUMBER, cells[0])):
            return position
    raise InputError("there is no table here. Separate the columns by commas, tabs or semicolons.")


def _check_quotes(text: bytes, separator: str, title_lines: int) -> None:
    """Arrow reads "a"b as something, and lets an open quote swallow later rows."""
    if b'"' not in text:
        return
    edge = re.escape(separator) + r"\r\n"
    opening = f'(?:(?<![^{edge}])|(?<=[{edge}] ))"'
    cell = f'{opening}(?:[^"]++|"")*+" *(?![^{edge}])'
    title = rf"(?:[^\r\n]*+(?:{LINE_END})){{{title_lines}}}"
    sound = re.match(f'{title}(?:[^"]++|{cell}|(?!{opening})")*+'.encode(), text)
    if sound and sound.end() < len(text):
        raise InputError(
            f"line {len(text[: sound.end() + 1].splitlines())} has a quote that is not closed, or "
            'text after a closing one. Mend it; within a quoted cell, write a quote as "".'
        )


def _rows_with_data(sheet: Sheet) -> Sheet:
    """The rows that are not blank, each of which must have one cell for each name."""

    def filled(column: pa.ChunkedArray) -> np.ndarray:
        return pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False).to_numpy()

    columns, width = sheet.columns, len(sheet.names)
    blank = ~filled(columns[0])
    for column in columns[1:]:
        if blank.any():
            blank &= ~filled(column)
    needed = max((i for i, name in enumerate(sheet.names) if name), default=width - 1)
    short = columns[needed].is_null().to_numpy() & ~blank
    if (uneven := short | np.any([filled(column) for column in columns[width:]], axis=0)).any():
        row = int(uneven.argmax())
        raise InputError(
            f"{sheet.place(row)} has {'fewer' if short[row] else 'more'} cells than the {width} "
            "of the table's first row. Mend or remove it; quote any cell that holds the separator."
        )
    return replace(sheet, columns=columns[:width]).take(np.flatnonzero(~blank))
