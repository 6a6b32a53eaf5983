"""Reads pickles without running them.

Every class or function that a pickle names resolves to an inert stand-in, which only records what
it is given. Nothing is imported, and arrays are made afterwards from the recorded bytes.
"""

import pickle
from functools import lru_cache
from typing import IO, Any

import numpy as np

from opereg.plugin import Array


def unpickle(file: IO[bytes]) -> Any:
    """The pickled value, with arrays and numbers rebuilt and a `StandIn` for any other object."""
    return _value(_Recorder(file).load())


class StandIn:
    """An object that was never built. Its class has the original's name, and it its attributes."""

    _arguments: tuple[Any, ...]
    _items: dict[Any, Any]
    _state: Any

    def __new__(cls, *arguments: Any, **keywords: Any) -> "StandIn":
        self = super().__new__(cls)
        self._arguments, self._items, self._state = arguments, {}, None
        return self

    def __setstate__(self, state: Any) -> None:
        self._state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self._items[key] = value

    def extend(self, values: list[Any]) -> None:
        """How a pickle fills a deque, or a subclass of list."""
        self._items.update(enumerate(values, len(self._items)))

    def __getattr__(self, name: str) -> Any:
        if isinstance(self._state, dict) and name in self._state:
            return _value(self._state[name])
        raise AttributeError(f"its {type(self).__name__} has no {name}")


class _Recorder(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[StandIn]:
        return _stand_in(module, name)


@lru_cache
def _stand_in(module: str, name: str) -> type[StandIn]:
    return type(name, (StandIn,), {"__module__": module})


def _value(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _value(value) for key, value in item.items()}
    if not isinstance(item, StandIn):
        return item
    match type(item).__module__.partition(".")[0], type(item).__name__:
        case "numpy", "_frombuffer":  # protocol 5
            return _array(*item._arguments)
        case "numpy", "_reconstruct":  # protocols 3 and 4, or an array that was not contiguous
            _, shape, dtype, fortran, data = item._state
            return _array(data, dtype, shape, "F" if fortran else "C")
        case "numpy", "scalar":
            dtype, data = item._arguments
            return _array(data, dtype, (), "C")[()]
        case "collections", "OrderedDict":
            return _value(item._items)
    return item


def _array(data: bytes, dtype: StandIn, shape: Any, order: str, axes: Any = None) -> Array:
    plain = np.dtype(f"{dtype._state[1]}{dtype._arguments[0]}")
    if plain.kind not in "biuf":
        raise ValueError(f"an array's type is {plain}")
    values = np.frombuffer(data, plain).astype(plain.newbyteorder("="), copy=False)
    if axes is not None:
        return values.reshape(shape).transpose(axes)
    return values.reshape(shape, order="F" if order == "F" else "C")
