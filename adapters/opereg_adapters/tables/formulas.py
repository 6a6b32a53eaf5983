"""Text that a spreadsheet would run as a formula, which a CSV file holds behind an apostrophe.

Text that already has apostrophes before such a sign gets one more, so that reading undoes writing.
"""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.spellings import is_text

# The last four are the same signs at full width, which some spreadsheets accept.
FORMULA = r"('*\s*[-=+@\x{FF0D}\x{FF1D}\x{FF0B}\x{FF20}])"
NOTE = "An apostrophe before =, +, - or @ marks text for a spreadsheet, and is left out."


def marked(table: pa.Table) -> pa.Table:
    """The table with an apostrophe before any text that starts as a formula does."""
    columns = [
        pc.replace_substring_regex(cells, f"^{FORMULA}", r"'\1") if is_text(cells) else cells
        for cells in table.columns
    ]
    return pa.table(columns, table.column_names)


def unmarked(sheet: Sheet) -> Sheet:
    """A sheet of text, without the apostrophes that `marked` adds."""
    columns = [_unmarked(cells) for cells in sheet.columns]
    if columns == sheet.columns:
        return sheet
    return replace(sheet, columns=columns, notes=(*sheet.notes, NOTE))


def _unmarked(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.starts_with(cells, "'")).as_py():  # far quicker than the pattern
        return cells
    return pc.replace_substring_regex(cells, f"^'{FORMULA}", r"\1")
