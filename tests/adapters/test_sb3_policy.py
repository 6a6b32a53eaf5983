import copy
import json

import gymnasium
import joblib
import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium import spaces
from sklearn.linear_model import LogisticRegression

from opereg import InputError, as_policy, collect, greedy, softmax, stochastic
from opereg.cli import main
from opereg.plugin import map_leaves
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


RAW = {"vecnormalize": "none"}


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
    soft, hard = stochastic(saved(model, tmp_path), **RAW), greedy(model)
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
    assert as_policy(model).name == "greedy DQN"
    path, best = saved(model, tmp_path), np.eye(3)[model.predict(SEEN, deterministic=True)[0]]
    assert np.array_equal(greedy(path, **RAW)(SEEN), best)
    assert np.allclose(stochastic(path, **RAW)(SEEN), 0.7 * best + 0.1)
    expected = torch.softmax(model.q_net(torch.tensor(SEEN)) / 2, dim=1).detach()
    assert np.allclose(softmax(path, 2, **RAW)(SEEN), expected, atol=1e-6)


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
    assert np.allclose(greedy(path, **RAW).sample(SEEN, None), best, atol=1e-5)
    if model.use_sde:
        model.policy.reset_noise(10_000)
    drawn = model.predict(np.tile(SEEN[:1], (10_000, 1)))[0]
    assert_draws_from(stochastic(path, **RAW), SEEN[:1], drawn, -1, 5)


@pytest.mark.parametrize("name", ["TD3", "DDPG"])
def test_a_deterministic_actor_needs_no_choice(name, tmp_path):
    model = built(name, spaces.Box(-1, 5, (2,)))
    for policy in as_policy(model), greedy(saved(model, tmp_path), **RAW):
        assert np.allclose(policy.sample(SEEN, None), model.predict(SEEN)[0], atol=1e-5)
        assert policy.name == f"greedy {name}"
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


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("name", ["PPO", "A2C", "DQN", "SAC", "TD3", "DDPG"])
def test_only_a_trained_on_policy_file_shows_raw_observations(name, normalised, tmp_path):
    model = built(name, spaces.Discrete(2) if name == "DQN" else RANGE, VECTOR, normalised)
    with pytest.raises(InputError, match="--vecnormalize none"):  # weights may come from anywhere
        greedy(saved(model, tmp_path))
    path = saved(model.learn(8), tmp_path)
    assert greedy(model).name == f"greedy {name}" + " under VecNormalize" * normalised
    loaded = type(model).load(path, Noise(VECTOR, model.action_space))
    assert loaded._last_obs is None
    loaded.save(tmp_path / "again.zip")
    for source in path, loaded, tmp_path / "again.zip":
        assert greedy(source, **RAW).name == f"greedy {name}"
        if name in ("PPO", "A2C") and not normalised:
            assert greedy(source).name == f"greedy {name}"
        else:
            with pytest.raises(InputError, match=f"this {name} may .*--vecnormalize none"):
                greedy(source)


@pytest.mark.parametrize(
    ("space", "order"),
    [
        (VECTOR, None),
        (spaces.Box(40, 60, (2, 3)), "first"),
        (spaces.Box(40, 60, (2, 3)), "last"),
        (spaces.Dict(a=VECTOR, b=UNIT), None),
    ],
)
def test_vecnormalize_inside_vecframestack_scales_each_frame_but_no_padding(space, order):
    def single():
        return vec_env.DummyVecEnv([lambda: Noise(copy.deepcopy(space), RANGE)])

    is_dict = isinstance(space, spaces.Dict)
    statistics = vec_env.VecNormalize(single(), norm_obs_keys=["a"] if is_dict else None)
    trained, raw = (vec_env.VecFrameStack(it, 3, order) for it in (statistics, single()))
    model = sb3.A2C("MultiInputPolicy" if is_dict else "MlpPolicy", trained, seed=0).learn(10)
    torch.nn.init.normal_(model.policy.action_net.weight, std=0.1)
    statistics.training = False
    policy, inputs, seen = greedy(model), trained.reset(), raw.reset()
    for _ in range(4):
        expected = model.predict(inputs, deterministic=True)[0]
        assert np.allclose(policy.sample(seen, None), expected, atol=1e-5)
        inputs, seen = trained.step(expected)[0], raw.step(expected)[0]
    with pytest.raises(InputError, match="cannot be told from VecFrameStack's padding"):
        policy(map_leaves(np.zeros_like, seen))


def test_the_statistics_of_another_task_are_refused():
    other = built("A2C", RANGE, spaces.Box(0, 1, (4,)), normalised=True).env
    with pytest.raises(InputError, match="not the model's"):
        greedy(built("A2C", RANGE), vecnormalize=other)(SEEN)


def test_trpo_goes_under_its_own_name(tmp_path):
    contrib = pytest.importorskip("sb3_contrib")
    model = contrib.TRPO("MlpPolicy", Noise(UNIT, RANGE), n_steps=8, batch_size=8, seed=0).learn(8)
    for policy in greedy(model), greedy(saved(model, tmp_path)):
        assert policy.name == "greedy TRPO"
        assert np.allclose(policy.sample(SEEN, None), model.predict(SEEN, None, None, True)[0])
    with pytest.raises(InputError, match="cannot read a TQC"):
        greedy(contrib.TQC("MlpPolicy", Noise(UNIT, RANGE), buffer_size=9))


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


def test_compare_gives_the_answer_only_to_the_models_that_need_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logs = collect("CartPole-v1", "uniform", 40, horizon=2)
    logs.save("logs.parquet")
    built("DQN", spaces.Discrete(2), spaces.Box(-9, 9, (4,))).learn(8).save("dqn.zip")
    joblib.dump(LogisticRegression().fit(logs.observations, logs.actions), "cloned.joblib")
    line = "compare logs.parquet --policy dqn.zip --policy cloned.joblib --form greedy -e pdis"
    assert "--vecnormalize none" in CliRunner().invoke(main, line).output
    result = CliRunner().invoke(main, f"{line} --vecnormalize none --json")
    assert result.exit_code == 0 and "dqn" in result.stdout and "cloned" in result.stdout
