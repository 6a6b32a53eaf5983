"""The bytes of a table's file, and DuckDB as the reader of JSON and the writer of CSV."""

import glob
import re
import shutil
import signal
import tempfile
import threading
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

    options: dict[str, Any] = {"autoinstall_known_extensions": False}
    try:
        with _interruptible(), duckdb.connect(config=options) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection
    except (duckdb.Error, pa.ArrowException, OSError) as error:  # Arrow passes on late ones
        # What follows these words is advice on DuckDB's own options, which users cannot set.
        cause = re.split(r"Possible |Try |\n\s*file ?=|\nLINE ", str(error))[0]
        raise InputError(f"{advice} ({' '.join(cause.split())[:400]})") from error


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ctrl-C stays an interrupt, whichever error of its own DuckDB turns it into."""
    usual, raised = signal.getsignal(signal.SIGINT), list[BaseException]()
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(number: int, frame: Any) -> None:
        try:
            usual(number, frame)
        except BaseException as interrupt:
            raised.append(interrupt)
            raise

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if raised:
            raise raised[0] from None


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
