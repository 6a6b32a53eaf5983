"""One table from the tables in many files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from opereg import InputError
from opereg.plugin import Array, File, check_overlaps
from opereg_adapters.tables.columns import FLAGS, Columns, listing, plain
from opereg_adapters.tables.kinds import kind_of
from opereg_adapters.tables.outcomes import flagged
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.sources import NoRows
from opereg_adapters.tables.spellings import as_labels

COMPARED = ("obs", "action", "reward")


def read_files(files: Sequence[File], read: Callable[[Path], Sheet]) -> dict[File, Sheet]:
    """The table in each file that has rows. Writers of many files often leave some with none."""
    for file in files:
        if kind_of(file.path) != kind_of(files[0].path):
            raise InputError(
                f"{files[0].name} and {file.name} are not tables of one kind. Name the logs with "
                "a pattern, such as '*.parquet'."
            )
    sheets = {}
    for file in files:
        try:
            sheets[file] = with_partitions(read(file.path), file)
        except NoRows:
            continue
        except InputError as error:
            raise InputError(f"{file.name}: {error}") from error
    if not sheets:
        raise NoRows
    return sheets


def with_partitions(sheet: Sheet, file: File) -> Sheet:
    """The sheet of one of many files: a folder called `day=3` above it adds the column `day`."""
    names, columns = [*sheet.names], [*sheet.columns]
    for folder in file.name.split("/")[:-1]:
        name, equals, value = map(unquote, folder.partition("="))
        if equals and name not in names:
            cell = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pa.string())
            names.append(name)
            columns.append(pa.chunked_array([pa.repeat(cell, len(sheet))]))
    # A data frame's unnamed index is in some files only, and is no part of the logs.
    kept = [i for i, name in enumerate(names) if name]
    return replace(
        sheet,
        names=[names[i] for i in kept],
        columns=[columns[i] for i in kept],
        locate=lambda row: f"{file.name}, {sheet.locate(row)}",
    )


def stack(sheets: Sequence[Sheet], files: Sequence[File]) -> Sheet:
    """One sheet below another. They must have the same columns, in any order."""
    first, names = sheets[0], list(map(plain, sheets[0].names))
    types, parts = [column.type for column in first.columns], []
    commas, orders = [sheet.decimal_comma for sheet in sheets], list(first.orders)
    for sheet, file in zip(sheets, files, strict=True):
        both, its = f"{files[0].name} and {file.name}", list(map(plain, sheet.names))
        if odd := list((Counter(names) - Counter(its)) + (Counter(its) - Counter(names))):
            raise InputError(
                f"{both} differ in their columns: only one has {listing(odd)}. "
                "Log both alike, or read them apart."
            )
        parts.append(
            sheet.columns if its == names else [sheet.columns[its.index(n)] for n in names]
        )
        if its != names:
            orders.append(tuple(map(names.index, its)))
        for i, column in enumerate(parts[-1]):
            types[i] = _common(types[i], column.type, f"{both} differ in column {names[i]!r}")
    bounds = np.cumsum([0, *map(len, sheets)])

    def locate(row: int) -> str:
        index = int(np.searchsorted(bounds, row, side="right")) - 1
        return sheets[index].place(row - bounds[index])

    columns = [
        pa.chunked_array(
            [it for part in parts for it in part[i].cast(kind, safe=False).chunks], kind
        )
        for i, kind in enumerate(types)
    ]
    notes = tuple(dict.fromkeys(note for sheet in sheets for note in sheet.notes))
    rows, others = np.arange(bounds[-1]), tuple(dict.fromkeys(orders))
    return Sheet(first.names, columns, rows, locate, any(commas), notes, others)


def _common(ours: pa.DataType, theirs: pa.DataType, place: str) -> pa.DataType:
    schemas = [pa.schema([("", kind)]) for kind in (ours, theirs)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        raise InputError(
            f"{place}: one holds {ours}, the other {theirs}. Log both alike."
        ) from None


@dataclass(frozen=True, eq=False)
class Tally:
    """The episode ids in some consecutive rows of a file.

    Attributes:
        ids: (k,) as written, in order of appearance.
        first, last: (k,) the first and last row of each, counted through all the files.
        counts: (k,) their rows.
        steps: (k,) the lowest step of each, if there is a step column.
        ended: (k,) whether any row of each has an end flag; all False if there are steps.
        timed: whether times order the rows.
    """

    ids: Array
    first: Array
    last: Array
    counts: Array
    steps: Array | None
    ended: Array
    timed: bool

    @classmethod
    def of(cls, sheet: Sheet, columns: Columns, before: int) -> Tally:
        ids, codes = sheet.words(columns["episode"])
        starts = np.flatnonzero(np.diff(codes, prepend=-1))

        def lowest(values: Array) -> Array:
            result = np.full(len(ids), np.iinfo(np.int64).max)
            np.minimum.at(result, codes[starts], values)
            return result

        steps, ended = None, np.zeros(len(ids), bool)
        if "step" in columns:
            steps = lowest(np.minimum.reduceat(sheet.steps(columns["step"]), starts))
        else:
            ended[codes[flagged(sheet, columns)]] = True
        first, last = lowest(starts), -lowest(1 - np.append(starts[1:], len(sheet)))
        counts = np.bincount(codes)
        return cls(ids, before + first, before + last, counts, steps, ended, "time" in columns)


def numberings(tallies: dict[File, list[Tally]]) -> dict[File, int]:
    """For each file, how often the numbering of episodes has started again, by its end.

    It does so where the lowest id so far begins a second time.
    """
    found: dict[File, int] = {}
    count, lowest, step, ended, previous = 0, None, None, False, None
    is_text = any(it.ids.dtype.kind == "U" for parts in tallies.values() for it in parts)
    for file, parts in tallies.items():
        ids = np.concatenate([it.ids.astype(str) if is_text else it.ids for it in parts])
        steps = [it.steps for it in parts if it.steps is not None]
        if previous is not None and (same := ids == lowest).any():
            before = tallies[previous][-1]
            adjacent = same[0] and str(before.ids[before.last.argmax()]) == str(lowest)
            if steps:
                again = np.concatenate(steps)[same].min() == step
            elif ended or not (adjacent or before.timed):
                again = True
            elif before.timed and (adjacent or not same[0] or str(lowest) not in ("0", "1")):
                again = False  # times let an episode's rows lie anywhere
            else:
                raise _may_go_on(f"episode {lowest}", previous, file)
            if again:
                count, lowest = count + 1, None
        rivals = ids if lowest is None else np.append(lowest, ids)
        least = rivals[(as_labels(rivals) if is_text else rivals).argmin()]
        if least != lowest:
            step, ended = np.concatenate(steps)[ids == least].min() if steps else None, False
        ended |= bool(np.concatenate([it.ended for it in parts])[ids == least].any())
        found[file], lowest, previous = count, least, file
    return found


def _may_go_on(episode: str, previous: File, file: File) -> InputError:
    return InputError(
        f"nothing shows whether {episode} of {previous.name} goes on in {file.name}. "
        "Add a step column, or flag each episode's last step."
    )


def check_file_ends(sheets: dict[File, Sheet], columns: Columns) -> None:
    """Where only flags mark episodes, a file that ends without one could join two of them."""
    if "step" in columns or "next_obs" in columns or not any(it in columns for it in FLAGS):
        return
    for previous, file in zip(sheets, list(sheets)[1:], strict=False):
        if not flagged(sheets[previous], columns)[-1]:
            raise _may_go_on("the last episode", previous, file)


def compared_cells(sheet: Sheet, columns: Columns) -> list[pa.ChunkedArray]:
    """The few columns by which two files are compared, with each episode's rows together."""
    cells = [sheet.columns[columns[role]] for role in COMPARED if role in columns]
    if "episode" not in columns:
        return cells
    episodes = sheet.words(columns["episode"])[1]
    if (np.diff(episodes) >= 0).all():
        return cells
    order = np.argsort(episodes, kind="stable")
    return [it.take(order) for it in cells]


