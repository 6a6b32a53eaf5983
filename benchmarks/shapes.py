"""CPU time and added peak memory on logs of awkward shapes.

python benchmarks/shapes.py [WORD ...]          the default estimator; only rows with those words
python benchmarks/shapes.py --all [WORD ...]    every component and command, on smaller logs
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from synthetic import Shape, logs_of, target_of
from usage import cost

import opereg
from opereg.components import registry

SHAPES = {
    "50 episodes": Shape(50, 100),
    "horizon 5,000": Shape(200, 5000),
    "one long episode": Shape(2000, 10, longest=20_000),
    "one long episode, features": Shape(2000, 10, features=4, longest=20_000),
    "100,000 states": Shape(10_000, 100, states=100_000),
    "500 actions": Shape(2000, 50, actions=500),
    "200 features": Shape(2000, 50, features=200),
    "1,000,000 steps, features": Shape(10_000, 100, features=4),
    "1,000,000 one-step rows": Shape(1_000_000, 1),
    "10,000,000 steps": Shape(100_000, 100),
}
SMALLER = {
    "50 episodes": Shape(50, 20),
    "horizon 1,000": Shape(20, 1000),
    "one long episode": Shape(2000, 5, longest=1000),
    "one long episode, features": Shape(2000, 5, features=4, longest=1000),
    "10,000 states": Shape(2000, 10, states=10_000),
    "500 actions": Shape(1000, 10, actions=500),
    "200 features": Shape(500, 10, features=200),
    "50,000 one-step rows": Shape(50_000, 1),
}
GROWING = {"tabular": Shape(1000, 100), "features": Shape(300, 100, features=4)}
ANALYSES = {
    "bounds": {"bounds": True},
    "risk": {"risk": True},
    "subgroups": {"by": lambda seen: seen.reshape(len(seen), -1)[:, 0] > 1},
    "sensitivity": {"sensitivity": True},
    "bootstrap": {"interval": "bootstrap", "resamples": 20},
    "bernstein": {"interval": "bernstein", "return_range": (-1e4, 1e4)},
    "betting": {"interval": "betting", "return_range": (-1e4, 1e4)},
}
ROLES = {"q": "dr", "ratio": "mis", "behavior": "pdis"}
"""An estimator that reads each."""
GAMMA, SLOWEST, MB = 0.99, 25, 1e6
POLICY = "from synthetic import Shape, target_of\ntarget = target_of({!r})\n"


def apart(work, *arguments):
    """`work` in a process of its own, since memory that earlier work freed would hide its peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(work, *arguments).result()


def evaluation(shape: Shape, settings: dict) -> tuple[float, int, int]:
    """The seconds and bytes that `evaluate` adds, and the bytes of the logs."""
    logs = logs_of(shape)
    size = sum(it.nbytes for it in vars(logs).values() if isinstance(it, np.ndarray))
    settings = {"gamma": GAMMA, "horizon": max(shape.length, shape.longest)} | settings
    return *cost(partial(opereg.evaluate, logs, target_of(shape), **settings))[1:], size


def command(shape: Shape, *words: str) -> tuple[float, int]:
    """The seconds and peak bytes of a whole command, in a folder with the logs and the target."""
    with tempfile.TemporaryDirectory() as folder:
        logs_of(shape).save(Path(folder, "logs.parquet"))
        Path(folder, "policy.py").write_text(POLICY.format(shape))
        # Linux counts a parent's memory into its child's peak, so a small process starts it.
        measured = subprocess.run(
            [sys.executable, "-m", "usage", Path(sys.executable).with_name("opereg"), *words],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent)},
            stdout=subprocess.PIPE,
            check=True,
        )
    seconds, peak = measured.stdout.split()
    return float(seconds), int(peak)


def estimating(shape: Shape) -> list[str]:
    horizon = max(shape.length, shape.longest)
    return ["logs.parquet", "--gamma", str(GAMMA), "--horizon", str(horizon)]


def by_shape(wanted) -> Iterator[tuple]:
    def run(shape: Shape) -> tuple[float, int]:
        return apart(command, shape, "evaluate", *estimating(shape), "--policy", "policy.py:target")

    yield "Shape", "Steps", "API, s", "API, MB", "Command, s", "Command, MB", "Limit, MB"
    idle = run(Shape(10, 2))[1]
    for name in filter(wanted, SHAPES):
        shape = SHAPES[name]
        (seconds, added, size), (whole, peak) = apart(evaluation, shape, {}), run(shape)
        figures = seconds, round(added / MB), whole, round((peak - idle) / MB)
        yield (
            name,
            shape.episodes * shape.length + shape.longest,
            *figures,
            round(3 * size / MB + 400),
        )


