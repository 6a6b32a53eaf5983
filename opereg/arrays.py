"""Array types, and batch operations on observations that may be dicts or tuples of arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Observations: TypeAlias = Any
"""An array with one row per observation, or a dict or tuple of such arrays, nested freely."""


def map_leaves(function: Callable[..., Any], *batches: Observations) -> Observations:
    """Apply `function` to the matching arrays of batches that share one structure."""
    first = batches[0]
    if isinstance(first, Mapping):
        return {key: map_leaves(function, *(batch[key] for batch in batches)) for key in first}
    if isinstance(first, tuple):
        return tuple(map_leaves(function, *parts) for parts in zip(*batches, strict=True))
    return function(*batches)


def leaves(batch: Observations) -> Iterator[Array]:
    """The arrays of a batch; those of a dict in the order of its keys."""
    if isinstance(batch, Mapping | tuple):
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from leaves(part)
    else:
        yield batch


def count(batch: Observations) -> int:
    """The number of observations in a batch."""
    return len(next(leaves(batch)))


def take(batch: Observations, rows: Array | slice) -> Observations:
    """The observations at `rows`."""
    return map_leaves(lambda leaf: leaf[rows], batch)


def concatenate(batches: Sequence[Observations]) -> Observations:
    """One batch from many."""
    return map_leaves(lambda *parts: np.concatenate(parts), *batches)


def group(keys: Array, size: int) -> list[Array]:
    """For each integer in range(size), the positions in `keys` that hold it, in order."""
    # numpy sorts 16-bit keys by radix, in linear time.
    order = np.argsort(keys.astype(np.min_scalar_type(size)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(keys, minlength=size))[:-1])
