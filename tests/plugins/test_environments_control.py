"""The control tasks, at short horizons: the contract, the policies and both kinds of log."""

import importlib.util
import pickle
import sys

import gymnasium
import numpy as np
import pytest

import opereg
from opereg.components.registry import component
from opereg.testing import check_environment

MODULES = {
    "hopper": "mujoco",
    "half-cheetah": "mujoco",
    "ant": "mujoco",
    "walker": "mujoco",
    "lunar-lander": "Box2D",
    "acrobot": "gymnasium",
    "breakout": "minatar",
}
IDS = {
    "hopper": "Hopper-v5",
    "half-cheetah": "HalfCheetah-v5",
    "ant": "Ant-v5",
    "walker": "Walker2d-v5",
    "lunar-lander": "LunarLander-v3",
    "acrobot": "Acrobot-v1",
}

pytestmark = pytest.mark.filterwarnings("ignore:builtin type .* has no __module__")


def installed(*names):
    def needs(module):
        missing = importlib.util.find_spec(module) is None
        return pytest.mark.skipif(missing, reason="needs the extra `control`")

    return [pytest.param(name, marks=needs(MODULES[name])) for name in names]


def task(name):
    return component("environment", name)


@pytest.mark.parametrize("name", installed(*MODULES))
def test_the_checks_for_third_parties_pass(name):
    outcomes = check_environment(f"{name}:horizon=2,rollouts=50")
    assert {"truth", "propensities"} <= {it.check for it in outcomes if it.status == "passed"}


@pytest.mark.parametrize("name", installed(*IDS))
def test_episodes_are_gymnasiums_own(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes its warnings to a file there
    env = pickle.loads(pickle.dumps(task(name)))
    ours, theirs = (
        opereg.collect(made, env.behavior, 1, horizon=env.horizon)
        for made in (env.make(), gymnasium.make(IDS[name]))
    )
    for field in ("observations", "actions", "rewards", "terminated"):
        np.testing.assert_array_equal(getattr(ours, field), getattr(theirs, field))


@pytest.mark.parametrize("name", installed("half-cheetah"))
def test_mujoco_leaves_no_file_and_prints_nothing(name, monkeypatch, tmp_path, capfd):
    monkeypatch.chdir(tmp_path)
    task(f"{name}:horizon=2").collect(1)
    assert (list(tmp_path.iterdir()), *capfd.readouterr()) == ([], "", "")


@pytest.mark.parametrize("name", installed("breakout"))
def test_no_action_sticks_from_one_episode_to_the_next(name):
    env, paddles = task(name).make(), set()
    for seed in range(100):
        env.reset(seed=seed)
        paddles.add(env.step(0)[0][-1, :, 0].argmax())
        env.step(2)
    assert paddles == {4}


@pytest.mark.parametrize("name", installed(*MODULES))
def test_the_six_targets_differ_and_the_last_beats_the_first(name):
    env = task(name)
    first, *others, last = env.targets.values()
    assert len(others) == 4
    assert {"noise" in it for it in env.targets} == {True, False}
    episodes = 20 if name == "breakout" else 3
    worst, best = (
        opereg.collect(env.make(), it, episodes).returns(env.gamma).mean() for it in (first, last)
    )
    assert worst < best


def test_each_stage_writes_a_fifth_of_the_replay_logs():
    env = task("acrobot:replay=true,behavior_noise=0,horizon=60")
    logs = env.collect(11)
    assert (logs.n_episodes, logs.time_limit, logs.log_propensities) == (11, 60, None)
    assert logs.has_final.all()
    writers = np.array([1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5])[logs.episodes]
    for stage in range(1, 6):
        agrees = env.policy(stage)(logs.observations).argmax(axis=1) == logs.actions
        assert agrees[writers == stage].all() and not agrees.all()
    assert env.collect(2).n_episodes == 2
    with pytest.raises(opereg.InputError, match="episodes is 0"):
        env.collect(0)
    with pytest.raises(opereg.InputError, match="no one policy writes replay logs"):
        _ = env.behavior


def test_replay_logs_pass_the_checks():
    outcomes = check_environment("acrobot:replay=true,horizon=2,rollouts=50")
    assert "seeded-logs" in {it.check for it in outcomes if it.status == "passed"}


def test_noise_is_epsilon_or_a_clipped_gaussians_deviation():
    probabilities = task("acrobot:noise=0.3").target(np.ones((1, 6)))
    np.testing.assert_allclose(np.sort(probabilities[0]), [0.1, 0.1, 0.8])
    states = np.random.default_rng(0).normal(size=(50, 11))
    noisy, plain = task("hopper:noise=0.3").target(states), task("hopper").target(states)
    np.testing.assert_array_equal(noisy.mean, plain.actions)
    assert (noisy.deviation, noisy.low, noisy.high, np.abs(plain.actions).max()) == (0.3, -1, 1, 1)


@pytest.mark.parametrize(
    ("name", "module"),
    [("hopper", "mujoco"), ("lunar-lander", "Box2D"), ("breakout", "minatar.gym")],
)
def test_a_missing_extra_is_named(name, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(opereg.InputError, match=r'pip install "\.\[control\]"'):
        task(name).collect(1)


@pytest.mark.parametrize(
    "option", ["stage=0", "stage=6", "noise=-1", "behavior_noise=2", "replay=2"]
)
def test_bad_options_are_refused(option):
    with pytest.raises(opereg.InputError, match=option.partition("=")[0]):
        task(f"acrobot:{option}")
