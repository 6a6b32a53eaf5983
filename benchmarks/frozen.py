"""Seeded reports on every task and on long logs, to show what a change of the code moves.

python benchmarks/frozen.py before.json              # on the code before the change
python benchmarks/frozen.py after.json before.json   # on the code after it
"""

import argparse
import json
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from accuracy import TARGETS

import opereg
from opereg.components.registry import component, specs

NAMED = ["auto", "drl", "drl-lagged", "dr", "wdr", "wis", "pdis", "dm", "mis"]
ANALYSES = {"risk": True, "sensitivity": True, "bounds": True, "by": lambda first: first % 2}
WORDING = {"reasons", "notes", "findings", "components", "assumption"}


def on_task(name: str, seed: int = 0, episodes: int | None = None, **settings: Any) -> Callable:
    task = component("environment", name)
    settings = {"gamma": task.gamma, "horizon": task.horizon, **settings}
    return partial(opereg.evaluate, task.collect(episodes, seed), task.target, **settings)


def in_files(run: Any, folder: Path) -> Callable:
    """The same evaluation, of a folder that holds these logs in two files."""
    logs, policy = run.args
    for number, half in enumerate(logs.split(0.5)):
        half.save(folder / f"{number}.parquet")
    return partial(opereg.evaluate, folder, policy, **run.keywords)


def compared(run: Any) -> Callable:
    logs, policy = run.args
    return partial(opereg.compare, logs, {"target": policy, "uniform": "uniform"}, **run.keywords)


def cases(folder: Path) -> Iterator[tuple[str, Callable]]:
    for name in dict.fromkeys([*TARGETS, *(entry.name for entry in specs("environment"))]):
        for seed in range(3):
            yield f"{name}, seed {seed}", on_task(name, seed)
    for name in "frozen-lake:cuts=0.03", "toy", "hidden-state":
        yield f"{name}, by name", on_task(name, estimators=NAMED, repeats=2)
    yield "analyses", on_task("frozen-lake", **ANALYSES)
    yield "bootstrap", on_task("ring", episodes=100, interval="bootstrap", resamples=40)
    yield "long, tabular", on_task("frozen-lake:cuts=0.01", episodes=120_000, estimators=NAMED)
    yield "long, features", on_task("cartpole", episodes=5000)
    yield "long, by group", on_task("toy", episodes=12_000, by=lambda first: first.ravel() > 0.5)
    yield "files", in_files(on_task("toy:cuts=0.01", episodes=12_000, estimators=NAMED), folder)
    for name in "taxi", "cartpole":
        yield f"{name}, compared", compared(on_task(name))


def figures(item: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    """Every number and verdict of a result's JSON, by its path."""
    if isinstance(item, dict | list):
        for key, inner in item.items() if isinstance(item, dict) else enumerate(item):
            if key not in WORDING:
                yield from figures(inner, f"{place}/{key}")
    else:
        yield place, item


def moved(before: Any, after: Any) -> list[str]:
    now, changes = dict(figures(after)), []
    for place, old in figures(before):
        new = now.get(place)
        numbers = isinstance(old, float) and isinstance(new, float)
        if not (math.isclose(old, new, rel_tol=1e-7, abs_tol=1e-10) if numbers else old == new):
            changes.append(f"{place}: {old} to {new}")
    return changes


def main(out: Path, earlier: Path | None) -> None:
    before, results = json.loads(earlier.read_text()) if earlier else {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for name, run in cases(Path(folder)):
            started = time.process_time()
            results[name] = {"result": run().to_dict(), "seconds": time.process_time() - started}
            if old := before.get(name):
                changes = moved(old["result"], results[name]["result"])
                times = f"{old['seconds']:.2f} s to {results[name]['seconds']:.2f} s"
                print(f"{name}: {times}, {len(changes)} moved", *changes[:4], sep="\n    ")
    out.write_text(json.dumps(results))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("earlier", type=Path, nargs="?")
    main(**vars(parser.parse_args()))
