"""Each buffer is compared with what its environments saw, in memory and from its file."""

import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from opereg import InputError, load
from opereg.base.arrays import map_leaves
from opereg_adapters.sb3.logs import Sb3Logs

sb3 = pytest.importorskip("stable_baselines3")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NO_TIMEOUTS = {"replay_buffer_kwargs": {"handle_timeout_termination": False}}


class Counter(gym.Env):
    """Shows and pays the step count. Episodes in turn terminate at 2 steps and time out at 3."""

    def __init__(self, action_space=None, nested=False):
        self.action_space, self.nested = action_space or spaces.Discrete(3), nested
        self.observation_space = spaces.Discrete(4)
        if nested:
            self.observation_space = spaces.Dict(t=spaces.Discrete(4), x=spaces.Box(0, 3, (1,)))
        self.resets, self.actions = 0, []

    def observe(self):
        return {"t": self.t, "x": np.float32([self.t])} if self.nested else self.t

    def reset(self, seed=None, options=None):
        self.t, self.resets = 0, self.resets + 1
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        self.actions.append(action)
        return self.observe(), self.t, self.t == 2 and self.resets % 2 == 1, self.t == 3, {}


def learn(envs, steps, algorithm="DQN", buffer_size=1000, **settings):
    vector = sb3.common.vec_env.DummyVecEnv([lambda env=env: env for env in envs])
    policy = "MultiInputPolicy" if envs[0].nested else "MlpPolicy"
    model = getattr(sb3, algorithm)(
        policy, vector, buffer_size=buffer_size, train_freq=1, seed=0, **settings
    )
    return model.learn(steps)


@pytest.fixture
def read(tmp_path):
    def read(model):
        model.save_replay_buffer(tmp_path / "buffer")
        logs = load(tmp_path / "buffer.pkl")
        for other in load(model), load(model.replay_buffer):
            for name in "observations", "actions", "rewards", "offsets", "terminated":
                map_leaves(np.testing.assert_equal, getattr(logs, name), getattr(other, name))
        return logs

    return read


def test_environments_are_split_and_timeouts_are_not_terminations(read):
    envs = [Counter(), Counter()]
    logs = read(learn(envs, 12))
    assert logs.lengths.tolist() == logs.final_observations.tolist() == [2, 3, 1] * 2
    assert logs.terminated.tolist() == [True, False, False] * 2
    assert logs.observations.tolist() == (logs.rewards - 1).tolist() == logs.steps.tolist()
    assert logs.actions.tolist() == envs[0].actions + envs[1].actions
    assert logs.action_labels.tolist() == [0, 1, 2]


@pytest.mark.parametrize("settings", [{}, {"optimize_memory_usage": True, **NO_TIMEOUTS}])
@pytest.mark.parametrize("steps", [24, 26, 34, 48])
def test_a_full_buffer_is_unrolled_and_keeps_only_episodes_with_their_start(read, steps, settings):
    envs = [Counter(), Counter()]
    logs = read(learn(envs, steps, buffer_size=24, **settings))
    kept = logs.n_steps // 2
    assert 9 <= kept < 12
    assert logs.observations.tolist() == logs.steps.tolist()
    assert logs.actions.tolist() == envs[0].actions[-kept:] + envs[1].actions[-kept:]
    assert f"those {24 - logs.n_steps} steps are left out" in " ".join(logs.notes)


def test_a_second_learn_cuts_the_episode_in_progress(read):
    logs = read(learn([Counter(nested=True)], 3).learn(2))
    assert logs.lengths.tolist() == [2, 1, 2]
    assert logs.terminated.tolist() == [True, False, True]
    assert logs.observations["t"].tolist() == logs.observations["x"][:, 0].tolist()
    assert logs.final_observations["t"].tolist() == [2, 1, 2]


def test_without_timeouts_the_lengths_show_the_limit(read):
    logs = read(learn([Counter()], 11, optimize_memory_usage=True, **NO_TIMEOUTS))
    assert logs.terminated.tolist() == [True, False, True, False, False]
    assert logs.time_limit == 3 and logs.final_observations is None


def test_continuous_actions_are_those_the_environment_got(read):
    env = Counter(spaces.Box(np.float32([0, -2]), np.float32([10, 2])))
    model = learn([env], 6, "SAC")
    np.testing.assert_allclose(read(model).actions, env.actions, atol=1e-6)
    assert np.abs(Sb3Logs(scaled_actions=False).read(model, {}).actions).max() <= 1


@pytest.mark.parametrize(
    ("space", "action", "labels"),
    [
        (spaces.Discrete(2, start=4), 5, [4, 5]),
        (spaces.MultiDiscrete([1, 2]), [0, 1], [[0, 0], [0, 1]]),
        (spaces.Box(-2, 2, (1,)), [1.5], None),
    ],
)
def test_a_buffer_filled_by_hand(tmp_path, space, action, labels):
    buffer = sb3.common.buffers.ReplayBuffer(4, spaces.Discrete(2), space)
    buffer.add(np.array([0]), np.array([1]), np.array([action]), np.ones(1), np.ones(1), [{}])
    (tmp_path / "buffer").write_bytes(pickle.dumps(buffer, 4))
    logs = load(tmp_path / "buffer")
    assert logs.actions.tolist() == [action]
    assert labels is None or logs.action_labels.tolist() == labels


def test_what_is_no_log_is_refused(tmp_path):
    model = sb3.PPO("MlpPolicy", Counter())
    path = tmp_path / "buffer.pkl"
    path.write_bytes(pickle.dumps(model.rollout_buffer))
    for source in model, model.rollout_buffer, path:
        with pytest.raises(InputError, match="RolloutBuffer"):
            load(source)
    with pytest.raises(InputError, match="is empty"):
        load(learn([Counter()], 0))
    with pytest.raises(InputError, match="no episode is known to start"):
        load(learn([Counter()], 2, buffer_size=2))
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="not a sound replay buffer"):
        load(path)


def test_reading_a_file_runs_nothing_and_imports_no_torch(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    model = learn([Counter()], 4)
    model.replay_buffer.extra = MakesAFile()
    model.save_replay_buffer(tmp_path / "buffer.pkl")
    script = (
        "import sys, opereg; assert opereg.load(sys.argv[1]).n_steps == 4;"
        "assert not {'stable_baselines3', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "buffer.pkl"], check=True)
    assert not (tmp_path / "made").exists()
