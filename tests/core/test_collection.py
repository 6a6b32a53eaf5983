"""`collect`, on whichever gymnasium is installed."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import TimeLimit, TransformObservation
from hypothesis import given, settings
from hypothesis import strategies as st

import opereg
from opereg import InputError, Policy, collect
from opereg.api.rollouts.collection import STEP_LIMIT
from opereg.data.policies.distributions import Normal

MODES = list(getattr(gymnasium.vector, "AutoresetMode", [None]))


class Walk(gymnasium.Env):
    """Shows [step, random tag, last action] in one reused buffer. Action -1 ends it; pays 2 + a."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self):
        self.buffer = np.zeros(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.buffer[:] = 0, self.np_random.random(), 0
        return self.buffer, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.buffer[0] += 1
        self.buffer[2] = action
        return self.buffer, 2.0 + action, bool(action == -1), False, {}


gymnasium.register("CollectedWalk-v0", Walk, max_episode_steps=4, disable_env_checker=True)


def walk():
    return gymnasium.make("CollectedWalk-v0")


def vector(mode=None, size=3, make=walk, kind=SyncVectorEnv):
    return kind([make] * size, copy=False, **({"autoreset_mode": mode} if mode else {}))


KINDS = {
    "id": lambda: "CollectedWalk-v0",
    "env": walk,
    **{f"vector {mode}": lambda mode=mode: vector(mode) for mode in MODES},
}
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
PROBABILITIES = np.array([0.3, 0.2, 0.5])


def fixed(probabilities):
    return lambda seen: np.tile(probabilities, (len(seen), 1))


def check_walk(logs, episodes, limit):
    last = logs.offsets[1:] - 1
    tags = logs.observations[last, 1]
    assert (logs.n_episodes, logs.time_limit, len(set(tags))) == (episodes, limit, episodes)
    assert logs.action_labels.tolist() == [-1, 0, 1]
    before = np.where(logs.steps > 0, np.roll(logs.actions, 1), 0)
    assert np.array_equal(logs.observations, np.c_[logs.steps, tags[logs.episodes], before])
    assert np.array_equal(logs.final_observations, np.c_[logs.lengths, tags, logs.actions[last]])
    assert np.array_equal(logs.rewards, 2 + logs.actions)  # an autoreset step would pay 0
    assert np.allclose(logs.log_propensities, np.log(PROBABILITIES[logs.actions + 1]))
    assert np.array_equal(logs.terminated, logs.actions[last] == -1)  # even at the time limit
    assert (logs.actions == -1).sum() == logs.terminated.sum()
    assert (logs.lengths[~logs.terminated] == limit).all()


@every_kind
@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.integers(1, 80), st.integers(0, 100), st.none() | st.integers(1, 6))
def test_logs_are_what_happened(make, episodes, seed, horizon):
    logs = collect(make(), fixed(PROBABILITIES), episodes, seed, horizon)
    check_walk(logs, episodes, min(horizon or 4, 4))


@pytest.mark.parametrize("mode", MODES)
def test_subprocesses(mode):
    env = vector(mode, 2, lambda: TransformObservation(walk(), np.copy, None), AsyncVectorEnv)
    try:
        check_walk(collect(env, fixed(PROBABILITIES), 21), 21, 4)
    finally:
        env.close()


def test_each_vector_environment_keeps_its_own_mode():
    for env in [vector(mode) for mode in MODES]:
        mode = getattr(env, "autoreset_mode", None)
        check_walk(collect(env, fixed(PROBABILITIES), 20), 20, 4)
        assert getattr(env, "autoreset_mode", None) == mode


def test_short_episodes_are_not_favoured():
    # Keeping the first 9 episodes to finish in 8 slots would give a mean length near 1.5.
    env = vector(size=8)
    lengths = [collect(env, fixed(PROBABILITIES), 9, seed).lengths for seed in range(120)]
    assert np.mean(lengths) == pytest.approx(1 + 0.7 + 0.7**2 + 0.7**3, abs=0.12)


@every_kind
def test_a_seed_repeats_and_shares_nothing_with_its_neighbour(make):
    env = make()
    first, other, again = (collect(env, "uniform", 12, seed) for seed in (5, 6, 5))
    assert np.array_equal(first.observations, again.observations)
    assert np.array_equal(first.actions, again.actions)
    assert not set(first.observations[:, 1]) & set(other.observations[:, 1])


