"""Logs that `opereg.Recorder` wrote."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opereg import InputError, Trajectories
from opereg.rollouts import recording_file


@dataclass(frozen=True)
class Recordings:
    """A file from `opereg.Recorder`, or all of those in a folder, in order of name."""

    def reads(self, source: Any) -> bool:
        return isinstance(source, Path) and bool(_recordings(source))

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        if columns:
            raise InputError("opereg recorded these logs, so leave out the column mapping.")
        return recording_file.read(_recordings(source))


def _recordings(path: Path) -> list[Path]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return list(filter(recording_file.is_recording, files))
