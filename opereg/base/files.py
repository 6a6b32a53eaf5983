"""Paths, and writing a file whole or not at all."""

import glob
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opereg.base.errors import InputError


def is_pattern(path: Path) -> bool:
    """Whether `path` stands for the files that match it, as `logs/*.csv` does."""
    return glob.has_magic(str(path)) and not path.exists()


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path of the same file name, which replaces `path` if the block succeeds."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}. Create it first.")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is a folder or a device. Name a file instead.")
    try:
        # Beside the destination, since a rename is atomic only within one file system.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".opereg-") as folder:
            temporary = Path(folder, path.name)
            yield temporary
            temporary.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
