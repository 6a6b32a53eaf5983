"""Unused columns that hold episode ids or steps, judged by their cells and not their names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opereg import InputError, Trajectories
from opereg.plugin import Array, take
from opereg_adapters.tables import unused
from opereg_adapters.tables.columns import FLAGS, Columns, how_to_map, plain
from opereg_adapters.tables.dependence import Residual, codes_of, coordinates, matrix, quantile_bins
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.spellings import is_text

FEWEST_STEPS, MOST = 10, 0.8
"""A counter shows in this many steps at least, and is regular in this share of them."""
FOLLOWED_IDS = 1000
TIME_NAME = re.compile(r"(.*_)?(time_?stamp|date_?time|date|ts)|((chart|event|log)_?)?time|.*ed_at")


def check_order(sheet: Sheet, columns: Columns, ends: Array) -> None:
    """With no steps, an episode's rows keep the table's order, unless a column belies it."""
    if "time" in columns.set_aside:
        return
    within = ~ends[:-1]
    head = min(len(sheet), unused.SAMPLE_ROWS)
    episodes = np.append(0, np.cumsum(ends[: head - 1]))
    for column in columns.unexplained(sheet):
        name, cells = sheet.names[column], sheet.only(column)
        if (first := _places(cells.slice(0, head))) is None:
            continue
        moves = np.diff(first)[within[: head - 1]]
        is_time = bool(TIME_NAME.fullmatch(plain(name))) and unused.numbers(cells) is not None
        if "step" in columns.set_aside:
            counts = False
        else:
            counts = _counts(episodes, first) or (_enough(moves) and (moves == 1).mean() >= MOST)
            is_time |= cells.holds_dates(0) and _enough(moves) and (moves != 0).mean() >= MOST
            is_time |= _enough(moves) and bool((moves < 0).all())
        if not (counts or is_time) or (values := _places(cells)) is None:
            continue
        is_step = counts and _is_step(first)
        bad = within & (np.diff(values) != 1 if is_step else np.diff(values) < 0)
        if bad.any():
            row, role = int(bad.argmax()), "step" if is_step else "time"
            raise unused.question(
                f"{sheet.place(row + 1)}, column {name!r}: this seems to order the episode's rows, "
                f"yet {cells.columns[0][row + 1]} follows {cells.columns[0][row]}",
                f"If it does, use {how_to_map(role, name)}",
                name,
            )


def may_hide_episodes(columns: Columns) -> bool:
    return not {"episode", "step"} & columns.positions.keys() and "episode" not in columns.set_aside


def check_ids(
    first: Sheet, columns: Columns, batches: Callable[[list[str]], Iterable[Sheet]]
) -> None:
    """Ask about ids that repeat beside a counter. `batches` gives some columns of every row."""
    head = first.slice(0, unused.SAMPLE_ROWS)
    ids = {head.names[i]: _first_ids(head.only(i)) for i in _id_columns(head, columns)}
    counters = [
        head.names[i] for i in columns.unexplained(head) if ids and _may_count(head.only(i))
    ]
    ids = {name: cells for name, cells in ids.items() if set(counters) - {name}}
    followed: dict[str, list[Sheet]] = {name: [] for name in ids}
    for batch in batches([*dict.fromkeys([*ids, *counters])]) if ids else ():
        for name, parts in followed.items():
            if (room := unused.SAMPLE_ROWS - sum(map(len, parts))) > 0:
                cells = batch.columns[batch.names.index(name)].cast(ids[name].type, safe=False)
                parts.append(batch.take(np.flatnonzero(pc.is_in(cells, ids[name]))[:room]))
    for name, parts in followed.items():
        episodes = unused.codes(_joined(parts, name))
        rows = np.concatenate([part.rows for part in parts])
        for counter in (counter for counter in counters if counter != name):
            values = _places(_joined(parts, counter))
            if values is None or not _counts(episodes, values):
                continue
            is_flagged = any(role in columns for role in ("next_obs", *FLAGS))
            if is_flagged and (_moves(episodes, values, rows) == 1).mean() > 0.99:
                return  # each id's rows are together and in order, so the flags suffice
            role = "step" if _is_step(values) else "time"
            doubt = f"the ids in {name!r} repeat while {counter!r} counts up"
            raise _episode_question(doubt, name, **{role: counter})


def check_bandit(sheet: Sheet, columns: Columns, logs: Trajectories) -> None:
    """Ask about any other sign that the rows are steps of longer episodes."""
    _check_carry_over(sheet, columns, logs)
    for column in columns.unexplained(sheet) if "step" not in columns.set_aside else ():
        name, values = sheet.names[column], _places(sheet.only(column).slice(0, unused.SAMPLE_ROWS))
        if values is not None and (_restarts(values) or _restarts(values[::-1])):
            raise unused.question(
                f"column {name!r} counts up and starts again, as steps do, yet each row would be "
                "read as an episode of its own",
                f"If it counts steps, use {how_to_map('step', name)}",
                name,
            )


def _check_carry_over(sheet: Sheet, columns: Columns, logs: Trajectories) -> None:
    """Ask about ids within which an action shapes the next row."""
    dates = [i for i in columns.unexplained(sheet) if sheet.holds_dates(i)]
    for column in _id_columns(sheet.slice(0, unused.SAMPLE_ROWS), columns):
        cells, name = sheet.only(column), sheet.names[column]
        chosen = pc.is_in(cells.columns[0], _first_ids(cells.slice(0, unused.SAMPLE_ROWS)))
        rows = np.flatnonzero(chosen)[: unused.SAMPLE_ROWS]
        ids = unused.codes(cells.take(rows))
        times = unused.numbers(sheet.only(dates[0]).take(rows)) if dates else None
        order = np.lexsort((rows if times is None else times, ids))
        linked = np.diff(ids[order]) == 0
        now, later = rows[order][:-1][linked], rows[order][1:][linked]
        if len(np.unique(ids := ids[order][1:][linked])) < 3 * FEWEST_STEPS:
            continue
        actions = logs.actions[now]
        taken = codes_of(actions) if logs.discrete else quantile_bins(actions[:, 0])
        seen = coordinates(take(logs.observations, now))
        for target in coordinates(take(logs.observations, later)), [logs.rewards[later]]:
            if Residual(matrix(target), ids, 0 * ids, seen).depends_on(taken):
                doubt = f"among the rows of one {name!r}, an action predicts the next row"
                order_by = {"time": sheet.names[dates[0]]} if dates else {}
                raise _episode_question(doubt, name, **order_by)


def _episode_question(doubt: str, name: str, **order: str) -> InputError:
    return unused.question(
        f"{doubt}, as in episodes, which no column marks",
        f"If they are episodes, use {how_to_map('episode', name, **order)}. If they only group "
        f"separate decisions, use {how_to_map('unit', name, episode='')}",
        name,
    )


def _id_columns(head: Sheet, columns: Columns) -> list[int]:
    """Those with text or whole numbers. Ids are likelier in one called so, or with more values."""
    found = {}
    for column in columns.unexplained(head):
        cells = head.only(column)
        sizes = np.bincount(unused.codes(cells))
        if sizes.max() > len(head) / 4 or cells.holds_dates(0):
            continue
        if (values := unused.numbers(cells)) is None or not (values % 1 > 0).any():
            found[column] = plain(cells.names[0]).endswith("id"), len(sizes)
    return sorted(found, key=found.__getitem__, reverse=True)


def _may_count(cells: Sheet) -> bool:
    """A row number, or a clock for the whole table, would count up within any id."""
    if (values := _places(cells)) is None:
        return False
    moves = np.diff(values)
    return _repeats(values) or (cells.holds_dates(0) and bool(moves.min() < 0 < moves.max()))


def _first_ids(cells: Sheet) -> pa.Array:
    ids = cells.columns[0].unique().drop_null()[:FOLLOWED_IDS]
    return ids.filter(pc.not_equal(ids, "")) if is_text(ids) else ids


def _joined(parts: list[Sheet], name: str) -> Sheet:
    """One column of all the parts."""
    cells = [part.columns[part.names.index(name)] for part in parts]
    chunks = [chunk for it in cells for chunk in it.cast(cells[0].type, safe=False).chunks]
    column = pa.chunked_array(chunks, cells[0].type)
    return Sheet([name], [column], np.arange(len(column)), str, parts[0].decimal_comma)


def _places(cells: Sheet) -> Array | None:
    """(N,) a column's numbers, times or periods, if it has no gaps."""
    values = unused.numbers(cells)
    if values is None:
        return cells.periods(0)
    return None if np.isnan(values).any() else values


