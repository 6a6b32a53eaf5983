"""Each further task is of the kind it claims to be, and its true value is right."""

import math

import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.utils.env_checker import check_env
from scipy import stats

import opereg
from opereg.components.registry import component
from opereg_plugins.environments import bandit

CONTINUOUS = ["linear-quadratic", "pendulum"]


def task(name):
    return component("environment", name)


def assert_mean(samples, value):
    assert abs(samples.mean() - value) < 4 * stats.sem(samples)


def markov_value(env, pooled):
    """The target's value in the tabular model of a large log, pooled over steps or not."""
    logs, target = env.collect(10_000), env.target(np.arange(env.dynamics.n_observations))
    states = logs.observations.reshape(-1, env.horizon)
    following = np.column_stack([states[:, 1:], logs.final_observations]).ravel()
    pairs, v = logs.observations * target.shape[1] + logs.actions, np.zeros(len(target))
    for step in reversed(range(env.horizon)):
        rows = pooled | (logs.steps == step)
        sums = np.bincount(pairs[rows], (logs.rewards + v[following])[rows])
        v = (target * (sums / np.bincount(pairs[rows])).reshape(target.shape)).sum(axis=1)
    return v[states[:, 0]].mean()


@pytest.mark.parametrize(
    "name",
    [
        "seasons",
        "seasons:horizon=40,gamma=0.95",
        "hidden-state",
        "bandit",
        "bandit:horizon=3",
        "poor-overlap",
        "linear-quadratic",
        "linear-quadratic:horizon=3,gamma=0.7",
    ],
)
def test_exact_values_match_rollouts(name):
    env = task(name)
    assert env.truth().stderr == 0
    assert_mean(env.collect(20_000, policy=env.target).returns(env.gamma), env.truth().value)


def test_seasons_are_markov_at_each_step_but_cannot_be_pooled():
    env = task("seasons")
    error = math.sqrt(env.bounds().mdp / env.episodes)
    assert abs(markov_value(env, pooled=False) - env.truth().value) < error
    assert markov_value(env, pooled=True) < env.truth().value - 10 * error
    assert env.bounds().pooled == math.inf


def test_hidden_state_misleads_markov_models_but_not_importance_sampling():
    env = task("hidden-state")
    for pooled in (False, True):
        assert markov_value(env, pooled) > 1.1 * env.truth().value
    logs = env.collect(20_000)
    probabilities = env.target(logs.observations)[np.arange(logs.n_steps), logs.actions]
    ratios = (
        (probabilities / np.exp(logs.log_propensities)).reshape(-1, env.horizon).cumprod(axis=1)
    )
    assert_mean((ratios * logs.rewards.reshape(ratios.shape)).sum(axis=1), env.truth().value)
    assert set(logs.observations) == {0, 1, 2, 3}
    assert env.bounds() is None


@pytest.mark.parametrize("name", ["seasons", "hidden-state", "confounded"])
def test_an_exact_value_shows_the_policy_only_the_observation(name):
    env = task(name)

    def policy(observations):
        return np.eye(env.dynamics.n_actions)[1 * (observations >= 2)]

    assert_mean(env.collect(4000, policy=policy).returns(), env.value_of(policy).value)


@pytest.mark.parametrize("features", [5, 20])
def test_sensors_have_unlike_scales(features):
    spreads = task(f"sensors:features={features}").collect().observations.std(axis=0)
    np.testing.assert_allclose(np.sort(spreads), np.logspace(-3, 4, features), rtol=0.5)


def test_the_bandit_has_one_step_and_its_quadrature_has_converged(monkeypatch):
    logs, value = task("bandit").collect(), task("bandit").truth().value
    assert (logs.n_steps, logs.terminated.sum()) == (5000, 5000)
    monkeypatch.setattr(bandit, "NODES", 80)
    assert task("bandit").truth().value == pytest.approx(value, abs=1e-9)


def test_under_poor_overlap_the_same_logs_fit_far_apart_values():
    low, high = task("poor-overlap"), task("poor-overlap:prize=7")
    np.testing.assert_array_equal(low.collect().rewards, high.collect().rewards)
    assert low.truth().value < -80 < 80 < high.truth().value


