"""Parquet logs as pieces of whole episodes, each small enough for memory and for any worker."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from opereg.base.errors import InputError
from opereg.contracts.adapters import LogSplitter
from opereg.data.trajectories import Trajectories
from opereg.io import storage, stored_files
from opereg.io.parquet_files import NotInBlocks, Span, Split, between, bounds_of, files_of, survey
from opereg.io.sources import find_adapter, opening

__all__ = ["NotInBlocks", "ParquetBlock", "open_blocks"]

BLOCK_STEPS = 1_000_000
BLOCK_BYTES = 100 * 2**20
"""The most that a piece holds, unless a single episode is larger."""


@dataclass(frozen=True)
class ParquetBlock:
    """Where some whole episodes lie. It holds none of their data."""

    source: Path
    spans: tuple[Span, ...]
    first_episode: int
    n_episodes: int
    reader: Callable[[Sequence[Span], int], Trajectories]

    @property
    def n_steps(self) -> int:
        return int(bounds_of(self.spans)[-1])

    def read(self) -> Trajectories:
        with _reading(self.source):
            return self.reader(self.spans, self.first_episode)


def open_blocks(source: Any, columns: Mapping[str, str] | None = None) -> list[ParquetBlock] | None:
    """The pieces of a folder or pattern of Parquet files, or of one too large for one piece.

    Joined, they are what `load` gives. Any other source gives None. Raises `NotInBlocks`, here
    or on reading, where only the whole table shows how a piece must be read.
    """
    if not isinstance(source, str | os.PathLike):
        return None
    source = Path(source).expanduser()
    files = files_of(source)
    if not files or not all(storage.is_parquet(file.path) for file in files):
        return None
    with _reading(source):
        stored = stored_files.are_stored(files, columns)
        spans, row_bytes = survey(files)
        bounds, size = bounds_of(spans), max(1, min(BLOCK_STEPS, int(BLOCK_BYTES / row_bytes)))
        if source.is_file() and bounds[-1] <= size:
            return None
        if stored:
            split = stored_files.split(spans)
        else:
            adapter, _ = find_adapter(LogSplitter, lambda it: it.reads(source))
            if adapter is None:
                return None
            split = adapter.split(spans, dict(columns or {}), size)
        pieces = []
        for start, stop in _cuts(split, size):
            first, n = int(split.episodes[start]), int(split.episodes[stop] - split.episodes[start])
            parts = between(spans, bounds, split.rows[start], split.rows[stop])
            pieces.append(ParquetBlock(source.absolute(), parts, first, n, split.read))
        return pieces


@contextmanager
def _reading(source: Path) -> Iterator[None]:
    """Name the source in errors as `load` does, while `NotInBlocks` keeps its type."""
    try:
        with opening(source):
            yield
    except InputError as error:
        if isinstance(error.__cause__, NotInBlocks):
            raise NotInBlocks(str(error)) from None
        raise


def _cuts(split: Split, size: int) -> Iterator[tuple[int, int]]:
    """Pairs of positions in `split.rows`, at most `size` rows apart wherever that is possible."""
    start = 0
    while start < len(split.rows) - 1:
        furthest = int(np.searchsorted(split.rows, split.rows[start] + size, side="right")) - 1
        stop = max(furthest, start + 1)
        yield start, stop
        start = stop
