"""The default with each of its tests and rules taken out in turn, on the same fitted candidates.

python benchmarks/ablation.py [TASK ...] [--repeats R] [--cache FOLDER]
"""

import argparse
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import numpy as np
from accuracy import TARGETS
from joblib import Memory

import opereg
from opereg.components.registry import component
from opereg.plugin import interval
from opereg_plugins.estimators.auto import selection, specification
from opereg_plugins.estimators.auto.estimator import Auto

TASKS = [task for task in TARGETS if not task.startswith(("pendulum", "linear-quadratic"))]
"""The default simulates those two, and selects nothing."""

BY_HISTORY = " by history"
"""After a task's name: its target is taken to read the history, so that only wdr can run."""

TASKS += ["hidden-state:horizon=100,episodes=400", "taxi:episodes=240"]
TASKS += ["slippery-cliff by history", "frozen-lake-8x8:episodes=400 by history"]

SHRINK = 1, 8
"""Each task runs at its own size and at an eighth of it, where weights rest on few episodes."""


@dataclass(frozen=True)
class Recording(Auto):
    """The default, which keeps what it selected from."""

    seen: list = field(default_factory=list, init=False)

    def combine(self, estimates: Any, census: Any) -> Any:
        self.seen.append((estimates, census))
        return super().combine(estimates, census)


def fitted(name: str, shrink: int, seed: int) -> Any:
    task, auto = component("environment", name.removesuffix(BY_HISTORY)), Recording()
    policy = target = opereg.as_policy(task.target)
    if name.endswith(BY_HISTORY):
        policy = opereg.Policy(lambda seen, history: target(seen, np.zeros(len(seen), int)), name)
    logs = task.collect(task.episodes // shrink, seed)
    opereg.evaluate(logs, policy, gamma=task.gamma, horizon=task.horizon, estimators=auto)
    return auto.seen[0]


def variants() -> Iterator[tuple[str, Any]]:
    for name in "TESTS", "RULES":
        for left_out in (every := getattr(selection, name)):
            others = tuple(it for it in every if it is not left_out)
            yield left_out.__name__, patch.object(selection, name, others)
    yield "HARMLESS", patch.object(specification, "HARMLESS", (0, 0))
    yield "FEWER", patch.object(selection, "FEWER", math.inf)
    yield "FEWEST_EFFECTIVE", patch.object(selection, "FEWEST_EFFECTIVE", 0)
    yield "MOSTLY_UNSEEN", patch.object(selection, "MOSTLY_UNSEEN", math.inf)


def scores(logs: list[Any], truth: float) -> tuple[float, float, float]:
    """RMSE, coverage, and the median width."""
    estimates = [(Auto().combine(*it), it[1].possible) for it in logs]
    low, high = np.array([interval(it, 0.95, possible) for it, possible in estimates]).T
    rmse = math.sqrt(np.mean([(it.value - truth) ** 2 for it, _ in estimates]))
    return rmse, np.mean((low - 1e-9 <= truth) & (truth <= high + 1e-9)), np.median(high - low)


def main(tasks: list[str], repeats: int, cache: str) -> None:
    fit = Memory(cache, verbose=0).cache(fitted)
    print("| Without | Task | RMSE | Coverage | Width |\n" + "|---" * 5 + "|")
    for name in tasks:
        task = component("environment", name.removesuffix(BY_HISTORY))
        for shrink in SHRINK:
            logs, truth = [fit(name, shrink, seed) for seed in range(repeats)], task.truth().value
            usual = scores(logs, truth)
            for rule, removal in variants():
                with removal:
                    without = scores(logs, truth)
                if not np.allclose(usual, without, rtol=0.01):
                    moves = (f"{a:.3g} to {b:.3g}" for a, b in zip(usual, without, strict=True))
                    size = task.episodes // shrink
                    print(f"| {rule} | `{name}`, {size} | {' | '.join(moves)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--cache", help="a folder in which to keep the fits between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(arguments.tasks, arguments.repeats, arguments.cache or folder)