def _moves(episodes: Array, order: Array, values: Array) -> Array:
    """How `values` change from row to row of an episode, in this `order`."""
    rows = np.lexsort((order, episodes))
    return np.diff(values[rows])[np.diff(episodes[rows]) == 0]


def _counts(episodes: Array, values: Array) -> bool:
    """Whether the values, once sorted, rise within episodes by one stride or one rank."""
    strides = _moves(episodes, values, values)
    if not _enough(strides) or (strides == 0).mean() > 0.02:
        return False
    if (strides == np.median(strides)).mean() >= MOST:
        return True
    return _repeats(values) and (_moves(episodes, values, codes_of(values)) == 1).mean() >= MOST


def _restarts(values: Array) -> bool:
    """Whether the values count up from 0 or 1 again and again."""
    rises, starts = np.diff(values) == 1, values[1:] == values.min()
    regular = _enough(rises) and (rises | starts).mean() > 0.99 and rises.mean() >= 0.4
    return bool(regular and starts.sum() > 1 and _is_step(values))


def _is_step(values: Array) -> bool:
    """Whether the values are 0, 1, 2 and so on, or from 1, with none left out."""
    levels = np.unique(values)
    return bool(levels[0] in (0, 1) and (np.diff(levels) == 1).all() and _repeats(values))


def _repeats(values: Array) -> bool:
    return len(np.unique(values)) <= len(values) / 2


def _enough(moves: Array) -> bool:
    return len(moves) >= FEWEST_STEPS