@every_kind
def test_the_policy_sees_the_step_and_history_of_live_episodes_only(make):
    calls = []

    def policy(seen, step, history):
        t = history.step
        calls.append(len(seen))
        assert np.array_equal(step, seen[:, 0])
        assert history.observations.shape == (len(seen), t, 3)
        assert (history.observations[:, :, 0] == np.arange(t)).all()
        assert (history.observations[:, :, 1] == seen[:, 1:2]).all()
        assert np.array_equal(
            history.actions, np.c_[history.observations[..., 2], seen[:, 2]][:, 1:]
        )
        assert np.array_equal(history.rewards, 2 + history.actions)
        return fixed(PROBABILITIES)(seen)

    assert collect(make(), policy, 20).n_steps == sum(calls)


def test_actions_are_drawn_with_the_policys_probabilities():
    logs = collect("CollectedWalk-v0", fixed([0.25, 0.75, 0]), 1000)
    assert set(logs.actions) == {-1, 0}
    assert (logs.actions == 0).mean() == pytest.approx(0.75, abs=0.03)


def test_a_policy_may_name_its_own_actions():
    logs = collect(walk(), Policy(fixed([1, 0]), "mine", np.array([1, 0])), 2)
    assert set(logs.actions) == {1}


@pytest.mark.parametrize("mode", ["single", *MODES])
def test_dicts_tuples_and_text(mode):
    parts = spaces.Tuple([spaces.Discrete(9), spaces.Text(9)])
    space = spaces.Dict({"raw": Walk.observation_space, "parts": parts})

    def make():
        return TransformObservation(
            walk(), lambda x: {"raw": x, "parts": (int(x[0]), "a" * (int(x[0]) + 1))}, space
        )

    logs = collect(make() if mode == "single" else vector(mode, make=make), "uniform", 20)
    for batch, steps in ((logs.observations, logs.steps), (logs.final_observations, logs.lengths)):
        assert np.array_equal(batch["raw"][:, 0], steps)
        assert np.array_equal(batch["parts"][0], steps)
        assert batch["parts"][1].tolist() == ["a" * (step + 1) for step in steps]


def test_native_cartpole_follows_the_plain_ones_dynamics():
    logs = collect("CartPole-v1", "uniform", 30, horizon=20)
    after = np.roll(logs.observations, -1, axis=0)
    after[logs.offsets[1:] - 1] = logs.final_observations
    env = gymnasium.make("CartPole-v1").unwrapped
    for state, action, expected in zip(logs.observations, logs.actions, after, strict=True):
        env.reset()
        env.state = state.astype(float)
        assert np.allclose(env.step(action)[0], expected, atol=1e-5)
    assert np.array_equal(logs.returns(), logs.lengths)


def test_frozen_lake_logs_the_policys_probability_not_the_transitions():
    logs = collect("FrozenLake-v1", np.full((16, 4), 0.25), 70)
    assert np.allclose(logs.log_propensities, np.log(0.25))
    assert logs.observations.shape == (logs.n_steps,)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: "CartPole-v1", 500),
        (lambda: "FrozenLake-v1", 100),
        (lambda: "Blackjack-v1", None),
        (lambda: gymnasium.make_vec("CartPole-v1", 2, max_episode_steps=7), 7),
        (lambda: gymnasium.make_vec("FrozenLake-v1", 2, max_episode_steps=7), 7),
        (lambda: TimeLimit(Walk(), 3), 3),
        (lambda: TimeLimit(walk(), 9), 4),
    ],
)
def test_time_limit(make, limit):
    assert collect(make(), "uniform", 3).time_limit == limit


def test_a_horizon_that_the_environment_cuts_short_is_no_time_limit():
    class Cut(Walk):
        def step(self, action):
            return *super().step(action)[:3], self.buffer[0] == 2, {}

    assert collect(Cut(), fixed([0, 1, 0]), 2, horizon=5).time_limit is None


def test_an_endless_episode_asks_for_a_horizon():
    with pytest.raises(InputError, match=r"after 10,000 steps.*Give a horizon"):
        collect(Walk(), fixed([0, 1, 0]), 1)
    assert collect(Walk(), fixed([0, 1, 0]), 1, horizon=STEP_LIMIT + 1).n_steps == STEP_LIMIT + 1


