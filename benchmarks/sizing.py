"""Log as many episodes as `episodes_for` asks for, and see what width they give.

python benchmarks/sizing.py [--logs L]
"""

import argparse

import numpy as np

import opereg
from opereg.api.tasks.environment import Environment
from opereg.components.registry import component

TASKS = ("ring", "frozen-lake", "bandit", "poor-overlap")
PILOT = 500


def widths(task: Environment, seed: int) -> tuple[float, float]:
    """The width reached over that asked for, half the pilot's: of the value, and of the gain."""

    def results(episodes: int, seed: int) -> tuple:
        logs, estimand = (
            task.collect(episodes, seed),
            {"gamma": task.gamma, "horizon": task.horizon},
        )
        found = opereg.compare(logs, {"target": task.target}, **estimand, progress=False)
        return found["target"], found.difference("target")

    shares = [np.nan, np.nan]
    for k, pilot in enumerate(results(PILOT, 2 * seed)):
        width = min(np.ptp(pilot.interval) / 2, np.finfo(float).max)
        if total := pilot.episodes_for(width).total:
            shares[k] = np.ptp(results(total, 2 * seed + 1)[k].interval) / width
    return shares[0], shares[1]


def summary(shares: np.ndarray) -> str:
    known = shares[~np.isnan(shares)]
    if not len(known):
        return "no number promised"
    low, middle, high = np.quantile(known, [0.1, 0.5, 0.9])
    return f"{middle:.2f} ({low:.2f} to {high:.2f}), {len(known)} logs"


def main(logs: int) -> None:
    print("| Task | Value | Gain |\n|---|---|---|")
    for name in TASKS:
        shares = np.array([widths(component("environment", name), seed) for seed in range(logs)])
        print(f"| `{name}` | {' | '.join(map(summary, shares.T))} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=20)
    main(**vars(parser.parse_args()))
