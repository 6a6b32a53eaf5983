"""The built-in tasks: their dynamics against gymnasium's, their values, and the contract."""

import importlib.util
import math
import pickle
from dataclasses import dataclass

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.utils.env_checker import check_env

import opereg
from opereg.api.tasks.environment import Environment
from opereg.components.registry import component, specs
from opereg_plugins.environments import mountain_car

needs_sepsis = pytest.mark.skipif(
    importlib.util.find_spec("icu_sepsis") is None, reason="needs the extra `sepsis`"
)
NAMES = [
    pytest.param(entry.name, marks=[needs_sepsis] * (entry.name == "icu-sepsis"))
    for entry in specs("environment")
    if entry.built_in and entry.name not in ("linear-quadratic", "pendulum")  # continuous actions
    if ".control." not in entry.target  # in test_environments_control.py
]
GRIDS = {
    "cliff-walking": CliffWalkingEnv,
    "slippery-cliff": lambda: CliffWalkingEnv(is_slippery=True),
    "frozen-lake": FrozenLakeEnv,
    "frozen-lake-8x8": lambda: FrozenLakeEnv(map_name="8x8"),
    "taxi": TaxiEnv,
}


def task(name):
    return component("environment", name)


def assert_mean(returns, value, stderr=0.0):
    assert abs(returns.mean() - value) < 4 * math.sqrt(returns.var() / len(returns) + stderr**2)


@pytest.mark.parametrize(
    ("name", "value", "digits", "pooled_rmse"),
    [
        ("cliff-walking", -45.80, 2, 0.0),
        ("frozen-lake", 0.406, 3, 0.030),
        ("frozen-lake-8x8", 0.545, 3, 0.022),
        ("taxi", 2.41, 2, 0.12),
        ("slippery-cliff", -134.4, 1, 3.1),
        pytest.param("icu-sepsis", 0.823, 3, 0.0115, marks=needs_sepsis),
    ],
)
def test_tabular_values_and_bounds(name, value, digits, pooled_rmse):
    env = task(name)
    truth, bounds = env.truth(), env.bounds()
    assert (round(truth.value, digits), truth.stderr) == (value, 0)
    assert math.sqrt(bounds.pooled / env.episodes) == pytest.approx(pooled_rmse, rel=0.04)
    assert bounds.pooled <= bounds.mdp * (1 + 1e-12) <= bounds.nmdp * (1 + 1e-9)
    assert_mean(env.collect(4000, policy=env.target).returns(), truth.value)


@pytest.mark.parametrize(
    ("name", "value"), [("toy", 20.4), ("mountain-car", -125.6), ("cartpole", 68.3)]
)
def test_values_from_rollouts(name, value):
    env = task(f"{name}:rollouts=10000")
    truth = env.truth()
    assert abs(truth.value - value) < 4 * truth.stderr < 1
    assert env.bounds() is None


