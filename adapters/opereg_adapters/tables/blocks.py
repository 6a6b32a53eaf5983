"""Reading tables in Parquet files a block at a time, with the result of reading them whole."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from opereg import Trajectories
from opereg.plugin import (
    Array,
    File,
    NotInBlocks,
    Spans,
    Split,
    check_overlaps,
    known_actions,
    map_leaves,
)
from opereg_adapters.tables import counters
from opereg_adapters.tables.columns import FLAGS, Columns, find_columns, plain
from opereg_adapters.tables.episodes import Whole, likely_time_limit
from opereg_adapters.tables.files import (
    COMPARED,
    Tally,
    check_file_ends,
    compared_cells,
    numberings,
    renumbered,
    stack,
    with_partitions,
)
from opereg_adapters.tables.logs import logs_of
from opereg_adapters.tables.outcomes import flagged, missing_outcomes
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.sources import typed_sheet
from opereg_adapters.tables.spellings import as_labels
from opereg_adapters.tables.stages import is_wide
from opereg_adapters.tables.unused import SAMPLE_ROWS

SAMPLE_PLACES = 4
TYPED = ("observations", "final_observations", "actions", "units")
"""The fields whose types follow from the cells, and not from the columns' types alone."""


def split(spans: Spans, mapping: Mapping[str, str], size: int) -> Split:
    """Read the first rows, and of the rest only the columns that mark episodes."""
    head, table = next(spans[0].batches())
    first = _sheet(head.file, 0, table)
    if is_wide(first.names, mapping):
        raise NotInBlocks.because("the table is wide")
    columns = find_columns(first, mapping)
    empty = [_sheet(it.file, 0, _empty(pq.read_schema(it.file.path))) for it in spans]
    blank = stack(empty, [span.file for span in spans])
    gaps = _with_gaps(spans, first, columns)
    types = {
        name: pa.float64() if pa.types.is_integer(cells.type) and name in gaps else cells.type
        for name, cells in zip(blank.names, blank.columns, strict=True)
    }
    bounds, numbering, text_ids = spans.bounds, None, None
    if "episode" in columns:
        tallies: dict[File, list[Tally]] = {span.file: [] for span in spans}
        for file, before, sheet, marks in _marks(spans, first, columns):
            tallies[file].append(Tally.of(sheet, marks, before))
        found = numberings(tallies)
        rows, episodes, lengths, ids = _cuts(tallies, found)
        _refuse_scattered(spans, rows, episodes, size)
        if any(found.values()):
            numbering = {name.name: count for name, count in found.items()}
        elif ids.dtype.kind == "U":
            text_ids = ids.dtype
    elif not any(role in columns for role in ("step", "next_obs", *FLAGS)):  # a bandit
        rows = np.append(np.arange(0, bounds[-1], min(size, head.batch_rows)), bounds[-1])
        episodes, lengths = rows, np.ones(1, np.int64)
    else:
        rows = np.append(_starts(spans, first, columns), bounds[-1])
        episodes, lengths = np.arange(len(rows)), np.diff(rows)
    _check_overlaps(spans, first, columns, 2 * size if len(rows) <= len(lengths) else 0)
    rewards = _marks(spans, first, columns, ("reward",))
    missing = sum(int(missing_outcomes(sheet, marks).sum()) for *_, sheet, marks in rewards)
    whole = Whole(likely_time_limit(lengths), text_ids, missing)
    reader = _Reader(dict(mapping), types, blank.orders, whole, numbering)
    stop = rows[max(1, int(np.searchsorted(rows, head.batch_rows, side="right")) - 1)]
    reader = reader.like(reader(spans.between(0, stop), 0))
    if columns.unexplained(first):
        if counters.may_hide_episodes(columns):
            counters.check_ids(first, columns, partial(_batches, spans))
        reader(_sample(spans, rows, "episode" in columns or len(lengths) > 1), 0, ask=True)
    return Split(rows, episodes, reader)


def _check_overlaps(spans: Spans, first: Sheet, columns: Columns, regrouped: int) -> None:
    """Where episodes are interleaved, files of up to `regrouped` rows are sorted by episode."""
    by_file = {span.file: Spans([span]) for span in spans}

    def cells(file: File) -> Iterator[list[pa.ChunkedArray]]:
        if by_file[file].bounds[-1] > regrouped:
            return (it.columns for *_, it, _ in _marks(by_file[file], first, columns, COMPARED))
        batches = _marks(by_file[file], first, columns, ("episode", *COMPARED))
        *_, sheets, marks = zip(*batches, strict=True)
        return iter([compared_cells(stack(sheets, [file] * len(sheets)), marks[0])])

    check_overlaps(list(by_file), cells)


