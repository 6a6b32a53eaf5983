"""Logs that `opereg.Recorder` wrote."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opereg import InputError, Trajectories
from opereg.plugin import recording_file


@dataclass(frozen=True)
class Recordings:
    """A file from `opereg.Recorder`, or those of a folder or pattern, run-2 before run-10."""

    def reads(self, source: Any) -> bool:
        if not isinstance(source, Path):
            return False
        return any(map(recording_file.is_recording, _files(source).values()))

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        if columns:
            raise InputError("opereg recorded these logs, so leave out the column mapping.")
        files = _files(source)
        recorded = {name: path for name, path in files.items() if recording_file.is_recording(path)}
        logs = recording_file.read(list(recorded.values()))
        if others := [name for name in files if name not in recorded]:
            note = f"Files left out as no recordings: {len(others):,}, the first {others[0]}."
            return replace(logs, notes=(*logs.notes, note))
        return logs


def _files(source: Path) -> dict[str, Path]:
    from opereg.plugin import files_of  # imports pyarrow

    return {file.name: file.path for file in files_of(source)}
