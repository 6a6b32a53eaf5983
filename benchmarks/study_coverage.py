"""Count how often the default's intervals for the questions of a study hold the truth.

python benchmarks/study_coverage.py [--logs L] [--episodes N] [STUDY ...]
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

import opereg
from opereg.base.arrays import Array

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from covering import covers
from simulated_studies import Regime, as_logged, doses, events, logs_of, value_by_step

ROLLOUTS = 2_000_000
Outcomes = Iterator[tuple[str, bool]]


def never(x: Array, step: int, action: Array) -> Array:
    return 0 * action


def if_sick(x: Array, step: int, action: Array) -> Array:
    return x


def also_if_sick(x: Array, step: int, action: Array) -> Array:
    return action | x


def one_less(x: Array, step: int, action: Array) -> Array:
    return np.maximum(action - 1, 0)


def half_less(x: Array, step: int, action: Array) -> Array:
    return action - 0.5


@cache
def truth(study, regime: Regime, **options: bool) -> Array:
    return value_by_step(study(ROLLOUTS, 2**31, regime, **options))


def of_events(n: int, seed: int) -> Outcomes:
    logs, risks = logs_of(events(n, seed)), truth(events, if_sick)
    report = opereg.evaluate(logs, "x == 1", horizon=3, minimize=True, by_step=True)
    others = {"never": 0, "also": "action or x == 1"}
    found = opereg.compare(logs, others, horizon=3, minimize=True)
    found = opereg.Comparison({"rule": report, **found.reports})
    contrast, untreated = found.contrast("rule", "never"), truth(events, never)[-1]
    bands = [it.band for it in report.by_step.points]
    yield "a rule's risk", covers(report.interval, risks[-1])
    yield "its risk curve, at all steps", all(map(covers, bands, risks))
    yield "risk difference", covers(contrast.difference.interval, risks[-1] - untreated)
    yield "risk ratio", covers(contrast.ratio.interval, risks[-1] / untreated)
    yield "as logged, unless sick", covers(found["also"].interval, truth(events, also_if_sick)[-1])


def of_doses(n: int, seed: int, amounts: bool = False) -> Outcomes:
    regime, name = (half_less, "half a unit less") if amounts else (one_less, "one dose less")
    value, usual = (truth(doses, it, amounts=amounts)[-1] for it in (regime, as_logged))
    found = opereg.compare(logs_of(doses(n, seed, amounts=amounts)), {name: regime})
    yield name, covers(found[name].interval, value)
    yield f"{name}, against the logs", covers(found.difference(name).interval, value - usual)


STUDIES = {"events": of_events, "doses": of_doses, "amounts": lambda *it: of_doses(*it, True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--episodes", type=int, default=500)
    given = parser.parse_args()
    print("| Study | Figure | Covered |\n|---|---|---|")
    for study in given.studies:
        covered = defaultdict(list)
        for seed in range(given.logs):
            for figure, held in STUDIES[study](given.episodes, seed):
                covered[figure].append(held)
        for figure, held in covered.items():
            print(f"| `{study}` | {figure} | {np.mean(held):.1%} |", flush=True)


if __name__ == "__main__":
    main()