def _sample(spans: Spans, cuts: Array, has_episodes: bool) -> Spans:
    """Whole episodes from the start, the end and between. No episode crosses the `cuts`."""
    total, size = int(cuts[-1]), SAMPLE_ROWS // SAMPLE_PLACES
    if total <= SAMPLE_ROWS:
        return spans
    windows = np.linspace(0, total - size, SAMPLE_PLACES).astype(int)[:, None] + [0, size]
    if has_episodes:
        windows = cuts[np.searchsorted(cuts, windows)]
    return Spans(it for start, stop in windows if start < stop for it in spans.between(start, stop))


def _batches(spans: Spans, names: list[str]) -> Iterator[Sheet]:
    """Some columns of every row, under the first file's `names` for them."""
    for span in spans:
        own = {plain(name): name for name in pq.read_schema(span.file.path).names}
        spelt = [own.get(plain(name), name) for name in names]
        for part, table in span.batches(list(dict.fromkeys(spelt))):
            sheet = _sheet(span.file, part.start, table)
            cells = dict(zip(map(plain, sheet.names), sheet.columns, strict=True))
            if absent := [name for name in names if plain(name) not in cells]:
                raise NotInBlocks.because(f"{span.file.name} lacks some of {absent[0]!r}")
            yield replace(sheet, names=names, columns=[cells[plain(name)] for name in names])


def _refuse_scattered(spans: Spans, rows: Array, episodes: Array, size: int) -> None:
    counts = np.diff(episodes)
    if (bad := (counts > 1) & (np.diff(rows) > 2 * size)).any():
        block = int(bad.argmax())
        parts = spans.between(rows[block], rows[block + 1])
        raise NotInBlocks.because(
            f"the rows of {counts[block]:,} episodes are scattered among each other, from row "
            f"{parts[0].start:,} of {parts[0].file.name} to row {parts[-1].stop - 1:,} "
            f"of {parts[-1].file.name}"
        )


@dataclass(frozen=True, eq=False)
class _Reader:
    """How to read any block. `model` holds the first rows' types, which all must share."""

    mapping: dict[str, str]
    types: dict[str, pa.DataType]
    orders: tuple[tuple[int, ...], ...]
    whole: Whole
    numbering: dict[str, int] | None
    model: dict[str, Any] | None = None
    labels: Array | None = None

    def like(self, logs: Trajectories) -> _Reader:
        whole = replace(self.whole, continuous=not logs.discrete)
        return replace(self, whole=whole, model=_kinds(logs), labels=logs.action_labels)

    def __call__(self, spans: Spans, first_episode: int, ask: bool = False) -> Trajectories:
        blank = pa.schema(self.types).empty_table()
        sheets = [Sheet(blank.column_names, blank.columns, np.arange(0), str, orders=self.orders)]
        sheets += [_sheet(span.file, span.start, span.read()) for span in spans]
        sheet = stack(sheets, [span.file for span in (spans[0], *spans)])
        columns = find_columns(sheet, self.mapping)
        if self.numbering is not None:
            counts = [self.numbering[span.file.name] for span in spans]
            numbering = np.repeat(counts, np.diff(spans.bounds))
            sheet = renumbered(sheet, columns, numbering, first_episode)
        logs = logs_of(sheet, columns, replace(self.whole, first_episode=first_episode), ask)
        if self.model is None:
            return logs
        place = f"from row {spans[0].start:,} of {spans[0].file.name} on"
        for name, kinds in _kinds(logs).items():
            if kinds != self.model.get(name, kinds):
                raise NotInBlocks.because(f"{place}, the {name} do not read like those before")
        if self.labels is None and logs.action_labels is None:
            return logs
        if self.labels is None or not np.isin(logs.actions, self.labels).all():
            raise NotInBlocks.because(f"{place}, there are actions that the first rows lack")
        if logs.available is not None and not np.array_equal(known_actions(logs), self.labels):
            raise NotInBlocks.because(
                f"{place}, other actions are available than in the first rows"
            )
        return replace(logs, action_labels=self.labels)


