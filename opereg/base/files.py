"""Paths, and writing a file whole or not at all."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from opereg.base.errors import InputError


def is_pattern(path: Path) -> bool:
    """Whether `path` stands for the files that match it, as `logs/*.csv` does."""
    return glob.has_magic(str(path)) and not path.exists()


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path of the same file name, which replaces `path` if the block succeeds.

    The new file has the old one's mode and owner, and a symbolic link still leads to it.
    """
    path, real = Path(path), Path(os.path.realpath(path))
    if not real.parent.is_dir():
        absent = real.parent if path.is_symlink() else path.parent
        raise InputError(f"cannot write {path}: there is no folder {absent}. Create it first.")
    if os.path.lexists(real) and not real.is_file():
        raise InputError(f"cannot write {path}: it is a folder or a device. Name a file instead.")
    try:
        # Beside the destination, since a rename is atomic only within one file system.
        with tempfile.TemporaryDirectory(dir=real.parent, prefix=".opereg-") as folder:
            temporary = Path(folder, path.name)
            yield temporary
            if real.exists():
                _copy_access(real, temporary)
            temporary.replace(real)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def _copy_access(old: Path, new: Path) -> None:
    if os.name == "posix":
        with suppress(OSError):  # a group needs its member, and another owner needs root
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    shutil.copymode(old, new)
