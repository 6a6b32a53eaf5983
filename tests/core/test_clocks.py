"""A column of the observation that counts the steps changes nothing that the step would not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import opereg
from opereg.components.registry import component

CLOCKS = {
    "step": lambda steps, episodes: steps,
    "share left": lambda steps, episodes: (1 - steps / 300).astype(np.float32),
    "text": lambda steps, episodes: (np.datetime64("2024-01-01") + steps).astype(str),
    "staggered date": lambda steps, episodes: 19_000 + episodes * 37 % 101 + 7 * steps,
}


def with_clock(logs, clock, join=lambda x, t: {"x": x, "t": t}):
    final = np.flatnonzero(logs.has_final)
    return replace(
        logs,
        observations=join(logs.observations, clock(logs.steps, logs.episodes)),
        final_observations=join(logs.final_observations, clock(logs.lengths[final], final)),
    )


def assert_same(report, plain):
    assert np.isfinite(plain.interval).all()
    figures = pytest.approx([plain.value, *plain.interval], abs=0.02 * np.ptp(plain.interval))
    assert [report.value, *report.interval] == figures
    assert report.verdict == plain.verdict


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("name", ["frozen-lake", "toy:horizon=8"])
def test_a_clock_that_the_target_ignores_changes_nothing(name, clock):
    task = component("environment", name)
    logs, settings = task.collect(400, 0), {"gamma": task.gamma, "horizon": task.horizon}
    clocked = with_clock(logs, CLOCKS[clock])
    report = opereg.evaluate(clocked, lambda seen: task.target(seen["x"]), **settings)
    assert_same(report, opereg.evaluate(logs, task.target, **settings))


@pytest.mark.parametrize("name", ["frozen-lake", "toy:horizon=8"])
def test_a_target_that_reads_the_clock_is_one_that_reads_the_step(name):
    task = component("environment", name)
    logs, settings = task.collect(400, 0), {"gamma": task.gamma, "horizon": task.horizon}

    def target(x, step):
        own = task.target(x)
        return np.where(step[:, None] < 4, own, (own + 1 / own.shape[1]) / 2)

    def reading(seen):
        x = seen[:, :-1].reshape(-1, *logs.observations.shape[1:])
        return target(x.astype(logs.observations.dtype), seen[:, -1])

    clocked = with_clock(logs, CLOCKS["step"], lambda x, t: np.column_stack([x, t]))
    plain = opereg.evaluate(logs, target, **settings)
    assert_same(opereg.evaluate(clocked, reading, **settings), plain)


def test_a_simulation_runs_with_a_clock():
    def target(x):
        return np.eye(2)[(x[:, 2] + 0.3 * x[:, 3] > 0) * 1]

    logs = opereg.collect("CartPole-v1", "uniform", episodes=150, seed=0, horizon=30)
    report = opereg.evaluate(with_clock(logs, CLOCKS["step"]), lambda seen: target(seen["x"]))
    assert 25 < report.interval[0] <= 30 <= report.interval[1] + 1e-9 < 31


def test_an_age_that_sways_the_logger_and_the_pay_is_kept():
    rng, step = np.random.default_rng(0), np.tile(np.arange(4), 1000)
    old = np.repeat(rng.integers(2, size=1000), 4)
    action = (rng.random(4000) < 0.2 + 0.6 * old) * 1
    columns = {"episode": np.arange(4000) // 4, "step": step, "obs": 30 + 40 * old + step}
    table = pd.DataFrame(columns).assign(action=action, reward=old + rng.normal(size=4000) / 4)
    low, high = opereg.evaluate(table, [0.0, 1.0]).interval
    assert 1.6 < low < 4 * old.mean() < high < 2.5