def with_distinct_ids(sheet: Sheet, sizes: dict[File, int], columns: Columns) -> Sheet:
    """The stacked `sheet` of files with these many rows, in which no two episodes share an id."""
    bounds = np.cumsum([0, *sizes.values()])
    parts = {file: sheet.slice(*bounds[i : i + 2]) for i, file in enumerate(sizes)}
    check_overlaps(list(parts), lambda file: [compared_cells(parts[file], columns)])
    if "episode" not in columns:
        check_file_ends(parts, columns)
        return sheet
    found = numberings({file: [Tally.of(part, columns, 0)] for file, part in parts.items()})
    if not any(found.values()):
        return sheet
    return renumbered(sheet, columns, np.repeat(list(found.values()), np.diff(bounds)), 0)


def renumbered(sheet: Sheet, columns: Columns, numbering: Array, first: int) -> Sheet:
    """Ids from `first` on, one for each pair of an id and the (N,) `numbering` of its row."""
    ids, codes = sheet.words(columns["episode"])
    fresh = pa.array(numbering * len(ids) + codes).dictionary_encode().indices.to_numpy()
    cells = [*sheet.columns]
    cells[columns["episode"]] = pa.chunked_array([first + fresh.astype(np.int64)])
    note = "The files use the same episode ids, so episodes are numbered anew."
    return replace(sheet, columns=cells, notes=(*sheet.notes, note))
