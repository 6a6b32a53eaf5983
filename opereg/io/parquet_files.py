"""Logs that lie in many files: which files they are, and any stretch of their rows."""

from __future__ import annotations

import glob
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.base.files import is_pattern
from opereg.data.trajectories import Trajectories
from opereg.io.storage import open_parquet

BATCH_ROWS, BATCH_BYTES = 2**18, 2**24
"""The most that is decoded at once."""
NO_LOGS = re.compile(r"(?i)(^|/)([._][^=/]*(/|$)|(readme|licen[cs]e)(\.\w+)?$)|\.(md|crc|ya?ml)$")
RENUMBERED = (
    "The files use the same episode ids for different episodes, so the episodes are numbered "
    "from 0 in the order of the files. Check that no file is a copy of another."
)


class NotInBlocks(InputError):
    """Logs that `load` may read whole, but that cannot be read a piece at a time."""

    @classmethod
    def because(cls, reason: str) -> NotInBlocks:
        return cls(
            f"{reason}, so these logs cannot be read piece by piece. Store them first with "
            "opereg convert, in parts of whole episodes if they do not fit in memory."
        )


@dataclass(frozen=True)
class File:
    """A file's absolute `path`, and its `name` below the folder or pattern that gave it."""

    path: Path
    name: str


@dataclass(frozen=True)
class Span:
    """Consecutive rows of a Parquet file."""

    file: File
    start: int
    stop: int

    def read(self) -> pa.Table:
        return pa.concat_tables(table for _, table in self.batches())

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[tuple[Span, pa.Table]]:
        """The rows in short stretches, so that a huge row group is never held whole."""
        try:
            with open_parquet(self.file.path) as parquet:
                footer = parquet.metadata
                sizes = [footer.row_group(i).num_rows for i in range(footer.num_row_groups)]
                bounds = np.cumsum([0, *sizes])
                if bounds[-1] < self.stop:
                    raise ValueError("it lost rows while it was being read")
                groups = np.flatnonzero((bounds[1:] > self.start) & (bounds[:-1] < self.stop))
                size = batch_rows(row_bytes(footer)) if columns is None else BATCH_ROWS
                row = int(bounds[groups[0]])
                for batch in parquet.iter_batches(size, groups.tolist(), columns):
                    start, stop = max(row, self.start), min(row + len(batch), self.stop)
                    if start < stop:
                        table = pa.table(batch.slice(start - row, stop - start))
                        yield Span(self.file, start, stop), table
                    row += len(batch)
                    if row >= self.stop:
                        return
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(
                f"{self.file.name} cannot be read. Copy it again. ({error})"
            ) from error


@dataclass(frozen=True, eq=False)
class Split:
    """Where the rows of some files, laid end to end, may be cut, and how to read a part.

    Attributes:
        rows: (k + 1,) the positions that no episode crosses, from 0 to the number of rows.
        episodes: (k + 1,) how many episodes lie before each.
        read: from the spans between two such positions, and the number of episodes before
            them, to the logs. It is sent to workers, so it must be small and picklable.
    """

    rows: Array
    episodes: Array
    read: Callable[[Sequence[Span], int], Trajectories]


def files_of(source: Path) -> list[File]:
    """The files that a path, folder or pattern stands for, with part-2 before part-10.

    Names that start with a dot or an underscore, as `_SUCCESS` does, hold no logs. A folder
    with a `metadata.json` is some library's own dataset, and gives none.
    """
    if source.is_file():
        return [File(source.absolute(), source.name)]
    if (source / "metadata.json").exists() or (source / "data" / "metadata.json").exists():
        return []
    root, found = source, [source]
    if is_pattern(source):
        root = Path(*takewhile(lambda part: not glob.has_magic(part), source.parts))
        found = [Path(match) for match in glob.glob(str(source), recursive=True)]
    paths = {path for it in found for path in (it, *it.rglob("*")) if path.is_file()}
    named = [File(path.absolute(), path.relative_to(root).as_posix()) for path in paths]
    files = [file for file in named if not NO_LOGS.search(file.name)]
    return sorted(files, key=lambda file: (natural(file.name), file.name))


def natural(name: str) -> list[str | int]:
    """A sort key under which 2 comes before 10."""
    return [int(it) if i % 2 else it for i, it in enumerate(re.split(r"(\d+)", name))]


def survey(files: Sequence[File]) -> tuple[list[Span], float]:
    """All the rows of each Parquet file that has any, and the most memory that a row takes."""
    spans, widest = [], 1.0
    for file in files:
        with open_parquet(file.path) as parquet:
            if parquet.metadata.num_rows:
                spans.append(Span(file, 0, parquet.metadata.num_rows))
                widest = max(widest, row_bytes(parquet.metadata))
    if not spans:
        raise InputError("the table has no rows. Export it again with its data.")
    return spans, widest


def row_bytes(footer: pq.FileMetaData) -> float:
    """About how much memory a row takes once decoded, judging by the first row group."""
    group = footer.row_group(0)
    widths = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 64}
    size = sum(
        max(column.total_uncompressed_size, column.num_values * widths.get(column.physical_type, 8))
        for column in map(group.column, range(group.num_columns))
    )
    return max(1.0, size / max(1, group.num_rows))


def batch_rows(size: float) -> int:
    """How many rows of `size` bytes are decoded at once."""
    return max(1, min(BATCH_ROWS, int(BATCH_BYTES / size)))


def between(spans: Sequence[Span], bounds: Array, start: int, stop: int) -> tuple[Span, ...]:
    """Rows start:stop of whole files laid end to end, which begin at the rows in `bounds`."""
    first, last = np.searchsorted(bounds, [start, stop - 1], side="right") - 1
    parts = []
    for span, before in zip(spans[first : last + 1], bounds[first:], strict=False):
        low, high = max(start - before, 0), min(stop - before, span.stop)
        parts.append(Span(span.file, int(low), int(high)))
    return tuple(parts)


def bounds_of(spans: Sequence[Span]) -> Array:
    """(spans + 1,) where each begins when they are laid end to end."""
    return np.cumsum([0, *(span.stop - span.start for span in spans)])
