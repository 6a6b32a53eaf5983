"""A column of observations, whose cells may be missing, or be records with named fields."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from opereg.plugin import Array, Observations
from opereg_adapters import steps
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.sources import simple_cells

MISSING = "(missing)"
"""The label that stands in for missing text."""


def fields(sheet: Sheet, column: int) -> dict[str, Sheet]:
    """Each field of a column of structs, as a sheet of one column. Other columns have none."""
    cells = sheet.columns[column]
    if not pa.types.is_struct(cells.type):
        return {}
    return {
        it.name: replace(
            sheet, names=[f"{sheet.names[column]}.{it.name}"], columns=[simple_cells(part)]
        )
        for it, part in zip(cells.type, cells.flatten(), strict=True)
    }


def features(sheet: Sheet, column: int) -> Observations:
    """(N, ...) numbers with NaN, or labels with `MISSING`, for gaps. Structs give a dict."""
    if parts := fields(sheet, column):
        return {key: features(part, 0) for key, part in parts.items()}
    if (values := sheet.bare_values(column)) is not None:
        return values
    gaps = sheet.blank(column) | sheet.spelt_missing(column)
    if not gaps.any():
        return sheet.values(column, gaps=True)
    if gaps.all():
        return np.full(len(sheet), np.nan)
    values = sheet.take(np.flatnonzero(~gaps)).values(column, gaps=True)
    if values.dtype.kind == "U":  # among words, NA may be one
        return _labels(sheet, column)
    kind = values.dtype if values.dtype.kind == "f" else np.float64
    filled = np.full((len(sheet), *values.shape[1:]), np.nan, kind)
    filled[~gaps] = values
    return filled


def next_features(logged: Sheet, column: int, like: Observations, rows: Array) -> Observations:
    """A next-observation column, typed `like` the observation's, which fills in beyond `rows`."""
    if len(rows) == 0:
        return like
    parts = fields(logged, column)
    unlike = "this is not shaped like the observation. Log both alike."
    if parts.keys() != (like.keys() if isinstance(like, Mapping) else set()):
        raise logged.fault(0, column, unlike)
    if parts:
        return {key: next_features(parts[key], 0, part, rows) for key, part in like.items()}
    values = _labels(logged, column) if like.dtype.kind == "U" else features(logged, column)
    if values.dtype.kind == "U" and like.dtype.kind != "U":
        values = logged.numbers(column)
    if values.shape[1:] != like.shape[1:]:
        raise logged.fault(0, column, unlike)
    if like.dtype.kind in "iu" and values.dtype.kind == "f" and steps.is_whole(values).all():
        values = values.astype(np.int64)  # pandas turns integers with gaps into floats
        if (values.astype(like.dtype) == values).all():
            values = values.astype(like.dtype)
    filled = like.astype(np.result_type(like, values))
    filled[rows] = values
    return filled


def has_gaps(values: Array) -> bool:
    return bool((values == MISSING if values.dtype.kind == "U" else values != values).any())


def _labels(sheet: Sheet, column: int) -> Array:
    gaps = sheet.blank(column)
    if not gaps.any():
        return sheet.labels(column)
    words = np.empty(0, str) if gaps.all() else sheet.take(np.flatnonzero(~gaps)).labels(column)
    return np.append(MISSING, words)[np.where(gaps, 0, np.cumsum(~gaps))]
