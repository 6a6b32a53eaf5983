"""Rerun the three tables of Kallus and Uehara (JMLR 21, 2020), beside the published RMSEs.

python benchmarks/paper.py [toy] [cliff] [car] [--repeats R] [--jobs J]
"""

import argparse

import numpy as np

import opereg
from opereg_plugins.learners.least_squares import Linear

COLUMNS = {"IS": "pdis", "DRL, NMDP": "dr", "DM": "dm", "MIS": "mis", "DRL, MDP": "drl"}
RIGHT = Linear(interactions=False, regress="state-action")
WRONG = Linear(interactions=False, regress="state-action", encoder=np.square)
TOY_MODELS = {"both right": (RIGHT, RIGHT), "q wrong": (WRONG, RIGHT), "mu wrong": (RIGHT, WRONG)}

PUBLISHED = {
    "both right": "42.4/20.4/20.2 36.1/7.8/6.6 0.70/0.50/0.43 40.8/20.8/21.5 0.70/0.50/0.43",
    "q wrong": "42.4/20.4/20.2 77.6/36.6/34.4 10.8/10.8/10.8 40.8/20.8/21.5 10.3/6.0/5.5",
    "mu wrong": "42.4/20.4/20.2 36.1/7.8/6.6 0.70/0.50/0.43 87.7/37.3/53.5 0.73/0.51/0.44",
    "cliff": "18.8/7.99/7.64 3.78/0.28/0.098 2.63/1.27/1.01 12.8/5.92/5.55 1.44/0.22/0.075",
    "car": "6.85/4.73/3.41 3.72/2.12/1.82 4.30/3.40/3.30 6.82/4.83/3.40 3.53/2.07/1.69",
}
# Each table: its task, sizes, default number of logs, and settings by (published row, our name).
TABLES = {
    "toy": (
        "toy",
        (1500, 3000, 4500),
        100,
        {
            (models, f"folds={folds}"): {"q": q, "ratio": ratio, "folds": folds}
            for models, (q, ratio) in TOY_MODELS.items()
            for folds in (1, 2)
        },
    ),
    "cliff": (
        "cliff-walking:greedy=q-learning",
        (500, 1000, 1500),
        50,
        {
            ("cliff", "default learners"): {},
            ("cliff", "histograms, folds=2"): {"q": "tabular", "ratio": "histogram", "folds": 2},
        },
    ),
    "car": (
        "mountain-car:greedy=q-learning",
        (500, 1000, 1500),
        20,
        {("car", "default learners"): {}},
    ),
}


def rerun(table: str, repeats: int | None, jobs: int) -> None:
    task, sizes, usual, settings = TABLES[table]
    board = opereg.benchmark(
        task,
        {", ".join(key): setting for key, setting in settings.items()},
        estimators=list(COLUMNS.values()),
        episodes=sizes,
        repeats=repeats or usual,
        jobs=jobs,
    )
    episodes = "/".join(map(str, sizes))
    print(f"\n{task}: value {board.truth.value:.4g}, {board.repeats} logs of {episodes} episodes\n")
    print("| | " + " | ".join(COLUMNS) + " |\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for published in dict.fromkeys(row for row, _ in settings):
        print(f"| **{published}, published** | " + " | ".join(PUBLISHED[published].split()) + " |")
        for key in (key for key in settings if key[0] == published):
            label = ", ".join(key)
            cells = (
                "/".join(f"{board.row(name, size, label).rmse:.3g}" for size in sizes)
                for name in COLUMNS.values()
            )
            print(f"| {key[1]} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="|".join(TABLES))
    parser.add_argument("--repeats", type=int, help="logs of each size")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    for name in arguments.tables or TABLES:
        rerun(name, arguments.repeats, arguments.jobs)