@pytest.mark.parametrize("name", GRIDS)
def test_grid_steps_follow_gymnasiums_table(name):
    mdp, theirs, draws = task(name).dynamics, GRIDS[name](), 600
    pairs = np.arange(mdp.n_states * mdp.n_actions)
    states, actions = np.divmod(pairs.repeat(draws), mdp.n_actions)
    outcome = mdp.advance(states, actions, np.zeros_like(states), np.random.default_rng(0))
    drawn = np.column_stack(outcome).reshape(len(pairs), draws, 3)
    for pair in pairs:
        probabilities = {}
        for probability, *result in theirs.P[pair // mdp.n_actions][pair % mdp.n_actions]:
            probabilities[tuple(result)] = probabilities.get(tuple(result), 0) + probability
        shares = [(drawn[pair] == result).all(axis=1).mean() for result in probabilities]
        assert math.isclose(sum(shares), 1)
        assert np.abs(np.subtract(shares, list(probabilities.values()))).max() < 0.1
    np.testing.assert_array_equal(mdp.initial, theirs.initial_state_distrib)


@pytest.mark.parametrize("name", GRIDS)
def test_exact_values_match_rollouts_in_gymnasium(name):
    env = task(name)
    copies = gymnasium.vector.SyncVectorEnv([GRIDS[name]] * 10)
    logs = opereg.collect(copies, env.target, episodes=200, horizon=env.horizon)
    assert_mean(logs.returns(), env.truth().value)


@pytest.mark.parametrize(
    ("name", "make"), [("mountain-car", MountainCarEnv), ("cartpole", CartPoleEnv)]
)
def test_control_episodes_replay_in_gymnasium(name, make):
    dynamics, rng, terminations = task(name).dynamics, np.random.default_rng(0), 0
    for seed in range(20):
        theirs = make()
        theirs.reset(seed=seed)
        states = np.array([theirs.state])
        for step in range(200):
            action = rng.choice(dynamics.action_space.n, p=task(name).target(states)[0])
            states, reward, ended = dynamics.advance(states, np.array([action]), step, rng)
            seen, *outcome = theirs.step(action)[:3]
            np.testing.assert_allclose(states[0], seen, rtol=1e-6, atol=1e-7)
            assert [reward[0], ended[0]] == outcome
            if ended[0]:
                terminations += 1
                break
    assert terminations >= 10
    starts = np.array([theirs.reset(seed=seed)[0] for seed in range(500)])
    for edge in (np.min, np.max):
        np.testing.assert_allclose(edge(dynamics.start(500, rng), 0), edge(starts, 0), atol=0.003)


@needs_sepsis
def test_sepsis_matches_its_package():
    import icu_sepsis  # noqa: F401  (registers the id)

    env = task("icu-sepsis")
    ours = env.collect(policy=env.target)
    theirs = opereg.collect(gymnasium.make("Sepsis/ICU-Sepsis-v2"), env.target, 500, horizon=100)
    assert_mean(theirs.returns(), env.truth().value)
    assert_mean(theirs.lengths, ours.lengths.mean())
    assert task("icu-sepsis:rare=1").truth().value == pytest.approx(env.truth().value)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("name", NAMES)
def test_every_task_keeps_the_contract(name):
    env = pickle.loads(pickle.dumps(task(name)))
    check_env(env.make().unwrapped, skip_render_check=True)
    logs, again, other = env.collect(30, seed=1), env.collect(30, seed=1), env.collect(30, seed=2)
    assert (logs.n_episodes, logs.time_limit) == (30, env.horizon)
    assert (logs.lengths[~logs.terminated] == env.horizon).all()
    np.testing.assert_array_equal(logs.observations, again.observations)
    assert not np.array_equal(logs.actions, other.actions)
    probabilities = env.behavior(logs.observations)[np.arange(logs.n_steps), logs.actions]
    np.testing.assert_allclose(np.exp(logs.log_propensities), probabilities)


def test_copies_reset_on_the_step_after_an_end():
    copies = task("cliff-walking:horizon=2").make_vector(3)
    start, _ = copies.reset(seed=0)
    steps = [copies.step([0, 0, 0]) for _ in range(5)]
    assert [step[1][0] for step in steps] == [-1, -1, 0, -1, -1]
    assert [step[3][0] for step in steps] == [False, True, False, False, True]
    np.testing.assert_array_equal(steps[2][0], start)
    with pytest.raises(opereg.InputError, match="Use 0 to 3"):
        copies.step([0, 4, 0])


def test_q_learning_finds_the_shortest_path_along_the_cliff():
    assert task("cliff-walking:greedy=q-learning,target_mix=1").truth().value == -13


def test_q_learning_drives_the_car_to_the_goal_and_repeats_itself():
    env = task("mountain-car:greedy=q-learning,behavior_mix=1")
    logs = env.collect(200)
    assert logs.terminated.all()
    mountain_car._learned_actions.cache_clear()
    np.testing.assert_array_equal(env.collect(200).actions, logs.actions)


@pytest.mark.parametrize("name", ["ring", "frozen-lake"])
def test_an_infinite_horizon_is_the_limit_of_long_ones(name):
    env = task(f"{name}:horizon=inf,gamma=0.9,length=30")
    long = task(f"{name}:horizon=400,gamma=0.9")
    assert env.truth().value == pytest.approx(long.truth().value, abs=1e-12)
    assert env.collect(200).lengths.max() == 30
    bounds = task(f"{name}:horizon=inf,gamma=0.9,length=400").bounds()
    assert bounds == pytest.approx((math.inf, math.inf, long.bounds().pooled))


@dataclass(frozen=True, kw_only=True)
class Lake(Environment):
    """All that a third party has to write."""

    horizon: float = 30
    rollouts: int = 1500
    behavior = "uniform"

    def make(self):
        return gymnasium.make("FrozenLake-v1")

    def target(self, observations):
        return task("frozen-lake").target(observations)


def test_a_third_party_supplies_only_make_policies_and_horizon():
    assert Lake().collect(70).n_episodes == 70
    assert Lake().bounds() is None
    value, stderr = Lake().truth()
    assert abs(value - task("frozen-lake:horizon=30").truth().value) < 4 * stderr


def test_rollouts_serve_an_infinite_horizon():
    ring = task("ring:horizon=inf,gamma=0.8,length=3,rollouts=4000")

    @dataclass(frozen=True, kw_only=True)
    class Rolled(type(ring)):
        value_of = Environment.value_of

    value, stderr = Rolled(**vars(ring)).truth()
    assert abs(value - ring.truth().value) < 4 * stderr


def test_a_time_limit_below_the_horizon_is_refused():
    with pytest.raises(opereg.InputError, match="cuts episodes at step 100"):
        Lake(horizon=150, rollouts=300).truth()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ring", {"horizon": math.inf}, "discount below 1"),
        ("ring", {"horizon": 2.5}, "whole number of steps"),
        ("ring", {"horizon": 0}, "whole number of steps"),
        ("ring", {"gamma": 1.5}, "gamma is 1.5"),
        ("ring", {"states": 1}, "states is 1"),
        ("ring", {"episodes": 0}, "episodes is 0"),
        ("taxi", {"target_mix": -0.1}, "target_mix"),
        ("mountain-car", {"greedy": "best"}, "momentum or q-learning"),
    ],
)
def test_bad_options_are_refused(name, options, message):
    with pytest.raises(opereg.InputError, match=message):
        type(task(name))(**options)
