import json

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium import spaces

from opereg import InputError, as_policy, collect, greedy, softmax, stochastic
from opereg.cli import main
from sampled_actions import assert_draws_from

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")
vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

VECTOR, RANGE = spaces.Box(40, 60, (3,)), spaces.Box(-1, 5, (1,))
UNIT = spaces.Box(-1, 1, (3,))
SEEN = np.random.default_rng(0).uniform(-1, 1, (50, 3)).astype(np.float32)


class Noise(gymnasium.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, seed=None, options=None):
        self.observation_space.seed(0)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


def built(name, actions, observations=UNIT, normalised=False, policy="MlpPolicy", **options):
    env = vec_env.DummyVecEnv([lambda: Noise(observations, actions)])
    if name in ("PPO", "A2C"):
        options |= {"n_steps": 8} | ({"batch_size": 8, "n_epochs": 1} if name == "PPO" else {})
    else:
        options["buffer_size"] = 20
    options["policy_kwargs"] = {"net_arch": [8]} | options.get("policy_kwargs", {})
    env = vec_env.VecNormalize(env) if normalised else env
    model = getattr(sb3, name)(policy, env, seed=0, device="cpu", **options)
    if hasattr(model.policy, "action_net"):  # it starts all but uniform
        torch.nn.init.normal_(model.policy.action_net.weight)
    return model


def saved(model, folder):
    model.save(folder / "model.zip")
    return folder / "model.zip"


@pytest.mark.parametrize("name", ["PPO", "A2C"])
@pytest.mark.parametrize(
    "space", [spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 3], start=[5, 0])]
)
def test_discrete_forms_are_what_predict_draws(name, space, tmp_path):
    model = built(name, space)
    with pytest.raises(InputError, match="--form greedy"):
        as_policy(model)
    soft, hard = stochastic(saved(model, tmp_path)), greedy(model)
    assert (soft.name, hard.name) == (f"stochastic {name}", f"greedy {name}")
    best = hard.action_labels[hard(SEEN).argmax(axis=1)]
    assert model.policy.training
    assert np.array_equal(best, model.predict(SEEN, deterministic=True)[0] + space.start)
    drawn = model.predict(np.tile(SEEN[:1], (20_000, 1)))[0] + space.start
    shares = [(drawn == it).reshape(20_000, -1).all(axis=1).mean() for it in soft.action_labels]
    assert np.allclose(soft(SEEN[:1]), shares, atol=0.015)


def test_dqn_is_greedy_and_explores_at_its_saved_rate(tmp_path):
    model = built("DQN", spaces.Discrete(3))
    model.exploration_rate = 0.3
    path, best = saved(model, tmp_path), np.eye(3)[model.predict(SEEN, deterministic=True)[0]]
    assert np.array_equal(as_policy(path)(SEEN), best)
    assert np.allclose(stochastic(path)(SEEN), 0.7 * best + 0.1)
    expected = torch.softmax(model.q_net(torch.tensor(SEEN)) / 2, dim=1).detach()
    assert np.allclose(softmax(path, 2)(SEEN), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("PPO", {}),
        ("SAC", {}),
        ("PPO", {"use_sde": True}),
        ("A2C", {"use_sde": True, "policy_kwargs": {"squash_output": True, "log_std_init": -1}}),
        ("SAC", {"use_sde": True, "policy_kwargs": {"log_std_init": -1}}),
    ],
)
def test_continuous_forms_are_what_predict_draws(name, options, tmp_path):
    model = built(name, RANGE, **options)
    path = saved(model, tmp_path)
    best = model.predict(SEEN, deterministic=True)[0]
    assert np.allclose(greedy(path).sample(SEEN, None), best, atol=1e-5)
    if model.use_sde:
        model.policy.reset_noise(10_000)
    drawn = model.predict(np.tile(SEEN[:1], (10_000, 1)))[0]
    assert_draws_from(stochastic(path), SEEN[:1], drawn, -1, 5)


@pytest.mark.parametrize("name", ["TD3", "DDPG"])
def test_a_deterministic_actor_needs_no_choice(name, tmp_path):
    model = built(name, spaces.Box(-1, 5, (2,)))
    actions = as_policy(saved(model, tmp_path)).sample(SEEN, None)
    assert np.allclose(actions, model.predict(SEEN)[0], atol=1e-5)
    with pytest.raises(InputError, match="no stochastic form"):
        stochastic(model)


def test_dicts_images_and_states():
    image = spaces.Box(0, 255, (36, 36, 3), np.uint8)
    space = spaces.Dict(image=image, place=spaces.Discrete(4), vector=VECTOR)
    model = built("A2C", RANGE, space, policy="MultiInputPolicy")
    pixels = np.random.default_rng(0).integers(0, 255, (3, 36, 36, 3), np.uint8)
    seen = {"vector": SEEN[:3], "place": np.arange(3), "image": pixels}
    expected = model.predict(seen, deterministic=True)[0]
    assert np.allclose(greedy(model).sample(seen, None), expected, atol=1e-5)
    with pytest.raises(InputError, match=r"takes observations in Box.*\(1,\)"):
        greedy(model)(seen | {"vector": SEEN[:3, :1]})


