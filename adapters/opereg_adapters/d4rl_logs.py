"""Flat arrays under D4RL's keys, in an HDF5 file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opereg import Trajectories
from opereg_adapters.d3rlpy.logs import D3rlpyLogs
from opereg_adapters.flat_arrays import FlatArrays


@dataclass(frozen=True)
class D4rlLogs:
    """Reads the keys of flat arrays from HDF5."""

    def reads(self, source: Any) -> bool:
        if not isinstance(source, Path):
            return False
        import h5py  # slow to import, and every source is offered to this adapter

        if not h5py.is_hdf5(source) or D3rlpyLogs().reads(source):
            return False
        with h5py.File(source, "r") as file:  # Minari's files hold only groups at the top
            return any(isinstance(item, h5py.Dataset) for item in file.values())

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        import h5py

        with h5py.File(source, "r") as file:
            return FlatArrays().read(_arrays(file), columns)


def _arrays(file: Any) -> dict[str, Any]:
    """Each dataset by its path, still unread. A group of observations stays whole, as a dict."""
    import h5py

    arrays: dict[str, Any] = {}

    def add(path: str, item: Any) -> None:
        top = path.partition("/")[0]
        if top.endswith("observations"):
            arrays[top] = file[top]
        elif isinstance(item, h5py.Dataset):
            arrays[path] = item

    file.visititems(add)
    return arrays
