"""HDF5 files of many small arrays, for which h5py's usual objects cost more than the reading."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from opereg.plugin import Array

CACHE_BYTES = 2**18


@contextmanager
def open_file(path: Path) -> Iterator[Any]:
    """The file, for one pass: HDF5's cache of headers would otherwise outgrow the data."""
    with h5py.File(path, "r") as file:
        cache = file.id.get_mdc_config()
        cache.set_initial_size = True
        cache.initial_size = cache.min_size = CACHE_BYTES
        cache.max_size = 4 * CACHE_BYTES
        file.id.set_mdc_config(cache)
        yield file


def read_array(group: Any, key: str) -> Array:
    """The whole array at `key` in a file or group. Raises `KeyError` if there is none."""
    dataset = h5py.h5d.open(group.id, key.encode())
    array = np.empty(dataset.shape, dataset.dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
    return array
