"""`LogSource`: logs in memory or in files, read a block at a time, here or on a cluster."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Protocol, TypeVar

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from opereg.base.arrays import leaves
from opereg.base.errors import InputError, import_extra
from opereg.data.episodes import Episodes
from opereg.data.estimand import Estimand, choose_estimand
from opereg.data.subsets import join, select
from opereg.data.trajectories import Trajectories
from opereg.engine.settings import Settings
from opereg.engine.subsample import drawn_from, largest_hash
from opereg.io.blocks import open_blocks
from opereg.io.loading import load
from opereg.io.sources import NotInBlocks

T = TypeVar("T")
BLOCK_STEPS, BLOCK_NUMBERS = 2**20, 2**24
"""The most steps, and numbers in their observations, in a block of logs that are in memory."""
MOST_LOADED = 10_000_000
"""The most steps of Parquet that are read whole for a component that cannot stream."""
FEWEST_EPISODES = 5


class Block(Protocol):
    def read(self) -> Trajectories: ...


@dataclass(frozen=True, eq=False)
class _Slice:
    logs: Trajectories
    start: int
    stop: int

    def read(self) -> Trajectories:
        if self.stop - self.start == self.logs.n_episodes:
            return self.logs
        return select(self.logs, slice(self.start, self.stop))

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets only its own episodes."""
        return _Slice, (self.read(), 0, self.stop - self.start)


@dataclass(frozen=True, eq=False)
class LogSource:
    """Logs as blocks of whole episodes, in memory or in files, and the workers that read them.

    Attributes:
        horizon, gamma: as the user gave them.
        client: a Dask client. Without one, `n_jobs` processes read the blocks.
        subsampled: whether learners see only a subsample, if the logs are long.
    """

    blocks: Sequence[Block]
    gamma: float = 1.0
    horizon: float | None = None
    n_jobs: int = 1
    client: Any = None
    subsampled: bool = True

    @classmethod
    def open(cls, logs: Any, settings: Settings) -> LogSource:
        """From anything that `opereg.load` takes. Logs that are too small are refused."""

        def of(blocks: Sequence[Block]) -> LogSource:
            source = cls(blocks, settings.gamma, settings.horizon, settings.n_jobs, settings.client)
            _check_size(source.episodes, settings.folds)
            return source.whole("") if source._largest_hash is None and source._fits else source

        try:
            blocks = open_blocks(logs, settings.columns)
            if blocks and (len(blocks) > 1 or settings.client is not None):
                return of(blocks)
        except NotInBlocks:
            if settings.client is not None:
                raise
        loaded = load(logs, settings.columns)
        return of(slices(loaded, _even_edges(loaded)))

    @cached_property
    def episodes(self) -> Episodes:
        """What a first pass over the blocks shows."""
        return Episodes.join(list(self.map(partial(Episodes.of, horizon=self.horizon))))

    @cached_property
    def estimand(self) -> Estimand:
        return choose_estimand(self.episodes, self.gamma, self.horizon)

    @property
    def local(self) -> bool:
        """Whether there is one block, which this process reads."""
        return len(self.blocks) == 1 and self.client is None

    @property
    def streaming(self) -> bool:
        """Whether `subsample` is not all there is to score."""
        return not (self.local and self._largest_hash is None)

    @cached_property
    def logs(self) -> Trajectories:
        """Every episode, in this process's memory."""
        first = self.blocks[0]
        return first.logs if isinstance(first, _Slice) else join([it.read() for it in self.blocks])

    @cached_property
    def subsample(self) -> Trajectories:
        """The episodes that learners see."""
        if not self.streaming:
            return self.logs
        draw = partial(drawn_from, largest=self._largest_hash, horizon=self.estimand.horizon)
        return join([block for block in self.map(draw) if block is not None])

    def whole(self, why: str) -> LogSource:
        """The same logs as one block that learners see all of, for the component `why`."""
        if self.streaming and not self._fits:
            raise InputError(
                f"{why} cannot stream: it needs all {self.episodes.lengths.sum():,} steps in one "
                "process's memory. Choose another, or pass opereg.load(logs), without a client, "
                "if they fit."
            )
        return self._whole if self.streaming else self

    def map(self, function: Callable[[Trajectories], T]) -> Iterator[T]:
        """`function` of each block, in order, so that sums do not depend on the workers."""
        if self.client is not None:
            return self._on_cluster(function)
        if self.n_jobs == 1 or len(self.blocks) == 1:
            return (function(block.read()) for block in self.blocks)
        work = (delayed(_work)(block, function) for block in self.blocks)
        return Parallel(self.n_jobs, return_as="generator", max_nbytes=None)(work)

    @cached_property
    def _whole(self) -> LogSource:
        whole = replace(self, blocks=slices(self.logs, [0, self.logs.n_episodes]), subsampled=False)
        vars(whole)["episodes"] = self.episodes  # which spares a second count
        return whole

    @cached_property
    def _largest_hash(self) -> np.uint64 | None:
        return largest_hash(self.episodes, self.estimand.horizon) if self.subsampled else None

    @property
    def _fits(self) -> bool:
        """Whether this process may hold all the blocks at once."""
        in_memory = isinstance(self.blocks[0], _Slice)
        return self.client is None and (in_memory or self.episodes.lengths.sum() <= MOST_LOADED)

    def _on_cluster(self, function: Callable[[Trajectories], T]) -> Iterator[T]:
        import_extra("distributed", "dask")
        # A task's result, unlike scattered data, is made again if its worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # it holds the fitted models
            shipped = self.client.submit(lambda: function, pure=False)
        futures = [self.client.submit(_work, it, shipped, pure=False) for it in self.blocks]
        try:
            while futures:
                yield futures.pop(0).result()
        finally:
            self.client.cancel(futures)


def one_blas_thread() -> Any:
    """Fits are many and small, and sums must not depend on the thread count."""
    return threadpool_limits(1, "blas")


def quietly(function: Callable[..., T], *arguments: Any) -> T:
    """The verdict names weights that overflow, so no thread or process need warn of them."""
    with np.errstate(over="ignore", invalid="ignore"):
        return function(*arguments)


def _check_size(episodes: Episodes, folds: int) -> None:
    ids, units = episodes.clusters
    if len(ids) < (fewest := max(FEWEST_EPISODES, folds)):
        raise InputError(
            f"too few {'episodes' if units is None else 'units'}: the logs hold {len(ids)}, and an "
            f"interval from {folds} folds needs at least {fewest}. Log more, or check how episode "
            "ends are marked."
        )


def _work(block: Block, function: Callable[[Trajectories], T]) -> T:
    with one_blas_thread():
        return function(block.read())


def slices(logs: Trajectories, edges: Sequence[int]) -> list[Block]:
    """The blocks of logs in memory, each from one of the episodes `edges` up to the next."""
    return [_Slice(logs, start, stop) for start, stop in pairwise(edges)]


def _even_edges(logs: Trajectories) -> list[int]:
    width = sum(leaf[:1].size for leaf in leaves(logs.observations))
    size = max(min(BLOCK_STEPS, BLOCK_NUMBERS // max(width, 1)), 1)
    count = 1 if logs.initial_observations is not None else -(-logs.n_steps // size)
    return np.unique(logs.offsets.searchsorted(np.linspace(0, logs.n_steps, count + 1))).tolist()