@pytest.mark.parametrize("name", ["PPO", "TD3"])
def test_vecnormalize_is_applied_frozen_and_never_forgotten(name, tmp_path):
    model, seen = built(name, RANGE, VECTOR, normalised=True).learn(8), 50 + 5 * SEEN
    statistics, path = model.get_vec_normalize_env(), saved(model, tmp_path)
    statistics.save(tmp_path / "statistics.pkl")
    before = statistics.obs_rms.mean.copy()
    expected = model.predict(statistics.normalize_obs(seen), deterministic=True)[0]
    given = [greedy(path, vecnormalize=it) for it in (statistics, tmp_path / "statistics.pkl")]
    for policy in greedy(model), *given:
        assert np.allclose(policy.sample(seen, None), expected, atol=1e-5)
        assert policy.name == f"greedy {name} under VecNormalize"
    assert np.array_equal(statistics.obs_rms.mean, before)
    with pytest.raises(InputError, match=r"model\.zip: .*--vecnormalize"):
        greedy(path)
    assert not np.allclose(greedy(path, vecnormalize="none").sample(seen, None), expected)


@pytest.mark.parametrize(
    ("name", "space"), [("PPO", VECTOR), ("TD3", spaces.Box(0, 1, (3,), np.float64))]
)
def test_a_file_that_shows_no_vecnormalize_loads(name, space, tmp_path):
    assert greedy(saved(built(name, RANGE, space).learn(8), tmp_path)).name == f"greedy {name}"


def test_a_file_that_cannot_tell_needs_an_answer(tmp_path):
    model = built("DQN", spaces.Discrete(3), learning_starts=0).learn(40)  # inputs of unit size
    path = saved(model, tmp_path)
    with pytest.raises(InputError, match="does not show whether"):
        as_policy(path)
    assert np.array_equal(greedy(path, vecnormalize="none")(SEEN), as_policy(model)(SEEN))
    assert as_policy(sb3.DQN.load(path, model.env)).name == "greedy DQN"


@pytest.mark.parametrize("normalise", [None, "rewards", "observations"])
@pytest.mark.parametrize(
    ("name", "task"),
    [("DQN", "CartPole-v1"), ("SAC", "MountainCarContinuous-v0"), ("TD3", "Pendulum-v1")],
)
def test_a_file_is_refused_only_if_its_inputs_were_normalised(name, task, normalise, tmp_path):
    env = vec_env.DummyVecEnv([lambda: gymnasium.make(task)])
    env = vec_env.VecNormalize(env, norm_obs=normalise == "observations") if normalise else env
    options = {"buffer_size": 200, "batch_size": 32, "policy_kwargs": {"net_arch": [16]}}
    path = saved(getattr(sb3, name)("MlpPolicy", env, seed=0, **options).learn(120), tmp_path)
    if normalise == "observations":
        with pytest.raises(InputError, match="--vecnormalize"):
            greedy(path)
    else:
        assert greedy(path).name == f"greedy {name}"


def test_seldom_set_flags_and_constants_do_not_hide_vecnormalize(tmp_path):
    class Flagged(Noise):
        calls = 0

        def step(self, action):
            seen, *rest = super().step(action)
            self.calls += 1
            return np.float32([seen[0], self.calls == 1, 0.1]), *rest

    env = vec_env.DummyVecEnv([lambda: Flagged(spaces.Box(-20, 20, (3,)), spaces.Discrete(2))])
    model = sb3.DQN("MlpPolicy", vec_env.VecNormalize(env), seed=0, buffer_size=50).learn(400)
    with pytest.raises(InputError, match="--vecnormalize"):
        greedy(saved(model, tmp_path))


def test_other_files_are_refused(tmp_path):
    (tmp_path / "other.zip").write_text("text")
    with pytest.raises(InputError, match=r"other\.zip: .*model\.save"):
        as_policy(tmp_path / "other.zip")
    with pytest.raises(InputError, match="cannot load the statistics"):
        greedy(built("TD3", RANGE), vecnormalize=tmp_path / "other.zip")


def test_the_command_takes_a_form_and_statistics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = built("A2C", spaces.Discrete(2), spaces.Box(-9, 9, (4,)), normalised=True).learn(8)
    model.save("a2c.zip")
    model.env.save("statistics.pkl")
    collect("CartPole-v1", stochastic(model), 20, horizon=5).save("logs.parquet")
    line = "evaluate logs.parquet --policy a2c.zip --form stochastic -e pdis --json"
    assert CliRunner().invoke(main, line).exit_code == 2
    result = CliRunner().invoke(main, f"{line} --vecnormalize statistics.pkl")
    assert json.loads(result.stdout)["value"] == pytest.approx(5, abs=1e-4)
    assert "stochastic A2C under VecNormalize" in result.stdout
