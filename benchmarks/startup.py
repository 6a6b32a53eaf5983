"""Time `opereg list` against `python -c "import numpy"`. The target is a ratio of at most 1.5.

Run it with the Python of the environment in which opereg is installed. It counts CPU time, which
other work on the machine changes least.
"""

import os
import resource
import statistics
import subprocess
import sys
from pathlib import Path

from opereg.components.discovery import discover

ROUNDS = 40
OPEREG = str(Path(sys.executable).with_name("opereg"))
BASELINE = 'python -c "import numpy"'
# numpy's idle BLAS threads would add CPU time to the baseline, and flatter the ratio.
ENVIRONMENT = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
COMMANDS = {
    BASELINE: [sys.executable, "-c", "import numpy"],
    "opereg list": [OPEREG, "list"],
    "opereg list --json": [OPEREG, "list", "--json"],
}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def milliseconds(command: list[str]) -> float:
    start = children_seconds()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=ENVIRONMENT)
    return 1000 * (children_seconds() - start)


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
