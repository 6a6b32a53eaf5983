"""Time `drl` and `auto`, fitting included, against d3rlpy's DiscreteFQE, on one log and one thread.

All evaluate a greedy DiscreteCQL, as FQE knows no other form. They aim at different values: opereg
at the one up to the logs' time limit, FQE at the unending one. Each is shown beside its rollouts.
"""

import time
from functools import partial

import click
import d3rlpy
import gymnasium
import numpy as np
import torch
from threadpoolctl import threadpool_limits

import opereg
from opereg import greedy
from opereg_adapters.d3rlpy_logs import to_d3rlpy

GAMMA = 0.99
HORIZON = 100
UNENDING = 1000
"""Steps after which the discount, 4e-5, leaves nothing that shows in two decimals."""
ROLLOUTS = 500


def behavior(seen):
    return 0.35 + 0.3 * np.eye(2)[(seen[:, 2] + 0.3 * seen[:, 3] > 0).astype(int)]


def fit(algo, dataset, steps):
    silent = d3rlpy.logging.NoopAdapterFactory()
    algo.fit(dataset, steps, n_steps_per_epoch=steps, logger_adapter=silent, show_progress=False)
    return algo


def opereg_report(logs, cql, name):
    return opereg.evaluate(logs, greedy(cql), gamma=GAMMA, estimators=[name], progress=False)


def fqe_value(logs, dataset, cql, steps):
    fqe = fit(d3rlpy.ope.DiscreteFQE(cql, d3rlpy.ope.FQEConfig(gamma=GAMMA)), dataset, steps)
    # d3rlpy's own initial-state evaluator also counts every 1,024th step as an initial state.
    starts = logs.observations[logs.offsets[:-1]]
    return fqe.predict_value(starts, cql.predict(starts)).mean()


def timed(work):
    """CPU seconds, wall seconds and the result."""
    cpu, wall = time.process_time(), time.perf_counter()
    result = work()
    return time.process_time() - cpu, time.perf_counter() - wall, result


def rollouts(cql, horizon):
    env = gymnasium.make_vec("CartPole-v1", ROLLOUTS, max_episode_steps=horizon)
    returns = opereg.collect(env, greedy(cql), ROLLOUTS, seed=1).returns(GAMMA)
    return f"{returns.mean():.2f} ± {returns.std(ddof=1) / ROLLOUTS**0.5:.2f}"


@click.command(help=__doc__)
@click.option("--episodes", type=click.IntRange(min=1), default=1000, show_default=True)
@click.option("--cql-steps", type=click.IntRange(min=1), default=2000, show_default=True)
@click.option("--fqe-steps", type=click.IntRange(min=1), default=20_000, show_default=True)
def main(episodes, cql_steps, fqe_steps):
    torch.set_num_threads(1)
    d3rlpy.seed(0)
    with threadpool_limits(1):
        logs = opereg.collect("CartPole-v1", behavior, episodes, horizon=HORIZON)
        dataset = to_d3rlpy(logs)
        config = d3rlpy.algos.DiscreteCQLConfig(learning_rate=1e-3, target_update_interval=100)
        cql = fit(config.create(), dataset, cql_steps)
        ours = {name: timed(partial(opereg_report, logs, cql, name)) for name in ("drl", "auto")}
        fqe = timed(partial(fqe_value, logs, dataset, cql, fqe_steps))
        truth = rollouts(cql, HORIZON)
        rows = {
            **{
                f"{name}, horizon {HORIZON}": (*row[:2], row[2].value, truth)
                for name, row in ours.items()
            },
            f"FQE, {fqe_steps:,} steps, unending": (*fqe, rollouts(cql, UNENDING)),
        }
    print(f"\n{logs.n_episodes:,} episodes, {logs.n_steps:,} steps, gamma {GAMMA}, one thread")
    print(f"{'':30}{'CPU s':>8}{'wall s':>8}{'answer':>9}  rollouts")
    for name, (cpu, wall, answer, truth) in rows.items():
        print(f"{name:30}{cpu:8.2f}{wall:8.2f}{answer:9.2f}  {truth}")
    for name, (cpu, wall, report) in ours.items():
        print(f"{'FQE / ' + name:30}{fqe[0] / cpu:7.1f}x{fqe[1] / wall:7.1f}x")
        print("  its interval: {:.1f} to {:.1f}, {}".format(*report.interval, report.verdict))


if __name__ == "__main__":
    main()
