"""A table's observation columns as a policy gets them: by position, and by name too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opereg.base.arrays import Array, Observations
from opereg.base.errors import InputError


class NamedArray(np.ndarray):
    """An array in which `x["age"]` is a column. A choice of rows keeps the names.

    Whatever else is made from it has none, since its columns may have moved.
    """

    names: tuple[str, ...] = ()
    has_column_axis = True

    def __getitem__(self, key: Any) -> Any:
        plain = np.asarray(self)
        if isinstance(key, str):
            if key not in self.names:
                raise KeyError(key)
            return plain[..., self.names.index(key)][()] if self.has_column_axis else plain
        if isinstance(key, list) and key and isinstance(key[0], str):
            return np.stack([self[name] for name in key], axis=-1)
        found = plain[key]
        is_array = isinstance(key, np.ndarray) and (key.ndim == 1 or key.dtype != bool)
        rows = is_array or isinstance(key, int | np.integer | slice)
        if rows and plain.ndim > self.has_column_axis and isinstance(found, np.ndarray):
            return _view(found, self.names, self.has_column_axis)
        return found

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]


def named(observations: Observations, names: tuple[str, ...]) -> Observations:
    """A batch whose columns can be read by these names, if they fit it. A dict has its own."""
    if not isinstance(observations, np.ndarray) or not names:
        return observations
    is_matrix = observations.shape[1:] == (len(names),)
    return _view(observations, names, is_matrix) if is_matrix or len(names) == 1 else observations


def with_columns(observations: Observations, wanted: Sequence[str], policy: str) -> Observations:
    """The matrix of the `wanted` columns, if it has them all, with or without the prefix obs_."""
    if not (wanted and isinstance(observations, NamedArray) and observations.has_column_axis):
        return observations
    logged = [name.removeprefix("obs_") for name in observations.names]
    own = [name.removeprefix("obs_") for name in wanted]
    if set(own) <= set(logged):
        return reordered(observations, [observations.names[logged.index(name)] for name in own])
    if any(mine != theirs and mine in logged for mine, theirs in zip(own, logged, strict=False)):
        raise InputError(
            f"policy {policy} reads {', '.join(wanted)}, but the logs have "
            f"{', '.join(observations.names)}. Name them alike, or list the logs' columns in the "
            "policy's order with --column obs=a,b,..."
        )
    return observations


def reordered(observations: Observations, names: Sequence[str]) -> Observations:
    """These columns of a `NamedArray` or a dict, in this order."""
    if isinstance(observations, dict):
        return {name: observations[name] for name in names}
    return named(observations[list(names)], tuple(names))


def _view(array: Array, names: tuple[str, ...], has_column_axis: bool) -> NamedArray:
    view = array.view(NamedArray)
    view.names, view.has_column_axis = names, has_column_axis
    return view
