"""Evaluating while Stable-Baselines3 trains."""

import csv
from dataclasses import replace

import pytest

from opereg import InputError, collect, epsilon_greedy, evaluate, stochastic

sb3 = pytest.importorskip("stable_baselines3")

from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.logger import configure  # noqa: E402
from stable_baselines3.common.vec_env import VecNormalize  # noqa: E402

from opereg_adapters.sb3.callback import OffPolicyCallback  # noqa: E402

SETTINGS = {"estimators": ["pdis"], "gamma": 0.9}
UNVARIED = collect("CartPole-v1", "uniform", 200, horizon=5)
"""Its rewards are all 1, which makes every estimate unreliable."""
LOGS = replace(UNVARIED, rewards=UNVARIED.observations[:, 1])
SMALL = {"policy_kwargs": {"net_arch": [8]}, "seed": 0, "device": "cpu"}


def a2c():
    env = VecNormalize(make_vec_env("CartPole-v1", 2))
    return sb3.A2C("MlpPolicy", env, n_steps=4, learning_rate=0.01, **SMALL)


def dqn():
    return sb3.DQN("MlpPolicy", "CartPole-v1", buffer_size=1000, learning_starts=300, **SMALL)


def logged(model, steps, callback, folder):
    model.set_logger(configure(str(folder), ["csv"]))
    model.learn(steps, callback)
    model.logger.close()
    with (folder / "progress.csv").open() as file:
        return [row for row in csv.DictReader(file) if row.get("opereg/verdict")]


def test_each_score_is_logged_and_is_what_evaluate_gives(tmp_path):
    fresh = []

    def form(model):
        fresh.append(evaluate(LOGS, stochastic(model), **SETTINGS))
        return stochastic(model)

    callback, model = OffPolicyCallback(LOGS, form, eval_freq=6, **SETTINGS), a2c()
    rows = logged(model, 24, callback, tmp_path)
    assert [it.to_dict() for it in callback.reports] == [it.to_dict() for it in fresh]
    assert fresh[0].value != fresh[1].value
    for row, report in zip(rows, fresh, strict=True):
        numbers = [float(row[f"opereg/{name}"]) for name in ("value", "low", "high")]
        assert (numbers, row["opereg/verdict"]) == ([report.value, *report.interval], "reliable")
    assert [row["time/total_timesteps"] for row in rows] == ["12", "24"]
    logged(model, 16, callback, tmp_path)
    assert list(callback.comparison()) == ["step 12", "step 24", "step 12 (3)"]


def test_scoring_does_not_change_the_training():
    callbacks = OffPolicyCallback(LOGS, stochastic, eval_freq=3), None
    first, second = (a2c().learn(16, it).policy.parameters_to_vector() for it in callbacks)
    assert (first == second).all()


def test_an_unreliable_estimate_is_not_logged_as_a_number(tmp_path, caplog):
    callback = OffPolicyCallback(UNVARIED, eval_freq=4, **SETTINGS)
    [row] = logged(dqn(), 4, callback, tmp_path)
    assert row["opereg/verdict"] == callback.reports[0].verdict == "unreliable"
    assert [row[f"opereg/{name}"] for name in ("value", "low", "high")] == ["nan"] * 3
    assert f"step 4 is unreliable ({callback.reports[0].findings[0].code}" in caplog.text


def test_logs_that_are_in_the_replay_buffer_are_refused():
    model = dqn().learn(250)
    callback = OffPolicyCallback(model, lambda it: epsilon_greedy(it, 1), eval_freq=1, horizon=5)
    with pytest.raises(InputError, match="in the training set too"):
        model.learn(4, callback)


def test_mistakes_are_refused_before_any_training():
    model, callback = a2c(), OffPolicyCallback(LOGS)
    with pytest.raises(InputError, match="greedy and a stochastic form"):
        model.learn(8, callback)
    assert model.num_timesteps == 0
    with pytest.raises(InputError, match="no checkpoint"):
        callback.comparison()
    for wrong in {"eval_freq": 0}, {"eval_freq": 1.5}, {"form": "greedy"}, {"gama": 1}:
        with pytest.raises(InputError, match=next(iter(wrong))):
            OffPolicyCallback(LOGS, **wrong)
