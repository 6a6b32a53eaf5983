"""Logs as blocks of whole episodes, and the workers that read them: here, joblib's or Dask's."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Protocol, TypeVar

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from opereg.base.arrays import leaves
from opereg.base.errors import import_extra
from opereg.data.episodes import Episodes
from opereg.data.subsets import join, select
from opereg.data.trajectories import Trajectories
from opereg.engine.settings import Settings
from opereg.io.blocks import NotInBlocks, open_blocks
from opereg.io.loading import load

T = TypeVar("T")
BLOCK_STEPS, BLOCK_NUMBERS = 2**20, 2**24
"""The most steps, and numbers in their observations, in a block of logs that are in memory."""
MOST_LOADED = 10_000_000
"""The most steps of Parquet that are read whole for a component that cannot stream."""


class Block(Protocol):
    @property
    def n_steps(self) -> int: ...

    def read(self) -> Trajectories: ...


@dataclass(frozen=True, eq=False)
class _Slice:
    logs: Trajectories
    start: int
    stop: int

    @property
    def n_steps(self) -> int:
        return int(self.logs.offsets[self.stop] - self.logs.offsets[self.start])

    def read(self) -> Trajectories:
        if self.stop - self.start == self.logs.n_episodes:
            return self.logs
        return select(self.logs, slice(self.start, self.stop))

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets only its own episodes."""
        return _Slice, (self.read(), 0, self.stop - self.start)


@dataclass(frozen=True, eq=False)
class Blocks:
    """`client` is a Dask client. Without one, `n_jobs` processes read the blocks."""

    parts: Sequence[Block]
    n_jobs: int = 1
    client: Any = None

    @classmethod
    def open(cls, source: Any, settings: Settings) -> tuple[Blocks, Episodes]:
        """The blocks, and what a first pass over them shows."""

        def counted(parts: Sequence[Block]) -> tuple[Blocks, Episodes]:
            blocks = cls(parts, settings.n_jobs, settings.client)
            read = partial(Episodes.of, horizon=settings.horizon)
            return blocks, Episodes.join(list(blocks.map(read)))

        try:
            pieces = open_blocks(source, settings.columns)
            if pieces and (len(pieces) > 1 or settings.client is not None):
                return counted(pieces)
        except NotInBlocks:
            if settings.client is not None:
                raise
        logs = load(source, settings.columns)
        return counted(slices(logs, _even_edges(logs)))

    @property
    def local(self) -> bool:
        """Whether there is one block, which this process reads."""
        return len(self.parts) == 1 and self.client is None

    @property
    def n_steps(self) -> int:
        return sum(part.n_steps for part in self.parts)

    @property
    def loadable(self) -> bool:
        """Whether this process may hold all the blocks at once."""
        in_memory = isinstance(self.parts[0], _Slice)
        return self.client is None and (in_memory or self.n_steps <= MOST_LOADED)

    def whole(self) -> Blocks:
        """The same logs as one block in memory."""
        first = self.parts[0]
        logs = first.logs if isinstance(first, _Slice) else join([it.read() for it in self.parts])
        return replace(self, parts=[_Slice(logs, 0, logs.n_episodes)])

    def map(self, function: Callable[[Trajectories], T]) -> Iterator[T]:
        """`function` of each block, in order, so that sums do not depend on the workers."""
        if self.client is not None:
            return self._on_cluster(function)
        if self.n_jobs == 1 or len(self.parts) == 1:
            return (function(part.read()) for part in self.parts)
        work = (delayed(_work)(part, function) for part in self.parts)
        return Parallel(self.n_jobs, return_as="generator", max_nbytes=None)(work)

    def _on_cluster(self, function: Callable[[Trajectories], T]) -> Iterator[T]:
        import_extra("distributed", "dask")
        # A task's result, unlike scattered data, is made again if its worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # it holds the fitted models
            shipped = self.client.submit(lambda: function, pure=False)
        futures = [self.client.submit(_work, part, shipped, pure=False) for part in self.parts]
        try:
            while futures:
                yield futures.pop(0).result()
        finally:
            self.client.cancel(futures)


def steady() -> Any:
    """One BLAS thread: fits are many and small, and sums must not depend on the thread count."""
    return threadpool_limits(1, "blas")


def _work(block: Block, function: Callable[[Trajectories], T]) -> T:
    with steady():
        return function(block.read())


def slices(logs: Trajectories, edges: Sequence[int]) -> list[Block]:
    """The blocks of logs in memory, each from one of the episodes `edges` up to the next."""
    return [_Slice(logs, start, stop) for start, stop in pairwise(edges)]


def _even_edges(logs: Trajectories) -> list[int]:
    width = sum(leaf[:1].size for leaf in leaves(logs.observations))
    size = max(min(BLOCK_STEPS, BLOCK_NUMBERS // max(width, 1)), 1)
    count = 1 if logs.initial_observations is not None else -(-logs.n_steps // size)
    return np.unique(logs.offsets.searchsorted(np.linspace(0, logs.n_steps, count + 1))).tolist()
