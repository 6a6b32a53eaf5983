"""The adapter of stored logs. Every source is offered to it, so it imports pyarrow late."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opereg.base.errors import InputError
from opereg.data.trajectories import Trajectories
from opereg.io.files import files_of

if TYPE_CHECKING:
    from opereg.io.spans import Spans, Split


@dataclass(frozen=True)
class Stored:
    """A Parquet file from `logs.save`, under any name, or those of a folder or pattern."""

    def reads(self, source: Any) -> bool:
        if not isinstance(source, Path):
            return False
        from opereg.io.storage import is_stored

        try:
            return any(map(is_stored, files_of(source)))
        except InputError:  # `read` then says that the file is damaged
            return True

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        from opereg.io.stored_files import read

        return read(files_of(source), columns)

    def split(self, spans: Spans, columns: Mapping[str, str], size: int) -> Split:
        from opereg.io.stored_files import split

        return split(spans, columns)

    def save(self, logs: Trajectories, path: Path) -> None:
        from opereg.io.storage import save

        save(logs, path)
