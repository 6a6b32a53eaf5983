"""The default estimator on a folder of Parquet files: time, memory, and what travels.

python benchmarks/streaming.py [--steps N ...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cloudpickle
import numpy as np
import psutil
from synthetic import Shape, logs_of, target_of

import opereg
from opereg.engine.source import LogSource

SHARD = Shape(episodes=10_000, length=100)
POLICY = f"""import numpy as np

def target(states):
    return np.array({target_of(SHARD)(np.arange(SHARD.states)).tolist()})[states]
"""
OPEREG = Path(sys.executable).with_name("opereg")


def write(folder: Path, shards: int) -> None:
    for index in range(len(list(folder.glob("*.parquet"))), shards):
        logs_of(SHARD, index, index * SHARD.episodes).save(folder / f"{index:04}.parquet")


def watched(command: list, others: list[psutil.Process]) -> tuple[dict, float, float]:
    """The command's report, its seconds, and the peak MB of its processes and `others` together."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.PIPE)
    while process.poll() is None:
        try:
            family = [process, *process.children(recursive=True), *others]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        except psutil.Error:  # one of them ended meanwhile
            continue
        time.sleep(0.05)
    return json.loads(process.stdout.read()), time.perf_counter() - started, peak / 1e6


def time_workers(folder: Path, steps: int, policy: Path) -> None:
    from distributed import LocalCluster

    command = [OPEREG, "evaluate", folder, "--policy", f"{policy}:target", "--json"]

    def row(name: str, options: list[str], others: list[psutil.Process]) -> None:
        report, seconds, peak = watched(command + options, others)
        print(
            f"| {steps:,} | {name} | {seconds:.1f} | {peak:,.0f} | {report['value']:.10f} |",
            flush=True,
        )

    for jobs in 1, 2:
        row(f"`--jobs {jobs}`", ["--jobs", str(jobs)], [])
    for workers in 1, 2:
        local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
        with LocalCluster(n_workers=workers, threads_per_worker=1, **local) as cluster:
            pids = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
            row(f"Dask, {workers}", ["--scheduler", cluster.scheduler_address], pids)


def count_bytes(folder: Path) -> None:
    """Run in this process, and pickle what each pass would send and get back."""
    plain, waited = LogSource.map, 0.0
    print("\n| Pass | Sent once, kB | Sent a block, kB | Back a block, kB | Seconds a block |")
    print("|---" * 5 + "|")

    def counted(source: LogSource, function):
        nonlocal waited
        started = time.perf_counter()
        results = list(plain(source, function))
        n, seconds = len(results), time.perf_counter() - started
        sizes = [len(cloudpickle.dumps(it)) / 1e3 for it in (function, source.blocks, results)]
        waited += time.perf_counter() - started
        passes.append(
            f"{sizes[0]:,.0f} | {sizes[1] / n:.1f} | {sizes[2] / n:,.0f} | {seconds / n:.2f}"
        )
        print(f"| {len(passes)} | {passes[-1]} |", flush=True)
        return iter(results)

    passes: list[str] = []
    LogSource.map, started = counted, time.perf_counter()
    opereg.evaluate(folder, target_of(SHARD))
    print(f"\nOutside the passes: {time.perf_counter() - started - waited:.1f} s")


def main(steps: list[int]) -> None:
    print("| Steps | Workers | Seconds | Peak MB | Value |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as temporary:
        folder, policy = Path(temporary, "logs"), Path(temporary, "policy.py")
        folder.mkdir()
        policy.write_text(POLICY)
        for size in sorted(steps):
            write(folder, size // (SHARD.episodes * SHARD.length))
            time_workers(folder, size, policy)
        count_bytes(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="+", default=[5_000_000, 50_000_000])
    main(**vars(parser.parse_args()))
