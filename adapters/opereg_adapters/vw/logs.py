"""Vowpal Wabbit's decision logs, which Azure Personalizer writes too."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opereg import InputError, Trajectories
from opereg.plugin import files_of
from opereg_adapters.tables.kinds import kind_of

HEAD = 2**16
MARKS = (b'"_label_cost"', b'"_label_ca"', b'"VWState"')
"""Keys that only these logs have, of which one is in the first `HEAD` bytes."""


@dataclass(frozen=True)
class Dsjson:
    """Reads contextual-bandit decisions in DSJSON, one on each line. The reward is minus the cost.

    The shared features are columns named `namespace_feature`, and all are observed unless `obs`
    names some. Files may be compressed, and a folder or a pattern gives many.
    """

    def reads(self, source: Any) -> bool:
        files = files_of(source) if isinstance(source, Path) else []
        if not files or kind_of(files[0].path) != "json":
            return False
        from opereg_adapters.tables.streams import unpacked  # slow to import

        try:
            with unpacked(files[0].path) as stream:
                head = stream.read(HEAD)
        except InputError:
            return False
        return b'"c"' in head and any(mark in head for mark in MARKS)

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        from opereg_adapters.vw.table import read_decisions

        return read_decisions(files_of(source), columns)
