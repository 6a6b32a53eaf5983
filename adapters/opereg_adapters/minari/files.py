"""The episodes in a Minari data folder, each as arrays by path, such as `infos/success`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from opereg import InputError
from opereg.plugin import Array

HDF5_NAME = "main_data.hdf5"
Episode: TypeAlias = "_Hdf5Episode | _TableEpisode"
"""`array(path)` gives the rows there or raises `KeyError`; `infos()` gives the infos' paths."""


def episodes(folder: Path, data_format: str, ids: Iterable[int]) -> Iterator[Episode]:
    """Each episode in turn. One can be read only until the next is taken."""
    if data_format == "hdf5":
        from opereg_adapters.hdf5_arrays import open_file

        with open_file(folder / HDF5_NAME) as file:
            yield from (_Hdf5Episode(file, f"episode_{i}") for i in ids)
    elif data_format in ("arrow", "parquet"):
        yield from (_TableEpisode(folder / str(i), data_format) for i in ids)
    else:
        raise InputError(f"data_format is {data_format!r}. Use hdf5, arrow or parquet.")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON ({error}). Copy the dataset again.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a JSON object. Copy the dataset again.")
    return content


class _Hdf5Episode:
    def __init__(self, file: Any, name: str) -> None:
        self.file, self.name = file, name

    def array(self, path: str) -> Array:
        from opereg_adapters.hdf5_arrays import read_array

        return read_array(self.file, f"{self.name}/{path}")

    def infos(self) -> list[str]:
        group, names = self.file.get(f"{self.name}/infos"), list[str]()
        if group is not None:
            group.visit(names.append)
        return [f"infos/{name}" for name in names if hasattr(group[name], "shape")]


class _TableEpisode:
    """A table with one row for each observation, so that its other columns may end in padding."""

    def __init__(self, folder: Path, data_format: str) -> None:
        import pyarrow as pa

        path = str(folder / f"part-0.{data_format}")
        try:
            with pa.OSFile(path) as file:
                if data_format == "arrow":
                    options = pa.ipc.IpcReadOptions(use_threads=False)
                    table = pa.ipc.open_file(file, options=options).read_all()
                else:
                    from pyarrow import parquet

                    table = parquet.ParquetFile(file).read(use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{path} cannot be read ({error}). Copy the dataset again.") from error
        while any(map(pa.types.is_struct, table.schema.types)):
            table = _flatten(table)
        self.table = table
        self.steps = read_json(folder / "metadata.json").get("total_steps", len(table) - 1)

    def array(self, path: str) -> Array:
        column = self.table[path]
        values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if hasattr(values.type, "list_size"):
            rows = values.flatten().to_numpy(zero_copy_only=False).reshape(len(values), -1)
        else:
            rows = values.to_numpy(zero_copy_only=False)
        padded = not path.startswith(("observations", "infos"))
        return np.array(rows[: self.steps] if padded else rows)  # a view would keep the whole file

    def infos(self) -> list[str]:
        return [name for name in self.table.column_names if name.startswith("infos/")]


def _flatten(table: Any) -> Any:
    """`table` with each struct's fields as columns, named as HDF5 would."""
    import pyarrow as pa

    names = []
    for field in table.schema:
        nested = pa.types.is_struct(field.type)
        names += [f"{field.name}/{part.name}" for part in field.type] if nested else [field.name]
    return table.flatten().rename_columns(names)
