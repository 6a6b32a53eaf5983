"""From a table with one row for each state to a `Policy`."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from opereg import InputError, Policy, as_policy
from opereg.plugin import Array, Observations, table_policy
from opereg_adapters.tables.columns import listing, plain
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.sources import read_sheet
from opereg_adapters.tables.spellings import INTEGER, NUMBER, as_labels, is_text, matches
from opereg_adapters.tables.unused import numbers

STATE_NAMES = ("obs", "observation", "state", "s")
INDEX_NAME = re.compile(r"|#|index|level_0|unnamed:_\d+|\.\.\.1")
"""What pandas, R and people put above the numbers of rows."""
REMARK_NAME = re.compile(r"(remark|comment|note|description)s?")
ACTION_PREFIX = re.compile(r"(?i)(target[_ ])?((probability|prob|p|pi|action|a)[_ ])+|a(?=\d+$)")


def read_policy(source: Any) -> Policy:
    name = source.name if isinstance(source, Path) else "table"
    if isinstance(source, Path) and source.suffix.lower() == ".npy":
        return _array_policy(_array(source), name)
    sheet = read_sheet(source, lambda cell: plain(cell) in STATE_NAMES, _has_header)
    columns = [i for i, header in enumerate(sheet.names) if header or not sheet.blank(i).all()]
    state = next((i for i in columns if plain(sheet.names[i]) in STATE_NAMES), None)
    headed = any(sheet.names)
    if headed:
        indices = [i for i in columns if _is_index(sheet, i)]
        state = indices[0] if state is None and indices else state
        columns = [i for i in columns if i not in (state, *indices) and not _is_remark(sheet, i)]
    if len(columns) < 2:
        raise InputError(
            f"a policy table needs one column of probabilities for each action, but its columns "
            f"are: {listing(sheet.names)}. For a chosen action, put 1 under it and 0 elsewhere."
        )
    labels = _action_labels([sheet.names[i] for i in columns]) if headed else None
    table = sheet.probabilities(columns)
    if state is not None:
        return Policy(partial(_look_up, _states(sheet, state), table, name), name, labels)
    return _array_policy(table[0] if len(table) == 1 else table, name, labels)


def series_policy(series: Any) -> Policy:
    """One distribution for every observation. An index other than 0, 1, ... names the actions."""
    names = [str(name) for name in series.index]
    numbered = names == [str(column) for column in range(len(names))]
    return _array_policy(series.to_numpy(), "table", None if numbered else _action_labels(names))


def _is_index(sheet: Sheet, column: int) -> bool:
    """Whether it is named as an index is, or counts the rows to beyond any probability."""
    if INDEX_NAME.fullmatch(plain(sheet.names[column])):
        return True
    counts = numbers(sheet.only(column))
    return (
        counts is not None
        and counts[0] in (0, 1)
        and counts[-1] > 1
        and (np.diff(counts) == 1).all()
    )


def _is_remark(sheet: Sheet, column: int) -> bool:
    """Whether it holds no probabilities. One stray word among them is a bad cell instead."""
    cells = sheet.columns[column]
    if sheet.blank(column).all() or sheet.holds_dates(column):
        return True
    if not is_text(cells) or numbers(sheet.only(column)) is not None:
        return False
    named = REMARK_NAME.fullmatch(plain(sheet.names[column]))
    return bool(named) or not matches(cells, r"^\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*%?\s*$").any()


def _array_policy(table: Array, name: str, labels: Array | None = None) -> Policy:
    is_table = table.ndim > 1 and table.dtype.kind in "biuf"
    policy = table_policy(table, name) if is_table else as_policy(table)
    return Policy(policy.function, name, labels)


def _array(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"not a plain array. Save numbers with numpy.save. ({error})") from error


def _has_header(rows: list[list[str]]) -> bool:
    """Whether the first row names the actions, which it may do by number."""
    first = rows[0][:-1] if not rows[0][-1] else rows[0]
    if first == ["0", "1"]:
        # A writer that spells its probabilities 0.0 and 1.0 did not mean these as probabilities.
        if any(cell in ("0.0", "1.0") for row in rows for cell in row):
            return True
        raise InputError(
            "the first row, 0 and 1, may name the actions or be state 0's probabilities. Write "
            "action_0 and action_1 if it is a header, or 0.0 and 1.0 if it is not."
        )
    if all(re.match(INTEGER, cell) for cell in first):
        return len(set(first)) == len(first) and first != ["1", "0"]
    # One stray word among fractions is a bad cell, to be reported as such.
    numeric = [cell for cell in first if re.match(NUMBER, cell.replace(",", "."))]
    return len(numeric) < len(first) and all(re.match(INTEGER, cell) for cell in numeric)


def _action_labels(headers: list[str]) -> Array:
    """The headers, less any prefix such as `prob_` that all of them share."""
    words = [header.strip() for header in headers]
    prefixes = {it.group().lower() if (it := ACTION_PREFIX.match(word)) else "" for word in words}
    if len(prefixes) == 1:
        words = [word[len(next(iter(prefixes))) :] for word in words]
    if len(set(words)) < len(words):
        raise InputError(f"the header names an action twice: {listing(headers)}. Keep one column.")
    return as_labels(np.array(words))


def _states(sheet: Sheet, column: int) -> Array:
    states = sheet.values(column)
    if states.ndim > 1:
        raise sheet.fault(0, column, "a state must be one number or label. Give a function.")
    repeated = np.ones(len(states), bool)
    repeated[np.unique(states, return_index=True)[1]] = False
    sheet.refuse(repeated, column, "has a row already. Give each state one row.")
    return states


def _look_up(states: Array, table: Array, name: str, observations: Observations) -> Array:
    """The rows of a table, by the states that they are for."""
    if not isinstance(observations, np.ndarray) or observations.shape[1:] not in ((), (1,)):
        raise InputError(
            f"policy {name} is a table, which needs each observation to be one number or label. "
            "Give a function."
        )
    wanted = observations.reshape(-1)
    if wanted.dtype.kind in "UO" or states.dtype.kind == "U":
        wanted, states = wanted.astype(str), states.astype(str)
    order = np.argsort(states)
    rows = order[np.searchsorted(states, wanted, sorter=order).clip(max=len(states) - 1)]
    if (unknown := states[rows] != wanted).any():
        raise InputError(
            f"policy {name} has no row for state {wanted[unknown.argmax()].item()!r}, "
            "which the logs hold. Give it one row for each state."
        )
    return table[rows]
