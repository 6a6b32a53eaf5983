"""Rescaling or shifting the rewards only rescales or shifts the answer."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import opereg
from opereg.components.registry import component


def on_task(name, episodes, **settings):
    task = component("environment", name)
    settings = {"gamma": task.gamma, "horizon": task.horizon, **settings}
    return task.collect(episodes, 0), task.target, settings


def ended_at_the_horizon(logs, target, settings):
    flags = np.ones(logs.n_episodes, bool)
    return replace(logs, terminated=flags), target, settings


def without_finals(logs, target, settings):
    return replace(logs, final_observations=None, has_final=np.zeros(0, bool)), target, settings


def balancing():
    logs = opereg.collect("CartPole-v1", "uniform", episodes=150, seed=0, horizon=40)
    return logs, lambda x: np.eye(2)[(x[:, 2] + 0.3 * x[:, 3] > 0) * 1], {"gamma": 0.99}


def clicks():
    rng = np.random.default_rng(0)
    actions = rng.integers(5, size=1000)
    table = {"obs": rng.integers(4, size=1000), "action": actions, "propensity": np.full(1000, 0.2)}
    logs = opereg.load(pd.DataFrame({**table, "reward": 1.0 * (rng.random(1000) < 0.01)}))
    return logs, [0.0, 0.0, 0.0, 0.2, 0.8], {}


CASES = {
    "tabular": lambda: on_task("ring:horizon=5", 200),
    "tabular, with endings": lambda: on_task("frozen-lake", 200),
    "ended at the horizon": lambda: ended_at_the_horizon(*on_task("ring:horizon=5", 200)),
    "unending": lambda: on_task("ring:horizon=inf,gamma=0.9", 100),
    "unending, without finals": lambda: without_finals(*on_task("ring:horizon=inf,gamma=0.9", 100)),
    "past the logs": lambda: without_finals(*on_task("ring:horizon=5", 20, horizon=9)),
    "drifting": lambda: on_task("seasons", 200),
    "features": lambda: on_task("toy", 100, horizon=6),
    "one step": lambda: on_task("bandit", 400),
    "rare clicks": clicks,
    "continuous actions": lambda: on_task("linear-quadratic", 60, horizon=8),
    "simulated": balancing,
}


@cache
def case(name):
    logs, target, settings = CASES[name]()
    return logs, target, settings, opereg.evaluate(logs, target, **settings)


def assert_follows(name, scale, shift):
    logs, target, settings, plain = case(name)
    report = opereg.evaluate(
        replace(logs, rewards=scale * logs.rewards + shift), target, **settings
    )
    gamma, horizon = report.gamma, report.horizon
    steps = horizon if gamma == 1 else (1 - gamma**horizon) / (1 - gamma)
    value, *ends = (np.array([report.value, *report.interval]) - shift * steps) / scale
    expected = pytest.approx([plain.value, *plain.interval], abs=1e-3 * np.ptp(plain.interval))
    assert np.isfinite(plain.interval).all()
    assert [value, *sorted(ends)] == expected
    assert [it.code for it in report.findings] == [it.code for it in plain.findings]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_change_of_unit_only_rescales_the_answer(name, sign):
    rng = np.random.default_rng([len(name), sign + 1])
    assert_follows(name, sign * 10 ** (sign * rng.uniform(-9, -3)), 0.0)


@pytest.mark.parametrize(
    "name", [it for it in CASES if it not in ("tabular, with endings", "simulated")]
)
def test_a_change_of_origin_only_shifts_the_answer_where_no_episode_ends_early(name):
    rng = np.random.default_rng(len(name))
    assert_follows(name, rng.uniform(0.1, 3), rng.choice([-1, 1]) * 10 ** rng.uniform(2, 5))


@pytest.mark.parametrize("horizon", [60, np.inf])
@pytest.mark.parametrize("finals", [True, False])
def test_what_follows_the_logs_is_not_counted_as_zero(horizon, finals):
    logs, target, settings = on_task("ring:horizon=30", 200, gamma=0.9, horizon=horizon)
    logs = logs if finals else without_finals(logs, target, settings)[0]
    settings["estimators"] = ["auto", "wdr", "wpdis"]
    plain = opereg.evaluate(logs, target, **settings)
    shifted = opereg.evaluate(replace(logs, rewards=logs.rewards + 100), target, **settings)
    gap = 100 * (1 - 0.9**horizon) / 0.1
    for name in plain:
        assert shifted[name].value - gap == pytest.approx(plain[name].value, abs=0.01)
    assert shifted.logged_return - gap == pytest.approx(plain.logged_return)
