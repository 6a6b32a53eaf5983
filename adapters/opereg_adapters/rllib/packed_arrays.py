"""RLlib's packed arrays: base64 of an LZ4 frame of a pickle, which is read but never run."""

import base64
import io

import numpy as np

from opereg import InputError
from opereg.plugin import Array
from opereg_adapters.inert_pickles import unpickle


def unpack(text: str) -> Array:
    """The array of booleans, integers or floats that `text` holds."""
    import pyarrow as pa  # slow to import, and not every source needs it

    try:
        frame = pa.BufferReader(base64.b64decode(text, validate=True))
        array = unpickle(io.BytesIO(pa.CompressedInputStream(frame, "lz4").read()))
        if not isinstance(array, np.ndarray):
            raise ValueError(f"it holds a {type(array).__name__}")
    except Exception as error:  # pickle names no fixed set of errors for damaged data
        raise InputError(
            f"not a packed array of numbers ({error}). Write the logs again with "
            "output_compress_columns=[]."
        ) from error
    return array
