"""Ranges of rows in Parquet files, of which the blocks of a long log are made."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.data.trajectories import Trajectories
from opereg.io.files import File
from opereg.io.storage import open_parquet, sound

BATCH_ROWS, BATCH_BYTES = 2**18, 2**24
"""The most that is decoded at once."""


@dataclass(frozen=True)
class Span:
    """Consecutive rows of a Parquet file, each of which takes about `row_bytes` of memory."""

    file: File
    start: int
    stop: int
    row_bytes: float = 1.0

    @property
    def batch_rows(self) -> int:
        """How many whole rows are decoded at once."""
        return max(1, min(BATCH_ROWS, int(BATCH_BYTES / self.row_bytes)))

    def read(self) -> pa.Table:
        return pa.concat_tables(table for _, table in self.batches())

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[tuple[Span, pa.Table]]:
        """The rows in batches, so that a huge row group is never held whole."""
        with sound(self.file.name), open_parquet(self.file.path) as parquet:
            footer = parquet.metadata
            sizes = [footer.row_group(i).num_rows for i in range(footer.num_row_groups)]
            bounds = np.cumsum([0, *sizes])
            if bounds[-1] < self.stop:
                raise ValueError("it lost rows while it was being read")
            groups = np.flatnonzero((bounds[1:] > self.start) & (bounds[:-1] < self.stop))
            row, size = int(bounds[groups[0]]), self.batch_rows if columns is None else BATCH_ROWS
            for batch in parquet.iter_batches(size, groups.tolist(), columns):
                start, stop = max(row, self.start), min(row + len(batch), self.stop)
                if start < stop:
                    table = pa.table(batch.slice(start - row, stop - start))
                    yield replace(self, start=start, stop=stop), table
                row += len(batch)
                if row >= self.stop:
                    return


class Spans(tuple[Span, ...]):
    """Spans laid end to end."""

    @classmethod
    def of(cls, files: Sequence[File]) -> Spans:
        """All the rows of each Parquet file that has any."""
        spans = []
        for file in files:
            with sound(file.name), open_parquet(file.path) as parquet:
                if rows := parquet.metadata.num_rows:
                    spans.append(Span(file, 0, rows, _row_bytes(parquet.metadata)))
        if not spans:
            raise InputError("the table has no rows. Export it again with its data.")
        return cls(spans)

    @cached_property
    def bounds(self) -> Array:
        """(spans + 1,) the row at which each begins, and the number of rows."""
        return np.cumsum([0, *(span.stop - span.start for span in self)])

    def between(self, start: int, stop: int) -> Spans:
        """Rows start:stop of whole files."""
        first, last = np.searchsorted(self.bounds, [start, stop - 1], side="right") - 1
        return Spans(
            replace(span, start=max(start - before, 0), stop=min(stop - before, span.stop))
            for span, before in zip(self[first : last + 1], self.bounds[first:], strict=False)
        )


@dataclass(frozen=True, eq=False)
class Split:
    """Where the rows of some files, laid end to end, may be cut, and how to read a block.

    Attributes:
        rows: (k + 1,) the positions that no episode crosses, from 0 to the number of rows.
        episodes: (k + 1,) how many episodes lie before each.
        read: from the spans between two such positions, and the number of episodes before
            them, to the logs. It is sent to workers, so it must be small and picklable.
    """

    rows: Array
    episodes: Array
    read: Callable[[Spans, int], Trajectories]


def _row_bytes(footer: pq.FileMetaData) -> float:
    """About how much memory a row takes once decoded, judging by the first row group."""
    group = footer.row_group(0)
    widths = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 64}
    size = sum(
        max(column.total_uncompressed_size, column.num_values * widths.get(column.physical_type, 8))
        for column in map(group.column, range(group.num_columns))
    )
    return max(1.0, size / max(1, group.num_rows))
