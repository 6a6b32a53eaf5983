"""Writing logs as the file that d3rlpy trains from."""

from dataclasses import dataclass
from pathlib import Path

from opereg import Trajectories
from opereg_adapters.d3rlpy.logs import to_d3rlpy


@dataclass(frozen=True)
class D3rlpyExport:
    """Writes an .h5 file that `d3rlpy.dataset.ReplayBuffer.load` reads. Needs d3rlpy."""

    def writes(self, path: Path) -> bool:
        return path.suffix.lower() == ".h5"

    def write(self, logs: Trajectories, path: Path) -> None:
        dataset = to_d3rlpy(logs)
        with path.open("w+b") as file:
            dataset.dump(file)