@pytest.mark.parametrize("env", ["Pendulum-v1", gymnasium.make_vec("Pendulum-v1", 2)])
def test_continuous_actions(env):
    def sample(seen, rng):
        return seen[:, :1] + rng.normal(size=(len(seen), 1))

    def log_prob(seen, actions):
        return -((actions - seen[:, :1]) ** 2)[:, 0] / 2 - np.log(2 * np.pi) / 2

    logs = collect(env, SimpleNamespace(sample=sample, log_prob=log_prob), 3, horizon=5)
    assert (logs.actions.shape, logs.discrete, logs.action_labels) == ((15, 1), False, None)
    assert np.array_equal(logs.log_propensities, log_prob(logs.observations, logs.actions))
    assert collect(env, SimpleNamespace(sample=sample), 3, horizon=5).log_propensities is None
    assert np.allclose(collect(env, "uniform", 3, horizon=5).log_propensities, np.log(1 / 4))


def test_a_continuous_function_is_called_once_a_step_with_its_history():
    calls = []

    def noisy(seen, history):
        calls.append(history.actions.shape)
        return Normal(seen[:, :1], 3.0, -2.0, 2.0)

    logs = collect("Pendulum-v1", noisy, 3, horizon=4)
    assert calls == [(3, step, 1) for step in range(4)]
    density = Normal(logs.observations[:, :1], 3.0, -2.0, 2.0).log_density(logs.actions)
    assert np.array_equal(logs.log_propensities, density)
    logs = collect("Pendulum-v1", lambda seen: seen[:, 0], 3, horizon=4)
    assert np.array_equal(logs.actions, logs.observations[:, :1])
    assert logs.log_propensities is None


def test_a_model_is_logged_with_its_own_density():
    sb3 = pytest.importorskip("stable_baselines3")
    policy = opereg.stochastic(sb3.SAC("MlpPolicy", "Pendulum-v1", buffer_size=1, device="cpu"))
    logs = collect("Pendulum-v1", policy, 3, horizon=4)
    density = policy.log_prob(logs.observations, logs.actions)
    assert np.allclose(logs.log_propensities, density, atol=1e-4)


def test_a_task_by_name():
    logs = collect("toy:episodes=9", horizon=3)
    assert (logs.n_episodes, logs.time_limit) == (9, 3)
    assert np.allclose(collect("toy", "uniform", 2).log_propensities, np.log(0.5))


def test_a_policy_cannot_edit_the_logs():
    with pytest.raises(ValueError, match="read-only"):
        collect(walk(), lambda seen: seen.fill(1 / 3), 1)


def respaced(**changes):
    env = Walk()
    vars(env).update(changes)
    return env


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": "CartPol-v1"}, "cannot make 'CartPol-v1'.*CartPole"),
        ({"env": "Taxi-v1"}, "cannot make 'Taxi-v1'.*Taxi-v"),
        ({"env": Walk}, "Give a gymnasium id"),
        ({"env": respaced(action_space=spaces.Text(2))}, "TransformAction"),
        ({"env": respaced(action_space=spaces.MultiBinary(40))}, "the limit is 100,000"),
        ({"env": respaced(action_space=spaces.Discrete(10**12))}, "the limit is 100,000"),
        ({"env": respaced(observation_space=spaces.Sequence(spaces.Discrete(2)))}, "fixed shape"),
        ({"episodes": 0}, "episodes is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"horizon": 2.5}, "horizon is 2.5"),
        ({"policy": fixed([0.5, 0.5])}, "2 probabilities for 3 actions"),
        ({"policy": fixed([0.5, 0.5, 0.5])}, "sum to 1"),
        ({"policy": Policy(fixed([1]), "mine", np.array([7]))}, r"has actions \[7\]"),
        ({"env": "Pendulum-v1", "policy": [0.5, 0.5]}, "continuous"),
        ({"env": "Pendulum-v1", "policy": SimpleNamespace(sample=lambda x, _: x)}, r"\(2, 1\)"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(InputError, match=message):
        collect(**{"env": "CollectedWalk-v0", "policy": "uniform", "episodes": 2, **changes})


def test_an_id_gives_what_make_gives_whatever_its_vector_entry_point(monkeypatch):
    def clipped(num_envs, **options):
        envs = SyncVectorEnv([lambda: TimeLimit(Walk(), 3)] * num_envs)
        return gymnasium.wrappers.vector.ClipReward(envs, 0, 1)

    spec = EnvSpec("Walk-v0", Walk, max_episode_steps=3, vector_entry_point=clipped)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    logs = collect("Walk-v0", "uniform", 20)
    np.testing.assert_array_equal(logs.rewards, 2 + logs.actions)


def test_cartpole_is_still_run_as_array_code():
    by_id = collect("CartPole-v1", "uniform", 100)
    vectorised = collect(gymnasium.make_vec("CartPole-v1", 100), "uniform", 100)
    np.testing.assert_array_equal(by_id.observations, vectorised.observations)
