"""Compare opereg with vw-estimators on bandit logs: `speed`, and the `intervals` of both.

vw-estimators is no dependency. Install it beside the project, and name that folder:

    pip install --no-deps --target .venv-vw vw-estimators==0.2.2
    PYTHONPATH=.venv-vw python benchmarks/vw/compare.py speed

Its package is called `estimators`, like a script in benchmarks/, so this one has its own folder.
"""

import time

import click
import numpy as np
import pyarrow as pa
from estimators.bandits import cressieread, gaussian, ips
from threadpoolctl import threadpool_limits

import opereg
from opereg.stats.finite_sample import mean_bounds

UNIFORM = np.full(4, 0.25)
TASKS = {
    "mild": ([0.4, 0.3, 0.2, 0.1], [0.2, 0.4, 0.6, 0.8]),
    "epsilon 0.2": ([0.85, 0.05, 0.05, 0.05], [0.8, 0.2, 0.3, 0.4]),
    "epsilon 0.02": ([0.985, 0.005, 0.005, 0.005], [0.8, 0.2, 0.3, 0.4]),
    "rare clicks": ([0.85, 0.05, 0.05, 0.05], [0.04, 0.01, 0.02, 0.03]),
}
"""The logger's probabilities, and each action's chance of a reward. The target is uniform."""
LEVELS = (0.8, 0.85, 0.9, 0.92, 0.94, 0.95, 0.96, 0.97, 0.98, 0.99, 0.995, 0.999)


def draw(task, rows, seed):
    """The actions, their propensities and the rewards."""
    logger, chances = map(np.array, TASKS[task])
    rng = np.random.default_rng(seed)
    actions = rng.choice(len(logger), rows, p=logger)
    return actions, logger[actions], (rng.random(rows) < chances[actions]).astype(float)


def fed(estimator, propensities, rewards):
    for propensity, reward in zip(propensities, rewards, strict=True):
        estimator.add_example(propensity, reward, 0.25)
    return estimator


@click.group(help=__doc__)
def main():
    threadpool_limits(1)


@main.command()
@click.option("--rows", default=1_000_000)
def speed(rows):
    """Importance sampling with its normal interval: the least CPU time of three runs."""
    actions, propensities, rewards = draw("epsilon 0.2", rows, 0)
    lists, target = (propensities.tolist(), rewards.tolist()), UNIFORM[actions]
    logs = opereg.load(pa.table({"action": actions, "propensity": propensities, "reward": rewards}))

    def theirs():
        return fed(ips.Estimator(), *lists).get(), fed(gaussian.Interval(), *lists).get()

    def from_arrays():
        result = opereg.from_arrays(
            rewards[:, None], target=target[:, None], behavior=propensities[:, None]
        )
        return result.value, result.interval

    def evaluate():
        report = opereg.evaluate(logs, UNIFORM, estimators="is")
        return report.value, report.interval

    times, results = {}, {}
    for work in (theirs, from_arrays, evaluate) * 3:
        start = time.process_time()
        results[work] = work()
        times[work] = min(times.get(work, np.inf), time.process_time() - start)
    for work, (value, (low, high)) in results.items():
        print(
            f"{work.__name__:12}{value:.6f} ({low:.6f} to {high:.6f})  {times[work]:.3f} s  "
            f"{times[theirs] / times[work]:.1f} times as fast"
        )


@main.command()
@click.option("--logs", default=400)
def intervals(logs):
    """Coverage and mean width at 95%, and the peer's width at the level that covers as often."""
    print("| Task | Rows | Covered | Width | vw-estimators: covered | Width | At equal coverage |")
    print("|---|---|---|---|---|---|---|")
    for task, (_, chances) in TASKS.items():
        for rows in (100, 1000):
            ours, theirs = [], []
            for seed in range(logs):
                actions, propensities, rewards = draw(task, rows, seed)
                shares = UNIFORM[actions] / propensities * np.array([rewards, 1 - rewards])
                above, below = mean_bounds("likelihood", shares, 0.95)
                ours.append((above, 1 - below))
                peer = fed(cressieread.Interval(), propensities.tolist(), rewards.tolist())
                theirs.append([peer.get(1 - level) for level in LEVELS])
            covered, width = _scores(np.array(ours), UNIFORM @ chances)
            coverages, widths = _scores(np.array(theirs), UNIFORM @ chances)
            usual, equal = LEVELS.index(0.95), widths[coverages >= covered]
            print(
                f"| {task} | {rows:,} | {covered:.1%} | {width:.3f} | {coverages[usual]:.1%} | "
                f"{widths[usual]:.3f} | {f'{equal[0]:.3f}' if len(equal) else 'never'} |"
            )


def _scores(ends, truth):
    low, high = ends[..., 0], ends[..., 1]
    return ((low <= truth) & (truth <= high)).mean(axis=0), (high - low).mean(axis=0)


if __name__ == "__main__":
    main()
