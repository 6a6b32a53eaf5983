"""The default against its targets on the control tasks, beside neural FQE on the same logs.

python benchmarks/control.py [--set tuning|held-back] [--tasks T ...] [--kinds K ...]
    [--seeds S ...] [--jobs J] [--raw FILE [--report]]
"""

import argparse
import json
import os
import sys
import time
from itertools import product
from pathlib import Path

from control_data import KINDS, SETS, baseline, environment, logs, targets, truths
from control_tables import Trial, tables
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import opereg
from opereg.base.files import atomic_path

TASKS = [task for tasks in SETS.values() for task in tasks]
SEEDS = [0, 1]


def timed(task: str, kind: str, seed: int, count: int) -> tuple[opereg.Comparison, float]:
    """`compare` on the first `count` targets, and its CPU seconds. Each call loads its own log."""
    source, log = environment(task), logs(task, kind, seed)
    policies = dict(list(targets(task).items())[:count])
    started = time.process_time()
    found = opereg.compare(
        log, policies, gamma=source.gamma, horizon=source.horizon, progress=False
    )
    return found, time.process_time() - started


def run(task: str, kind: str, seed: int) -> Trial:
    """One log's results, with a record for each target."""
    with threadpool_limits(1):
        fqe, true = baseline(task, kind, seed), truths(task)
        policies = {
            name: {"truth": truth.value, "truth_error": truth.stderr, "fqe": fqe.values[name]}
            for name, truth in true.items()
        }
        trial = {"task": task, "kind": kind, "seed": seed, "policies": policies}
        trial["fqe_seconds"] = fqe.seconds
        try:
            comparison, seconds = timed(task, kind, seed, len(policies))
            # Second, so that imports cannot make the first policy look dear and the rest cheap.
            _, first_seconds = timed(task, kind, seed, 1)
        except opereg.InputError as error:
            return trial | {"refusal": str(error)}
    for name, record in policies.items():
        for field in ("value", "stderr", "interval", "verdict", "reasons", "notes"):
            record[field] = getattr(comparison[name], field)
    ranking = comparison.ranking
    return trial | {"ranking": ranking, "seconds": seconds, "first_seconds": first_seconds}


def key(trial: Trial) -> tuple[str, str, int]:
    return trial["task"], trial["kind"], trial["seed"]


def results(
    wanted: list[tuple[str, str, int]], jobs: int, raw: Path | None, report: bool
) -> list[Trial]:
    """The wanted logs' results: read from `raw`, or else run and added to it."""
    lines = raw.read_text().splitlines() if raw and raw.exists() else []
    done = {key(trial): trial for trial in map(json.loads, lines)}
    missing = [] if report else [it for it in wanted if it not in done]
    # A task's logs share its truths, which workers would otherwise each roll out.
    Parallel(jobs)(delayed(truths)(task) for task in dict.fromkeys(it[0] for it in missing))
    pool = Parallel(jobs, return_as="generator_unordered")
    for count, trial in enumerate(pool(delayed(run)(*it) for it in missing), 1):
        done[key(trial)] = trial
        print(f"{count} of {len(missing)}:", *key(trial), file=sys.stderr)
        if raw:  # after every log, so that a long run that is stopped keeps its results
            with atomic_path(raw) as path:
                path.write_text("".join(json.dumps(it) + "\n" for it in done.values()))
    return [done[it] for it in wanted if it in done]


def main(arguments: list[str] | None = None) -> None:
    os.environ["PJRT_NPROC"] = "1"  # one thread for JAX, as for BLAS and the baseline
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, help="both, by default")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--jobs", type=int, default=1, help="worker processes; -1 for one a core")
    parser.add_argument("--raw", type=Path, help="JSON Lines; logs that it holds are not run again")
    parser.add_argument("--report", action="store_true", help="run nothing; report from --raw")
    options = parser.parse_args(arguments)
    tasks = [it for it in SETS.get(options.set, TASKS) if it in options.tasks]
    if not tasks:
        parser.error(f"the {options.set} set has only {', '.join(SETS[options.set])}.")
    if options.raw and not options.raw.parent.is_dir():
        parser.error(f"there is no folder {options.raw.parent} for --raw. Create it first.")
    wanted = list(dict.fromkeys(product(tasks, options.kinds, options.seeds)))
    trials = results(wanted, options.jobs, options.raw, options.report)
    if not trials:
        parser.error("there is nothing to report. Give --raw a file that holds these logs.")
    for name, members in SETS.items():
        if own := [it for it in trials if it["task"] in members]:
            print(f"### The {name} tasks\n\n{tables(own)}\n")


if __name__ == "__main__":
    main()
