"""Finding rows that two files of one log share: a copy, or exports of overlapping periods.

Either way, one file's first rows turn up in another, and go on until that ends or `WINDOW` have
matched. Short runs also match by chance, so a run counts only if it holds enough information.
"""

from __future__ import annotations

import filecmp
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opereg.base.arrays import Array, distinct, fingerprints, scramble
from opereg.base.errors import InputError
from opereg.io.files import File

WINDOW = 512
MARGIN_BITS = 32
"""How much less likely than any coincidence among the files a match must be."""
BASE = 0x9E3779B97F4A7C15
"""Of a polynomial rolling hash, modulo 2**64."""

Batches = Iterable[Sequence[pa.ChunkedArray | Array]]


def check_overlaps(files: Sequence[File], batches: Callable[[File], Batches]) -> None:
    """Refuse files that hold the same rows. `batches` gives a few of a file's columns, in order.

    Every file must have rows. Leave ids out, since a second export may number them anew.
    """
    if len(files) < 2:
        return
    heads = [_head(batches(file)) for file in files]
    owners = np.repeat(np.arange(len(files)), list(map(len, heads)))
    prefixes = np.concatenate([np.cumsum(head * _powers(BASE, len(head))) for head in heads])
    spare_bits = np.concatenate(_information(heads)) - 4 * np.log2(len(files))
    order = np.argsort(prefixes)
    every = prefixes[order]
    whole: dict[object, File] = {}
    windows = np.unique(prefixes[np.cumsum(list(map(len, heads))) - 1])
    for index, file in enumerate(files):
        size, total, tail = 0, 0, np.empty(0, np.uint64)
        runs = []
        for rows in map(_row_hashes, batches(file)):
            size, total = size + len(rows), (total + int(rows.sum())) % 2**64
            hashes = _run_hashes(rows := np.append(tail, rows))
            runs.append(hashes[_among(hashes, windows)])
            tail = rows[1 - WINDOW :]
        found = np.unique(np.concatenate([*runs, _run_hashes(tail)]))
        found = found[_among(found, every)]
        # A run is at most one prefix of each file, so the first or the last match is another's.
        ends = np.searchsorted(every, found), np.searchsorted(every, found, side="right") - 1
        for match in order[np.concatenate(ends)]:
            other, bits = files[owners[match]], spare_bits[match]
            if other != file and bits > 0 and (bits > MARGIN_BITS or _same_bytes(file, other)):
                raise _twice(*sorted([file, other], key=files.index))
        # Sorted rows hold little information, and shuffled ones share no run.
        is_varied = len(np.unique(heads[index])) > WINDOW / 2
        key = size, total, is_varied or heads[index].tobytes()
        if size >= WINDOW and whole.setdefault(key, file) != file:
            raise _twice(whole[key], file)


def _twice(first: File, second: File) -> InputError:
    return InputError(
        f"{first.name} and {second.name} hold the same rows, all or some, which would count "
        "twice. Remove the copy or the overlap, or name the logs with a narrower pattern."
    )


def _same_bytes(first: File, second: File) -> bool:
    return filecmp.cmp(first.path, second.path, shallow=False)


def _among(values: Array, ordered: Array) -> Array:
    return ordered[np.searchsorted(ordered, values).clip(max=len(ordered) - 1)] == values


def _powers(base: int, n: int) -> Array:
    return np.cumprod(np.full(n, base, np.uint64))


def _run_hashes(rows: Array) -> Array:
    """(n,) the hash of the `WINDOW` rows from each on, or of as many as are left."""
    sums = np.cumsum(np.append(np.uint64(0), rows * _powers(BASE, len(rows))))
    ends = np.append(sums, np.full(WINDOW, sums[-1]))[WINDOW : WINDOW + len(rows)]
    return (ends - sums[:-1]) * _powers(pow(BASE, -1, 2**64), len(rows)) * np.uint64(BASE)


def _head(batches: Batches) -> Array:
    rows = np.empty(0, np.uint64)
    for columns in batches:
        rows = np.append(rows, _row_hashes([it[: WINDOW - len(rows)] for it in columns]))
        if len(rows) == WINDOW:
            break
    return rows


def _information(heads: Sequence[Array]) -> list[Array]:
    """The bits in each prefix of each head, by how often each row follows the one before.

    The two files that are compared do not count towards that.
    """
    rows = np.concatenate(heads)
    before = np.concatenate([np.append(np.uint64(0), head[:-1]) for head in heads])
    pairs, starts = (_others(it) for it in (rows + scramble(before, 1), before))
    bits = -np.log2((pairs + 0.5) / (starts + 1))
    return list(map(np.cumsum, np.split(bits, np.cumsum(list(map(len, heads)))[:-1])))


def _others(values: Array) -> Array:
    codes = distinct(values)[1]
    return (np.bincount(codes)[codes] - 2).clip(min=0)


def _row_hashes(columns: Sequence[pa.ChunkedArray | Array]) -> Array:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for cells in columns:
        hashes = scramble(hashes + _cell_hashes(cells), 1)
    return hashes


def _cell_hashes(cells: Any) -> Array:
    """(n,) the same for the same numbers, however they are typed. Of nested cells, the first."""
    if isinstance(cells, np.ndarray):
        return fingerprints(cells.reshape(len(cells), -1)[:, :16])
    while cells.type.num_fields:
        if pa.types.is_struct(cells.type):
            cells = cells.flatten()[0]
        elif pa.types.is_map(cells.type):
            return np.zeros(len(cells), np.uint64)
        else:
            filled = pc.if_else(pc.equal(pc.list_value_length(cells), 0), None, cells)
            cells = pc.list_element(filled, 0)
    coded = cells.combine_chunks()
    with suppress(pa.ArrowException):
        coded[:16].cast(pa.float64(), safe=False)  # Arrow is slow to fail
        numbers = coded.cast(pa.float64(), safe=False).fill_null(np.nan).to_numpy()
        return (numbers + 0.0).view(np.uint64)
    coded = coded.dictionary_encode("encode")
    return fingerprints(np.array(coded.dictionary.to_pylist(), object))[coded.indices]
