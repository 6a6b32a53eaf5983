"""Time `opereg list` against `python -c "import numpy"`. The target is a ratio of at most 1.5.

Run it with the Python of the environment in which opereg is installed.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from opereg.discovery import discover

ROUNDS = 40
OPEREG = str(Path(sys.executable).with_name("opereg"))
BASELINE = 'python -c "import numpy"'
COMMANDS = {
    BASELINE: [sys.executable, "-c", "import numpy"],
    "opereg list": [OPEREG, "list"],
    "opereg list --json": [OPEREG, "list", "--json"],
}


def milliseconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    # Interleaved, so that a change in the machine's load falls on every command alike.
    rounds = [
        {name: milliseconds(command) for name, command in COMMANDS.items()} for _ in range(ROUNDS)
    ]
    print(f"{len(discover().entries)} components, median of {ROUNDS} runs")
    for name in COMMANDS:
        median = statistics.median(times[name] for times in rounds)
        ratio = statistics.median(times[name] / times[BASELINE] for times in rounds)
        print(f"{name:26} {median:6.1f} ms  {ratio:.2f}x")


if __name__ == "__main__":
    main()