def by_growth(wanted) -> Iterator[tuple]:
    yield "Ten times the steps", "Before, s", "After, s", "Ratio, at most 12"
    for kind, shape in GROWING.items():
        for how, field in ("more episodes", "episodes"), ("longer episodes", "length"):
            if wanted(name := f"{kind}, {how}"):
                grown = shape._replace(**{field: 10 * getattr(shape, field)})
                before, after = (apart(evaluation, it, {})[0] for it in (shape, grown))
                yield name, before, after, after / before


def comparison(name: str) -> tuple[float, float]:
    """The seconds for one target, and for ten."""
    if name == "tabular":
        shape = GROWING["tabular"]._replace(episodes=5000)
        logs, own = logs_of(shape), target_of(shape)
        targets = [partial(shifted, own, k) for k in range(10)]
    else:
        logs = registry.component("environment", "cartpole").collect(1000)
        greed = 1.0 if "greedy" in name else 0.8
        targets = [partial(pushing, 0.3 + 0.05 * k, greed) for k in range(10)]
    one = cost(partial(opereg.evaluate, logs, targets[0], gamma=GAMMA))[1]
    return one, cost(partial(opereg.compare, logs, targets, gamma=GAMMA))[1]


def shifted(target, by: int, seen: np.ndarray) -> np.ndarray:
    return target(seen + by)


def pushing(foresight: float, greed: float, seen: np.ndarray) -> np.ndarray:
    """Pushes the cart to where the pole is falling, with probability `greed`."""
    right = np.where(seen[:, 2] + foresight * seen[:, 3] > 0, greed, 1 - greed)
    return np.column_stack([1 - right, right])


def by_policies(wanted) -> Iterator[tuple]:
    yield "Ten policies", "One, s", "Ten, s", "Ratio, at most 5"
    for name in "CartPole, near the logs", "CartPole, greedy", "tabular":
        if wanted(f"ten policies, {name}"):
            one, ten = apart(comparison, name)
            yield name, one, ten, ten / one


def components(shape: Shape) -> Iterator[tuple[str, partial]]:
    """Each estimator, learner in each of its roles, analysis and command, ready to be measured."""

    def evaluating(**settings) -> partial:
        return partial(evaluation, shape, settings)

    for entry in registry.specs("estimator"):
        unending = {"horizon": np.inf} if "infinite horizon" in entry.summary else {}
        yield entry.name, evaluating(estimators=entry.name, **unending)
    for entry in registry.specs("learner"):
        for role, estimator in ROLES.items():
            yield f"{role}={entry.name}", evaluating(estimators=estimator, **{role: entry.name})
    for name in ANALYSES:
        yield name, partial(analysis, shape, name)
    yield "opereg inspect", partial(command, shape, "inspect", "logs.parquet")
    yield "opereg convert", partial(command, shape, "convert", "logs.parquet", "logs.csv")
    policies = "--policy", "policy.py:target", "--policy", "uniform"
    yield "opereg compare", partial(command, shape, "compare", *estimating(shape), *policies)


def analysis(shape: Shape, name: str) -> tuple[float, int, int]:
    return evaluation(shape, ANALYSES[name])


def slowest(wanted) -> Iterator[tuple]:
    rows, refused = [], 0
    for shape_name, shape in SMALLER.items():
        for name, work in components(shape):
            if wanted(f"{name}, {shape_name}"):
                try:
                    seconds, added, *_ = apart(work)
                except opereg.InputError:
                    refused += 1
                    continue
                rows.append((f"`{name}`", shape_name, seconds, round(added / MB)))
                print(f"{name}, {shape_name}: {seconds:.1f} s, {rows[-1][3]} MB", file=sys.stderr)
    yield f"Slowest of {len(rows)}; {refused} more do not apply", "Shape", "CPU, s", "MB"
    yield from sorted(rows, key=lambda row: -row[2])[:SLOWEST]


def print_table(rows: Iterator[tuple]) -> None:
    formats = {float: ".2f", int: ",", str: ""}
    for index, row in enumerate(rows):
        print("|", " | ".join(format(cell, formats[type(cell)]) for cell in row), "|", flush=True)
        if index == 0:
            print("|---" * len(row) + "|", flush=True)
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--all", action="store_true")
    parser.add_argument("words", nargs="*")
    options = parser.parse_args()

    def wanted(name: str) -> bool:
        return not options.words or any(word in name for word in options.words)

    evaluation(Shape(20, 5, features=2), {})  # imports are the command's to pay
    for table in [slowest] if options.all else [by_shape, by_growth, by_policies]:
        print_table(table(wanted))


if __name__ == "__main__":
    main()
