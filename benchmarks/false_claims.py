"""Count how often `compare` claims an improvement that is not there, and finds one that is.

python benchmarks/false_claims.py [--task NAME] [--logs L] [--episodes N] [--gain G]
"""

import argparse
from collections import Counter
from itertools import combinations

import numpy as np
from scipy.optimize import brentq

import opereg
from opereg.base.arrays import Array
from opereg.components.registry import component
from opereg_plugins.environments.tabular import Tabular

CANDIDATES = 10


def worth(task: Tabular, value: float, rng: np.random.Generator) -> Array:
    """A random policy near the behaviour, moved towards the target or uniform to have `value`."""
    states = np.arange(task.dynamics.n_states)
    behavior, target = task.behavior(states), task.target(states)
    start = 0.7 * behavior + 0.3 * rng.dirichlet(np.ones(behavior.shape[1]), len(states))
    end = target if task.value_of(start).value < value else np.full_like(start, 1 / start.shape[1])

    def excess(share: float) -> float:
        return task.value_of(start + share * (end - start)).value - value

    return start + brentq(excess, 0, 1, xtol=1e-14) * (end - start)


def outcomes(comparison: opereg.Comparison, gains: dict[str, float]) -> dict[str, bool]:
    truths = {**gains, None: 0.0}
    covered = [
        low - 1e-9 <= truths[name] - truths[other] <= high + 1e-9
        for name, other in combinations(truths, 2)
        for low, high in [comparison.difference(name, other).interval]
    ]
    best = {name for name, gain in gains.items() if gain == max(gains.values())}
    return {
        "A false improvement is claimed": any(gains[it] <= 0 for it in comparison.improvements),
        f"All {len(covered)} differences are covered": all(covered),
        "Every truly best candidate could be best": best <= set(comparison.could_be_best),
        "A real improvement is recommended": gains.get(comparison.recommended, 0) > 0,
    }


def main(task: str, logs: int, episodes: int, gain: float) -> None:
    environment, rng = component("environment", task), np.random.default_rng(0)
    logged = environment.value_of(environment.behavior).value
    gains = {f"tied {k}": 0.0 for k in range(CANDIDATES)} | {"better": gain}
    policies = {name: worth(environment, logged + it, rng) for name, it in gains.items()}
    cases = {"All tied": list(gains)[:-1], "One better": list(gains)[1:]}
    counts = {case: Counter[str]() for case in cases}
    estimand = {"gamma": environment.gamma, "horizon": environment.horizon}
    for seed in range(logs):
        log = environment.collect(episodes, seed)
        every = opereg.compare(log, policies, **estimand, seed=seed, progress=False)
        for case, names in cases.items():
            comparison = opereg.Comparison({name: every[name] for name in names})
            counts[case].update(outcomes(comparison, {name: gains[name] for name in names}))
    print(f"{task}: the logging policy is worth {logged:.4g}, and the better one {gain:g} more\n")
    print(f"| Of {logs} logs | {' | '.join(cases)} |\n|---|---|---|")
    for outcome in counts["All tied"]:
        print(f"| {outcome} | {' | '.join(f'{counts[case][outcome]:d}' for case in cases)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="ring", help="a tabular task")
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--gain", type=float, default=0.2, help="of the one better candidate")
    main(**vars(parser.parse_args()))
