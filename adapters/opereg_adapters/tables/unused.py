"""The columns that play no role, whose cells may hold anything. Questions about them say why."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from opereg import InputError
from opereg.plugin import Array
from opereg_adapters.tables.columns import how_to_map
from opereg_adapters.tables.sheet import Sheet

SAMPLE_ROWS = 20_000
"""About the most rows by which a column is judged."""


def numbers(cells: Sheet) -> Array | None:
    """(N,) floats from one column of numbers or times, with NaN for gaps; else None."""
    if (bare := cells.bare(0, pa.float64())) is not None:
        return np.where(np.isinf(bare), np.nan, bare)
    present = np.flatnonzero(~(cells.blank(0) | cells.spelt_missing(0)))
    values = np.full(len(cells), np.nan)
    try:
        for rows in (present[:1], present) if len(present) else ():  # Arrow is slow to fail
            some = cells.take(rows)
            values[rows] = some.times(0) if some.holds_dates(0) else some.numbers(0)
    except (InputError, pa.ArrowException):
        return None
    return np.where(np.isinf(values), np.nan, values) if len(present) else None


def codes(cells: Sheet) -> Array:
    """(N,) a number for each distinct cell of one column, in order of appearance."""
    encoded = cells.columns[0].combine_chunks().dictionary_encode("encode")
    return encoded.indices.to_numpy().astype(np.int64)


def question(doubt: str, advice: str, *names: str) -> InputError:
    """Says what a column seems to be, how to use it, and how to dismiss the doubt."""
    dismissal = how_to_map("ignore", ",".join(names))
    return InputError(f"{doubt}. {advice}. To leave it out, use {dismissal}.")