def _kinds(logs: Trajectories) -> dict[str, Any]:
    return {"time limits": logs.time_limit, "masks": logs.available is None} | {
        name: map_leaves(lambda leaf: (leaf.dtype.kind, leaf.shape[1:]), getattr(logs, name))
        for name in TYPED
        if getattr(logs, name) is not None
    }


def _empty(schema: pa.Schema) -> pa.Table:
    """`schema.empty_table` fails on tensors."""
    return pa.table([pa.nulls(0, kind) for kind in schema.types], schema=schema)


def _sheet(file: File, start: int, table: pa.Table) -> Sheet:
    return with_partitions(typed_sheet(table, start), file)


def _with_gaps(spans: Spans, first: Sheet, columns: Columns) -> set[str]:
    """The observation columns with a null somewhere, whose integers must be floats everywhere."""
    names, gaps = {first.names[i] for i in columns.positions.get("obs", ())}, set()
    for span in spans:
        footer = pq.read_metadata(span.file.path)
        for group in map(footer.row_group, range(footer.num_row_groups)):
            for column in map(group.column, range(group.num_columns)):
                if column.is_stats_set and column.statistics.null_count:
                    gaps.add(column.path_in_schema)
    return names & gaps


def _marks(
    spans: Spans, first: Sheet, columns: Columns, roles: tuple[str, ...] = ()
) -> Iterator[tuple[File, int, Sheet, Columns]]:
    """Batches of some `roles`, or else of those that mark episodes, with file and first row."""
    ends = ("step",) if "step" in columns else ("time", *FLAGS, "censored", "reward")
    roles = roles or ("episode", *ends)
    names = {role: first.names[columns[role]] for role in roles if role in columns}
    marks = Columns({role: [position] for position, role in enumerate(names)}, {})
    for span, before in zip(spans, spans.bounds, strict=False):
        for sheet in _batches(Spans([span]), list(names.values())):
            yield span.file, before, sheet, marks
            before += len(sheet)


def _cuts(
    tallies: dict[File, list[Tally]], numbering: dict[File, int]
) -> tuple[Array, Array, Array, Array]:
    """The rows that no episode crosses, the episodes before each, their lengths, and the ids."""
    parts = [(numbering[file], it) for file, some in tallies.items() for it in some]
    is_text = any(it.ids.dtype.kind == "U" for _, it in parts)
    ids = np.concatenate([it.ids.astype(str) if is_text else it.ids for _, it in parts])
    keys = pa.array(ids).dictionary_encode().indices.to_numpy().astype(np.int64)
    keys += len(ids) * np.concatenate([np.full(len(it.ids), count) for count, it in parts])
    episode = pa.array(keys).dictionary_encode().indices.to_numpy()
    first, last, counts = (
        np.concatenate([getattr(it, name) for _, it in parts])
        for name in ("first", "last", "counts")
    )
    lengths = np.bincount(episode, counts).astype(np.int64)
    begins = first[np.diff(np.maximum.accumulate(episode), prepend=-1) > 0]
    ends = np.zeros(len(lengths), np.int64)
    np.maximum.at(ends, episode, last + 1)
    reached = np.append(0, np.maximum.accumulate(ends))
    free = np.flatnonzero(reached == np.append(begins, reached[-1]))
    return reached[free], free, lengths, as_labels(ids) if is_text else ids


def _starts(spans: Spans, first: Sheet, columns: Columns) -> Array:
    """The first row of each episode, in a table with no ids."""
    total, starts = spans.bounds[-1], [np.zeros(1, np.int64)]
    if "step" in columns:
        lowest = first.steps(columns["step"])[0]
        for _, before, sheet, marks in _marks(spans, first, columns):
            starts.append(before + np.flatnonzero(sheet.steps(marks["step"]) == lowest))
    elif "next_obs" in columns:
        raise NotInBlocks.because("neither an episode column nor a step column marks episodes")
    else:
        ends = {}
        for file, before, sheet, marks in _marks(spans, first, columns):
            starts.append(before + 1 + np.flatnonzero(flagged(sheet, marks)))
            ends[file] = sheet.take(np.array([len(sheet) - 1]))
        check_file_ends(ends, marks)
    rows = np.unique(np.concatenate(starts))
    return rows[rows < total]