def test_an_infinite_linear_quadratic_horizon_is_the_limit_of_long_ones():
    unending, long = (task(f"linear-quadratic:horizon={h},gamma=0.9") for h in ("inf", 400))
    assert unending.truth().value == pytest.approx(long.truth().value, abs=1e-10)


def test_pendulum_episodes_replay_in_gymnasium():
    logs, theirs = task("pendulum:horizon=100").collect(10), PendulumEnv()
    assert np.abs(logs.actions).max() > theirs.max_torque
    episodes = logs.observations.reshape(10, 100, 3)
    following = np.concatenate([episodes[:, 1:], logs.final_observations[:, None]], axis=1)
    for row, (cos, sin, spin) in enumerate(logs.observations.astype(float)):
        theirs.state = np.array([np.arctan2(sin, cos), spin])
        seen, reward = theirs.step(logs.actions[row])[:2]
        np.testing.assert_allclose(seen, following.reshape(-1, 3)[row], atol=1e-5)
        assert reward == pytest.approx(logs.rewards[row], abs=1e-5)
    starts = np.array([theirs.reset(seed=seed)[0] for seed in range(500)])
    ours = task("pendulum:horizon=1").collect().observations
    assert stats.ks_2samp(starts, ours).pvalue.min() > 0.001


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_actions_are_logged_with_their_densities(name):
    env = task(name)
    check_env(env.make(), skip_render_check=True)
    logs = env.collect(200)
    assert (logs.lengths == env.horizon).all()
    np.testing.assert_array_equal(logs.actions, env.collect(200).actions)
    normal = env.behavior(logs.observations)
    law = stats.norm(normal.mean, normal.deviation)
    np.testing.assert_allclose(logs.log_propensities, law.logpdf(logs.actions).sum(axis=1))
    assert stats.kstest(law.cdf(logs.actions).ravel(), "uniform").pvalue > 0.001


def test_continuous_copies_reset_on_the_step_after_an_end():
    copies = task("pendulum:horizon=2").make_vector(3)
    copies.reset(seed=0)
    steps = [copies.step(np.ones((3, 1))) for _ in range(5)]
    assert [step[1][0] == 0 for step in steps] == [False, False, True, False, False]
    assert [step[3][0] for step in steps] == [False, True, False, False, True]


@pytest.mark.parametrize("name", ["frozen-lake", "cartpole", "pendulum"])
def test_a_cut_episode_is_the_start_of_the_whole_one(name):
    whole, logs = task(name).collect(100), task(f"{name}:cuts=0.03").collect(100)
    rows = whole.offsets[logs.episodes] + logs.steps
    for field in ("observations", "actions", "rewards", "log_propensities"):
        np.testing.assert_array_equal(getattr(logs, field), getattr(whole, field)[rows])
    cut = logs.lengths < whole.lengths
    assert 0 < cut.sum() < 100
    np.testing.assert_array_equal(logs.terminated, whole.terminated & ~cut)
    np.testing.assert_array_equal(logs.final_observations[~cut], whole.final_observations[~cut])
    following = whole.observations[(whole.offsets[:-1] + logs.lengths)[cut]]
    np.testing.assert_array_equal(logs.final_observations[cut], following)


def test_cuts_come_at_the_given_rate():
    assert_mean(task("ring:cuts=0.03").collect(5000).lengths, (0.97 ** np.arange(20)).sum())
    assert task("ring:cuts=1").collect().lengths.max() == 1
    assert task("ring:cuts=0.03").bounds() is None


def test_cuts_and_missing_propensities_touch_only_the_behaviours_logs():
    env = task("toy:rollouts=500,cuts=0.03,propensities=false")
    assert env.collect().log_propensities is None
    assert env.truth() == task("toy:rollouts=500").truth()
    logs = env.collect(policy=env.target)
    assert logs.log_propensities is not None
    assert (logs.lengths == env.horizon).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ring", {"cuts": 3}),
        ("ring", {"propensities": "no"}),
        ("sensors", {"features": 4}),
        ("sensors", {"features": 21}),
        ("sensors", {"features": 7.5}),
        ("confounded", {"factor": 0.5}),
        ("confounded", {"factor": "2"}),
        ("poor-overlap", {"prize": math.nan}),
    ],
)
def test_bad_options_are_refused(name, options):
    with pytest.raises(opereg.InputError, match=f"{next(iter(options))} is"):
        type(task(name))(**options)
