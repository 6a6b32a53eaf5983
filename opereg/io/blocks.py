"""Parquet logs as blocks of whole episodes, each small enough for memory and for any worker."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from opereg.contracts.adapters import LogAdapter, LogSplitter
from opereg.data.trajectories import Trajectories
from opereg.io.files import files_of
from opereg.io.sources import find_adapter, opening
from opereg.io.spans import Spans, Split

BLOCK_STEPS = 1_000_000
BLOCK_BYTES = 100 * 2**20
"""The most that a block holds, unless a single episode is larger."""


@dataclass(frozen=True)
class ParquetBlock:
    """Where some whole episodes lie. It holds none of their data."""

    source: Path
    spans: Spans
    first_episode: int
    reader: Callable[[Spans, int], Trajectories]

    @property
    def n_steps(self) -> int:
        return int(self.spans.bounds[-1])

    def read(self) -> Trajectories:
        with opening(self.source):
            return self.reader(self.spans, self.first_episode)


def open_blocks(source: Any, columns: Mapping[str, str] | None = None) -> list[ParquetBlock] | None:
    """The blocks of a folder or pattern of Parquet files, or of one too large for one block.

    Joined, they are what `load` gives. Any other source gives None. Raises `NotInBlocks`, here
    or on reading, where only the whole table shows how a block must be read.
    """
    if not isinstance(source, str | os.PathLike):
        return None
    source = Path(source).expanduser()
    files = files_of(source)
    if not files or not all(file.is_parquet for file in files):
        return None
    with opening(source):
        adapter, _ = find_adapter(LogAdapter, lambda it: it.reads(source))
        if not isinstance(adapter, LogSplitter):
            return None
        spans = Spans.of(files)
        size = max(1, min(BLOCK_STEPS, int(BLOCK_BYTES / max(it.row_bytes for it in spans))))
        if source.is_file() and spans.bounds[-1] <= size:
            return None
        split = adapter.split(spans, dict(columns or {}), size)
    return [
        ParquetBlock(source.absolute(), spans.between(*rows), first_episode, split.read)
        for rows, first_episode in _cuts(split, size)
    ]


def _cuts(split: Split, size: int) -> Iterator[tuple[list[int], int]]:
    """Each block's bounds, at most `size` rows apart where possible, and its first episode."""
    start = 0
    while start < len(split.rows) - 1:
        furthest = int(np.searchsorted(split.rows, split.rows[start] + size, side="right")) - 1
        stop = max(furthest, start + 1)
        yield split.rows[[start, stop]].tolist(), int(split.episodes[start])
        start = stop
