"""The files that a path, folder or pattern stands for."""

import glob
import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from opereg.base.files import is_pattern

NO_LOGS = re.compile(
    r"(?i)(^|/)(~\$|[._][^=/]*(/|$)|(readme|licen[cs]e)(\.\w+)?$)|\.(md|crc|ya?ml)$"
)


@dataclass(frozen=True)
class File:
    """A file's absolute `path`, and its `name` below the folder or pattern that gave it."""

    path: Path
    name: str

    def starts_with(self, magic: bytes) -> bool:
        """Whether these are its first bytes, which show a format under any name."""
        with self.path.open("rb") as file:
            return file.read(len(magic)) == magic

    @property
    def is_parquet(self) -> bool:
        return self.starts_with(b"PAR1")


def files_of(source: Path) -> list[File]:
    """The files that a path, folder or pattern stands for, with part-2 before part-10.

    Names that start with a dot or an underscore, as `_SUCCESS` does, hold no logs, nor does
    Excel's lock file, `~$book.xlsx`. A folder with a `metadata.json` is some library's own
    dataset, and gives none.
    """
    if source.is_file():
        return [File(source.absolute(), source.name)]
    if (source / "metadata.json").exists() or (source / "data" / "metadata.json").exists():
        return []
    root, found = source, [source]
    if is_pattern(source):
        root = Path(*takewhile(lambda part: not glob.has_magic(part), source.parts))
        found = [Path(match) for match in glob.glob(str(source), recursive=True)]
    paths = {path for it in found for path in (it, *it.rglob("*")) if path.is_file()}
    named = [File(path.absolute(), path.relative_to(root).as_posix()) for path in paths]
    files = [file for file in named if not NO_LOGS.search(file.name)]
    return sorted(files, key=lambda file: (_natural(file.name), file.name))


def _natural(name: str) -> list[str | int]:
    return [int(it) if i % 2 else it for i, it in enumerate(re.split(r"(\d+)", name))]
