"""How often the intervals of the analyses hold the truth, and how wide they are.

    python benchmarks/coverage.py [--logs 200] [PART ...]

A return's true distribution comes from 400,000 episodes of the target; values are exact.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np

import opereg
from opereg.components.registry import component
from opereg_plugins.environments.tabular import values

EPISODES = 500


@cache
def task(name):
    return component("environment", name)


@cache
def true_returns(name):
    batches = (task(name).collect(20_000, 10**6 + k, task(name).target) for k in range(20))
    return np.sort(np.concatenate([logs.returns(task(name).gamma) for logs in batches])).round(9)


def run(name, seed, logs=None, **settings):
    it = task(name)
    logs = logs or it.collect(EPISODES, seed)
    return opereg.evaluate(logs, it.target, gamma=it.gamma, seed=seed, progress=False, **settings)


def risk(seed):
    """Each part yields (task, figure, interval, truth)."""
    for name, threshold in ("ring", 11), ("hidden-state", 12), ("frozen-lake:gamma=0.98", 0.3):
        found, returns = run(name, seed, risk=True, folds=2).risk, true_returns(name)
        for p in 0.1, 0.5, 0.9:
            yield name, f"quantile {p}", found.quantile(p).interval, returns[int(p * len(returns))]
        yield name, "CVaR 0.1", found.cvar(0.1).interval, returns[: len(returns) // 10].mean()
        below = np.mean(returns < threshold)
        yield name, f"chance below {threshold}", found.chance_below(threshold).interval, below
        cdf = returns.searchsorted(found.grid + 1e-9) / len(returns)
        yield name, "band, everywhere (widest point)", found.band, cdf


def subgroups(seed):
    it = task("ring:horizon=10")
    truths = values(it.dynamics, it.target(np.arange(it.states)), it.gamma, it.horizon)[0]
    groups = run("ring:horizon=10", seed, by=lambda states: states < 2).subgroups
    yield "ring:horizon=10", "subgroup, states 0 and 1", groups[True].interval, truths[:2].mean()
    yield "ring:horizon=10", "subgroup, other states", groups[False].interval, truths[2:].mean()


def units(seed):
    """50 people with 10 episodes each, whose first reward is off by an amount of their own."""
    name, people = "ring:horizon=5", np.arange(EPISODES) // 10
    logs, own = task(name).collect(EPISODES, seed), np.random.default_rng([1, seed]).normal(size=50)
    logs = replace(logs, rewards=logs.rewards + own[people][logs.episodes] * (logs.steps == 0))
    for figure, each in ("units ignored", logs), ("clustered", replace(logs, units=people)):
        yield name, figure, run(name, seed, each).interval, task(name).truth().value


def intervals(seed):
    name = "ring:horizon=5"
    for method, settings in {
        "normal": {},
        "bootstrap": {"resamples": 79},
        "bernstein": {"return_range": (0, 5)},
        "betting": {"return_range": (0, 5)},
    }.items():
        report = run(name, seed, estimators="drl", folds=2, interval=method, **settings)
        yield name, method, report.interval, task(name).truth().value


def sensitivity(seed):
    report, truth = run("confounded", seed, sensitivity=[2]), task("confounded").truth().value
    found = report.sensitivity
    yield "confounded", "plain interval", report.interval, truth
    yield "confounded", "bounds at factor 2", (found.lower[1], found.upper[1]), truth
    yield "confounded", "the same with sampling error", found.intervals[1], truth


def main():
    parts = {part.__name__: part for part in (risk, subgroups, units, intervals, sensitivity)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="|".join(parts))
    parser.add_argument("--logs", type=int, default=200)
    arguments = parser.parse_args()
    print("| task | figure | covered | median width |\n|---|---|---|---|")
    for part in arguments.parts:
        rows = defaultdict(list)
        for seed in range(arguments.logs):
            for name, figure, (low, high), truth in parts[part](seed):
                covered = np.all((low <= truth + 1e-8) & (truth - 1e-8 <= high))
                rows[name, figure].append((covered, np.max(high - low)))
        for (name, figure), found in rows.items():
            covered, widths = np.transpose(found)
            print(f"| {name} | {figure} | {covered.mean():.1%} | {np.median(widths):.3g} |")


if __name__ == "__main__":
    main()
