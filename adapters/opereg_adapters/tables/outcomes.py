"""A table's rewards and end flags, which are blank where an episode's last outcome is missing."""

from __future__ import annotations

import numpy as np

from opereg import InputError
from opereg.plugin import Array
from opereg_adapters.tables.columns import FLAGS, Columns
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.spellings import is_text, matches


def missing_outcomes(sheet: Sheet, columns: Columns) -> Array:
    """(N,) the rows with no reward."""
    column, cells = columns["reward"], sheet.columns[columns["reward"]]
    if not is_text(cells):
        return sheet.blank(column)
    suspects = np.flatnonzero(~sheet.ends_in_digit(column))  # far quicker than the patterns
    missing = np.zeros(len(sheet), bool)
    if len(suspects):
        some = sheet.only(column).take(suspects)
        dashes = matches(some.columns[0], r"^\s*-\s*$")  # which is how accounts write 0
        missing[suspects] = (some.blank(0) | some.spelt_missing(0)) & ~dashes
    return missing


def read_rewards(sheet: Sheet, columns: Columns, missing: Array) -> Array:
    """(N,) floats, with NaN where they are `missing`."""
    try:
        if not missing.any():
            return sheet.numbers(columns["reward"])
        rewards = np.full(len(sheet), np.nan)
        rewards[~missing] = sheet.only(columns["reward"]).take(np.flatnonzero(~missing)).numbers(0)
        return rewards
    except InputError as error:
        raise InputError(f"{error} Leave a missing outcome blank.") from error


def end_flags(sheet: Sheet, columns: Columns, missing: Array) -> dict[str, Array]:
    """(N,) for each flag that the table has. An event's flag is blank where it is `missing`."""
    flags = {}
    for role in (role for role in (*FLAGS, "censored") if role in columns):
        cells = sheet.only(columns[role])
        if not missing.any():
            flags[role] = cells.flags(0)
            continue
        known = ~(missing & (cells.blank(0) | cells.spelt_missing(0)))
        flags[role] = np.zeros(len(sheet), bool)
        if known.any():
            flags[role][known] = cells.take(np.flatnonzero(known)).flags(0)
    return flags


def flagged(sheet: Sheet, columns: Columns) -> Array:
    """(N,) the rows that a flag shows to be their episode's last."""
    flags = end_flags(sheet, columns, missing_outcomes(sheet, columns))
    return np.any([np.zeros(len(sheet), bool), *flags.values()], axis=0)
