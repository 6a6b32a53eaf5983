"""RLlib's packed arrays: base64 of an LZ4 frame of a pickle.

The pickle never reaches numpy or any other library. The few names that a pickled array uses resolve
to inert records, every other name is refused, and the array is made from the recorded bytes.
"""

import base64
import io
import pickle
from typing import Any

import numpy as np
import pyarrow as pa

from opereg.arrays import Array
from opereg.errors import InputError


def unpack(text: str) -> Array:
    """The array of booleans, integers or floats that `text` holds."""
    try:
        frame = pa.BufferReader(base64.b64decode(text, validate=True))
        pickled = pa.CompressedInputStream(frame, "lz4").read()
        return _array(_Recorder(io.BytesIO(pickled)).load())
    except Exception as error:  # pickle names no fixed set of errors for damaged data
        raise InputError(
            f"not a packed array of numbers ({error}). Write the logs again with "
            "output_compress_columns=[]."
        ) from error


class _Call:
    """What a pickle would have called something with, and the state it would then have set."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _FromBuffer(_Call):
    """An array in protocol 5."""


class _Reconstruct(_Call):
    """An array in protocols 3 and 4, or one that was not contiguous."""


_RECORDS = {
    ("numpy", "dtype"): _Call,
    ("numpy", "ndarray"): _Call,
    ("numpy.core.numeric", "_frombuffer"): _FromBuffer,
    ("numpy._core.numeric", "_frombuffer"): _FromBuffer,
    ("numpy.core.multiarray", "_reconstruct"): _Reconstruct,
    ("numpy._core.multiarray", "_reconstruct"): _Reconstruct,
}


class _Recorder(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Call]:
        if (module, name) not in _RECORDS:
            raise ValueError(f"it asks for {module}.{name}, which is never loaded")
        return _RECORDS[module, name]


def _array(record: Any) -> Array:
    if isinstance(record, _FromBuffer):
        return _from_bytes(*record.arguments)
    if isinstance(record, _Reconstruct):
        _, shape, dtype, fortran, data = record.state
        return _from_bytes(data, dtype, shape, "F" if fortran else "C")
    raise ValueError(f"it holds a {type(record).__name__}")


def _from_bytes(data: bytes, dtype: _Call, shape: Any, order: str, axes: Any = None) -> Array:
    plain = np.dtype(f"{dtype.state[1]}{dtype.arguments[0]}")
    if plain.kind not in "biuf":
        raise ValueError(f"its type is {plain}")
    values = np.frombuffer(data, plain).astype(plain.newbyteorder("="), copy=False)
    if axes is not None:
        return values.reshape(shape).transpose(axes)
    return values.reshape(shape, order="F" if order == "F" else "C")
