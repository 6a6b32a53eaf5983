"""Show by simulation that dr and drl attain their bounds, and how the bounds grow.

python benchmarks/theorems.py [--repeats R] [--jobs J]
"""

import argparse

import numpy as np

import opereg
from opereg_plugins.environments.ring import Ring

SIZES = (50, 200, 800, 3200)
HORIZONS = (10, 20, 40, 80, 160)


def main(repeats: int, jobs: int) -> None:
    # Learners that fit each step apart, as the theorems assume; the default q would pool them.
    learners = {"q": "tabular", "ratio": "tabular"}
    task = Ring(horizon=10)
    board = opereg.benchmark(
        task, estimators=["dr", "drl"], **learners, episodes=SIZES, repeats=repeats, jobs=jobs
    )
    print("| n x variance | " + " | ".join(f"n = {n:,}" for n in SIZES) + " | Bound |")
    print("|---" * (len(SIZES) + 2) + "|")
    for name, bound in ("dr", board.bounds.nmdp), ("drl", board.bounds.mdp):
        values = {n: [answer.value for answer in board.row(name, n).answers] for n in SIZES}
        scaled = " | ".join(f"{n * np.var(values[n], ddof=1):.2f}" for n in SIZES)
        print(f"| `{name}` | {scaled} | {bound:.2f} |")

    bounds = [Ring(horizon=horizon).bounds() for horizon in HORIZONS]
    print("\n| Horizon | " + " | ".join(map(str, HORIZONS)) + " |")
    print("|---" * (len(HORIZONS) + 1) + "|")
    print("| NMDP bound | " + " | ".join(f"{bound.nmdp:.3g}" for bound in bounds) + " |")
    print("| MDP bound | " + " | ".join(f"{bound.mdp:.3g}" for bound in bounds) + " |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=600)
    parser.add_argument("--jobs", type=int, default=-1)
    main(**vars(parser.parse_args()))
