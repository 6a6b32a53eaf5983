"""Every estimator, the tamed weights and the trace learners, on three kinds of task.

python benchmarks/estimators.py [--repeats R] [--jobs J]
"""

import argparse
from typing import Any

import opereg
from opereg.api.tasks.scoreboard import Row
from opereg.components import registry

# Each with the number of episodes in a log.
TASKS = {"frozen-lake": 1000, "toy:horizon=10": 1000, "frozen-lake:horizon=inf,gamma=0.95": 1000}
TAMED = ["dr:clip=5", "dr:switch=5", "dr:shrink=100"]
Q_LEARNERS = ["retrace:trace=0", "retrace", "tree-backup"]


def settings() -> dict[str, dict[str, Any]]:
    names = [entry.name for entry in registry.specs("estimator")] + TAMED
    alone = {f"`{name}`": {"estimators": [name]} for name in names}
    return alone | {f"`dm`, q=`{q}`": {"estimators": ["dm"], "q": q} for q in Q_LEARNERS}


def runs(task: Any, episodes: int, setting: dict[str, Any]) -> bool:
    estimand = {"gamma": task.gamma, "horizon": task.horizon}
    try:
        opereg.evaluate(task.collect(episodes, 0), task.target, **estimand, **setting)
    except opereg.InputError:
        return False
    return True


def cells(row: Row | None) -> str:
    if row is None:
        return " | | |"
    return f"{row.rmse:.2g} | {row.coverage:.0%} | {row.width:.2g} | {row.seconds:.2f}"


def main(repeats: int, jobs: int) -> None:
    boards = []
    for name, episodes in TASKS.items():
        task = registry.component("environment", name)
        usable = {label: it for label, it in settings().items() if runs(task, episodes, it)}
        board = opereg.benchmark(task, usable, episodes=episodes, repeats=repeats, jobs=jobs)
        print(f"{name}: true value {board.truth.value:.3g}")
        boards.append({row.setting: row for row in board.rows})
    print("| Estimator " + "| RMSE | Covers | Width | Seconds " * len(TASKS) + "|")
    print("|---" * (1 + 4 * len(TASKS)) + "|")
    for label in settings():
        print(f"| {label} | {' | '.join(cells(board.get(label)) for board in boards)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=1)
    main(**vars(parser.parse_args()))
