"""From an Excel workbook to a `Sheet` of text, so that the rules of CSV files apply."""

import io
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any

import pyarrow as pa
import python_calamine as calamine

from opereg import InputError
from opereg_adapters.tables.columns import how_to_map, listing, plain
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.text import SAMPLE_ROWS, Rows, below_header, table_start


def read_workbook(
    data: bytes,
    is_name: Callable[[str], bool],
    has_header: Callable[[Rows], bool],
    wanted: str | None,
) -> Sheet:
    """The table on the `wanted` worksheet, or on the only one that has one.

    Formulas give the values that were saved with them.
    """
    try:
        with calamine.load_workbook(io.BytesIO(data)) as book:
            grids: dict[str, list[list[Any]]] = {
                it.name: book.get_sheet_by_name(it.name, load_merged_cells=False).to_python(
                    skip_empty_area=False, preserve_errors=True
                )
                for it in book.sheets_metadata
                if it.typ == calamine.SheetTypeEnum.WorkSheet
            }
    except calamine.CalamineError as error:
        raise InputError(
            f"not a sound Excel workbook. Save it again, without a password. ({error})"
        ) from error
    samples = {
        name: [[_text(cell).strip() for cell in row] for row in islice(grid, SAMPLE_ROWS)]
        for name, grid in grids.items()
        if grid
    }
    name = _chosen(samples, is_name, wanted)
    columns = [pa.chunked_array([list(map(_text, it))]) for it in zip(*grids[name], strict=True)]
    used = [i for i, cells in enumerate(columns) if cells.unique().to_pylist() != [""]]
    sample = [[row[i] for i in used] for row in samples[name]]
    sheet = below_header(
        [columns[i] for i in used],
        sample,
        table_start(sample, is_name),
        has_header,
        lambda row: f"row {row + 1}",
    )
    notes = [f"Of the worksheets {listing(list(samples))}, {name} is read."] * (len(samples) > 1)
    return replace(sheet, notes=(*notes, *sheet.notes))


def _chosen(samples: dict[str, Rows], is_name: Callable[[str], bool], wanted: str | None) -> str:
    if not samples:
        raise InputError("every worksheet is empty. Save the workbook again with its data.")
    if wanted is not None:
        if not (named := [name for name in samples if plain(name) == plain(wanted)]):
            raise InputError(
                f"no worksheet {wanted!r} holds anything. Name one of {listing(list(samples))}."
            )
        return named[0]
    headed = [name for name, rows in samples.items() if any(any(map(is_name, it)) for it in rows)]
    names = headed or list(samples)
    if len(names) > 1:
        raise InputError(
            f"the table could be on any of the worksheets {listing(names)}. Save it in a workbook "
            f"of its own, or for logs, choose with {how_to_map('sheet', names[0])}."
        )
    return names[0]


def _text(cell: Any) -> str:
    """Excel has no integers, and shows a whole number without a point."""
    if isinstance(cell, calamine.CellError):
        return cell.value
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
