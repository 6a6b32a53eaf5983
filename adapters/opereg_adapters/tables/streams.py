"""The bytes of a table's file, and DuckDB as the reader of JSON and the writer of CSV."""

import glob
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from opereg import InputError
from opereg_adapters.tables.kinds import CODECS


@contextmanager
def database(advice: str) -> Iterator[Any]:
    import duckdb  # slow to import, and most tables need none of it

    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection
    except (duckdb.Error, pa.ArrowException, OSError) as error:  # Arrow passes on late ones
        # What follows these words is advice on DuckDB's own options, which users cannot set.
        cause = re.split(r"Possible |Try |\n\s*file ?=|\nLINE ", str(error))[0]
        raise InputError(f"{advice} ({' '.join(cause.split())[:400]})") from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # DuckDB takes Ctrl-C for itself
            raise KeyboardInterrupt from None
        raise


@contextmanager
def unpacked(path: Path) -> Iterator[Any]:
    """A file's bytes, without its compression."""
    try:
        with pa.input_stream(path, CODECS.get(path.suffix.lower())) as stream:
            yield stream
    except OSError as error:
        if error.errno is not None:
            raise
        raise InputError(f"not a sound {path.suffix} file. Copy it again. ({error})") from error


@contextmanager
def literal_path(path: Path) -> Iterator[str]:
    """A path to the plain text that DuckDB takes for neither a pattern nor an address."""
    if path.suffix.lower() not in CODECS:
        yield glob.escape(str(path.resolve()))
        return
    with tempfile.TemporaryDirectory() as folder:
        with unpacked(path) as stream, Path(folder, "table").open("wb") as plain:
            shutil.copyfileobj(stream, plain)
        yield glob.escape(plain.name)
