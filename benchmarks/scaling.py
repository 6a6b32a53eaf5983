"""Time the default `evaluate` on logs of growing size, through the API and the command.

python benchmarks/scaling.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import opereg
from opereg.registry import component

SIZES = {"slippery-cliff": (50, 500, 5000), "cartpole": (100, 1000, 10_000)}
POLICY = "from opereg.registry import component\ntarget = component('environment', {!r}).target\n"


def seconds(work, *arguments, **settings) -> float:
    started = time.perf_counter()
    work(*arguments, **settings)
    return time.perf_counter() - started


def main(folder: Path) -> None:
    print("| Task | Episodes | Steps | API, s | Command, s |\n" + "|---" * 5 + "|")
    for name, sizes in SIZES.items():
        task = component("environment", name)
        (folder / "policy.py").write_text(POLICY.format(name))
        command = [Path(sys.executable).with_name("opereg"), "evaluate", "logs.parquet", "--json"]
        command += ["--policy", "policy.py:target", "--gamma", str(task.gamma)]
        opereg.evaluate(task.collect(sizes[0]), task.target)  # imports are the command's to pay
        for size in sizes:
            logs = task.collect(size)
            logs.save(folder / "logs.parquet")
            api = seconds(opereg.evaluate, logs, task.target, gamma=task.gamma, progress=False)
            whole = seconds(subprocess.run, command, cwd=folder, check=True, capture_output=True)
            print(
                f"| `{name}` | {size:,} | {logs.n_steps:,} | {api:.2f} | {whole:.2f} |", flush=True
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
