"""Array types, and batch operations on observations that may be dicts or tuples of arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from hashlib import blake2b
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opereg.base.frames import FrameStacks

Array: TypeAlias = NDArray[Any]
Observations: TypeAlias = Any
"""An array with one row per observation, or a dict or tuple of such arrays, nested freely."""


@dataclass(frozen=True, eq=False)
class Additive:
    """Sums over episodes, as a dataclass that adds field by field."""

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in names})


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


def subset(batch: Observations, rows: Array | slice) -> Observations:
    """As `take`, for a batch that is to be kept: `FrameStacks` stay so."""
    return map_leaves(
        lambda it: it.subset(rows) if isinstance(it, FrameStacks) else it[rows], batch
    )


def concatenate(batches: Sequence[Observations]) -> Observations:
    """One batch from many."""
    return map_leaves(lambda *parts: np.concatenate(parts), *batches)


def chunks(values: Array, size: int) -> list[Array]:
    """Consecutive pieces of at most `size` rows."""
    return [subset(values, slice(at, at + size)) for at in range(0, max(len(values), 1), size)]


def group(keys: Array, size: int) -> list[Array]:
    """For each integer in range(size), the positions in `keys` that hold it, in order."""
    # numpy sorts 16-bit keys by radix, in linear time.
    order = np.argsort(keys.astype(np.min_scalar_type(size)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(keys, minlength=size))[:-1])


def distinct(values: Array) -> tuple[Array, Array]:
    """Number the distinct rows of an array: a position of each, and each row's number."""
    if isinstance(values, FrameStacks):  # each frame is compared once; the last is the padding
        padded = np.concatenate([values.frames, np.zeros_like(values.frames[:1])])
        return distinct(distinct(padded)[1][values.rows])
    if values.dtype == object:
        values = values.astype(str)
    if values.ndim > 1:
        rows = np.ascontiguousarray(values.reshape(len(values), -1))
        if rows.dtype.kind == "f":
            rows = rows + 0.0  # rows are compared as bytes, and this turns -0.0 into 0.0
        values = rows[:, 0] if rows.shape[1] == 1 else rows.view(f"V{rows[0].nbytes}")[:, 0]
    if values.dtype.kind in "iub" and int(values.max()) - int(values.min()) < 4 * len(values):
        shifted = values.astype(np.intp) - values.min().astype(np.intp)  # dense, so no sort
        codes = (np.cumsum(np.bincount(shifted) > 0) - 1)[shifted]
    else:
        codes = np.unique(values, return_inverse=True)[1]
    positions = np.empty(codes.max() + 1, np.intp)
    positions[codes] = np.arange(len(codes))
    return positions, codes


def divide(numerator: Array | float, denominator: Array, otherwise: float | Array = 0.0) -> Array:
    """The quotient where the denominator is not 0, and `otherwise` where it is."""
    defined = denominator != 0
    return np.where(defined, numerator / np.where(defined, denominator, 1), otherwise)


def scramble(keys: Array, salt: Array | int = 0) -> Array:
    """SplitMix64: from unsigned 64-bit integers to others that look random."""
    mixed = keys * np.uint64(0x9E3779B97F4A7C15) + np.asarray(salt, np.uint64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return mixed


def fingerprints(values: Array) -> Array:
    """(n,) 64 bits for each row, which are the same in every process and all but never collide."""
    rows = values.reshape(len(values), -1)
    if rows.dtype.kind not in "biuf":
        texts = ("\0".join(map(str, row)).encode() for row in rows.tolist())
        return np.frombuffer(b"".join(blake2b(it, digest_size=8).digest() for it in texts), "<u8")
    bits = (rows.astype(float) + 0.0).view(np.uint64) if rows.dtype.kind == "f" else rows
    salts = scramble(np.arange(rows.shape[1], dtype=np.uint64), 1)
    marks = scramble(bits.astype(np.uint64), salts)
    return scramble(marks ^ marks >> np.uint64(31)).sum(axis=1)
