"""The default estimator against its targets, over fresh logs of every task.

python benchmarks/accuracy.py [TASK ...] [--repeats R] [--jobs J]
"""

import argparse
import math
from statistics import geometric_mean

import opereg

# The RMSE to reach. None stands for 1.5 times that of the best single estimator.
TARGETS = {
    "toy": 0.80,
    "cliff-walking": 0.01,
    "frozen-lake": 0.035,
    "frozen-lake-8x8": 0.028,
    "taxi": 0.15,
    "slippery-cliff": 4.0,
    "icu-sepsis": 0.015,
    "cartpole": 0.70,
    "mountain-car": 0.49,
    "seasons": None,
    "hidden-state": None,
    "sensors": None,
    "frozen-lake:cuts=0.03": None,
    "frozen-lake:propensities=false": None,
    "ring:horizon=inf,gamma=0.9": None,
    "bandit": None,
    "linear-quadratic": None,
    "linear-quadratic:propensities=false": None,
    "pendulum": None,
    "pendulum:propensities=false": None,
    "poor-overlap": math.inf,
}
SINGLE = ["drl", "drl-lagged:k=2", "drl-lagged:k=8", "dr", "wdr", "wpdis", "dm", "mis"]
CONTINUOUS = {
    "toy",
    "cartpole",
    "mountain-car",
    "sensors",
    "bandit",
    "linear-quadratic",
    "pendulum",
}
NOT_STOCHASTIC = {"cliff-walking", "mountain-car", "poor-overlap"}
PAPER_REPEATS = 30


def paper_rmse(task: str, repeats: int, jobs: int) -> float:
    """That of drl as published: two folds, and histogram or kernel learners for each step."""
    q, ratio = (
        ("kernel", "epanechnikov")
        if task.partition(":")[0] in CONTINUOUS
        else ("tabular", "histogram")
    )
    setting = {"estimators": ["drl"], "q": q, "ratio": ratio, "folds": 2}
    return opereg.benchmark(task, **setting, repeats=repeats, jobs=jobs).rows[0].rmse


def main(tasks: list[str], repeats: int, jobs: int) -> None:
    print("| Task | RMSE | Target | Best single | Paper's drl | Coverage | Width | Unreliable |")
    print("|---" * 8 + "|")
    coverages, ratios = [], []
    for task in tasks:
        pooled = "drl-stationary" if "horizon=inf" in task else "drl-pooled"
        singles = [pooled, *SINGLE] if TARGETS.get(task) is None else [pooled, "drl", "wdr"]
        board = opereg.benchmark(task, estimators=["auto", *singles], repeats=repeats, jobs=jobs)
        auto, *others = board.rows
        best = min((row for row in others if not row.no_answer), key=lambda row: row.rmse)
        paper = paper_rmse(task, min(repeats, PAPER_REPEATS), jobs)
        coverages.append(auto.coverage)
        if task not in NOT_STOCHASTIC:
            ratios.append(auto.rmse / paper)
        print(
            f"| `{task}` | {auto.rmse:.3g} | {TARGETS.get(task) or 1.5 * best.rmse:.3g} "
            f"| {best.rmse:.3g} `{best.estimator}` | {paper:.3g} | {auto.coverage:.1%} "
            f"| {auto.width:.3g} = {auto.width / auto.rmse:.1f}x "
            f"| {auto.unreliable / repeats:.1%} |",
            flush=True,
        )
    print(f"\nCoverage over all tasks: {sum(coverages) / len(coverages):.1%}")
    if ratios:
        print(f"RMSE over the paper's, on stochastic tasks: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TARGETS))
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=-1)
    main(**vars(parser.parse_args()))
