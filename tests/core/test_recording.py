"""`Recorder`, and reading what it wrote."""

import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

import opereg
from opereg import InputError, Recorder
from opereg.data.policies.distributions import Normal
from same_logs import assert_same


class Counter(gymnasium.Env):
    """Shows its step in one reused image, pays the step, and ends on an action that holds a 1."""

    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (2, 2, 3), np.uint8),
        parts=spaces.Tuple([spaces.Discrete(9), spaces.Text(9)]),
    )

    def __init__(self, space=None):
        self.action_space = space or spaces.Discrete(3, start=-1)
        self.image = np.zeros((2, 2, 3), np.uint8)

    def show(self, step):
        self.count = self.image[:] = step
        return {"parts": (step, "a" * (step + 1)), "image": self.image}

    def reset(self, *, seed=None, options=None):
        return self.show(0), {}

    def step(self, action):
        return self.show(self.count + 1), self.count, np.any(np.equal(action, 1)), False, {}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.rec"


def play(env, *episodes, **propensity):
    for actions in episodes:
        env.reset()
        for action in actions:
            env.step(action, **propensity)


def test_the_recording_is_what_happened(path):
    with Recorder(TimeLimit(Counter(), 3), path) as env:
        # Terminated; both flags; the time limit; no step; reset early; closed early.
        play(env, [0, 1], [0, -1, 1], [0, 0, 0], [], [-1], [0, 0], propensity=0.25)
    logs = opereg.load(path)
    assert logs.lengths.tolist() == [2, 3, 3, 1, 2]
    assert logs.terminated.tolist() == [True, True, False, False, False]
    assert logs.actions.tolist() == [0, 1, 0, -1, 1, 0, 0, 0, -1, 0, 0]
    assert (logs.time_limit, logs.action_labels.tolist()) == (3, [-1, 0, 1])
    assert np.array_equal(logs.rewards, logs.steps + 1)
    assert np.allclose(logs.log_propensities, np.log(0.25))
    for batch, steps in ((logs.observations, logs.steps), (logs.final_observations, logs.lengths)):
        assert batch["image"].dtype == np.uint8
        assert (batch["image"] == steps[:, None, None, None]).all()
        assert np.array_equal(batch["parts"][0], steps)
        assert batch["parts"][1].tolist() == ["a" * (step + 1) for step in steps]


def test_a_policy_is_asked_unless_a_propensity_is_given(path):
    def policy(seen, history):
        assert np.array_equal(history.observations["parts"][0], [np.arange(history.step)])
        assert history.actions.shape == (1, history.step, 2)
        probability = 1 / (2 + seen["parts"][0])
        return np.c_[probability, 1 - probability], np.array([[0.1, 0.2, 0.7]])

    with Recorder(Counter(spaces.MultiDiscrete([2, 3])), path, policy) as env:
        play(env, [[0, 2], [0, 0]])
        env.set_propensity(log_propensity=np.log(0.9))
        env.step([0, 0])
        env.step([1, 1])
    probabilities = np.exp(opereg.load(path).log_propensities)
    assert probabilities == pytest.approx([0.7 / 2, 0.1 / 3, 0.9, 0.8 * 0.2])


def test_a_density_is_taken_at_a_copy_of_the_action(path):
    def policy(seen):
        return Normal(seen[:, :1], 0.1)

    action = np.zeros(1, np.float32)
    with Recorder(gymnasium.make("Pendulum-v1"), path, policy) as env:
        env.reset(seed=0)
        for action[0] in (0.5, -1):
            env.step(action)
    logs = opereg.load(path)
    assert logs.actions.tolist() == [[0.5], [-1]]
    assert np.allclose(logs.log_propensities, policy(logs.observations).log_density(logs.actions))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (0.5, (0,), "episode 0, step 1: this step has no propensity"),
        (None, (0, 0.5), "earlier ones had none"),
        (0.5, (0, 0), "not positive"),
        (0.5, (0, 1.5), "above 1"),
        (0.5, (0, np.full(3, 1 / 3)), "one finite number"),
        (0.5, (0, 0.5, -0.7), "either propensity or log_propensity"),
        (None, (2,), "2 is no action"),
        (None, (0.5,), "0.5 is no action"),
    ],
)
def test_a_bad_step_is_refused_before_it_is_taken(path, first, second, message):
    with Recorder(Counter(), path) as env:
        play(env, [0], propensity=first)
        with pytest.raises(InputError, match=message):
            env.step(*second)
        env.step(1, first)
        with pytest.raises(InputError, match="Call reset first"):
            env.step(0, first)
    assert opereg.load(path).rewards.tolist() == [1, 2]


def test_no_file_is_replaced(path):
    play(Recorder(Counter(), path), [1])
    before = path.read_bytes()
    with pytest.raises(InputError, match="never replaces"):
        Recorder(Counter(), path)
    assert path.read_bytes() == before


def test_a_vector_environment_is_recorded_copy_by_copy(tmp_path, path):
    with pytest.raises(InputError, match="wrap each copy"):
        Recorder(gymnasium.make_vec("CartPole-v1", 2), path)
    envs = gymnasium.vector.SyncVectorEnv(
        [lambda i=i: Recorder(gymnasium.make("CartPole-v1"), tmp_path / f"{i}.rec") for i in (0, 1)]
    )
    envs.reset(seed=0)
    paid = sum(envs.step(np.array([0, 1]))[1].sum() for _ in range(40))
    envs.close()
    assert opereg.load(tmp_path).n_steps == paid
    play(Recorder(Counter(), path), [1])
    with pytest.raises(InputError, match=r"run\.rec differs"):
        opereg.load(tmp_path)


def test_a_torn_end_costs_one_episode_and_damage_is_an_error(path):
    env = Recorder(Counter(), path)
    with pytest.raises(InputError, match="no episode has been recorded"):
        opereg.load(path)
    play(env, [0, 1])
    first = path.stat().st_size
    play(env, [1])
    whole = path.read_bytes()
    for size in range(first + 1, len(whole), 7):
        path.write_bytes(whole[:size])
        logs = opereg.load(path)
        assert logs.actions.tolist() == [0, 1]
        assert "half-written" in logs.notes[0]
    for place in range(20, len(whole), 7):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 64]) + whole[place + 1 :])
        with pytest.raises(InputError, match="damaged after byte"):
            opereg.load(path)


AGENT = """
import sys, gymnasium, opereg
env = opereg.Recorder(gymnasium.make("MountainCar-v0", max_episode_steps=5), sys.argv[1])
for steps in (5, 5, 5, 2):
    env.reset()
    for _ in range(steps):
        env.step(0, propensity=0.5)
print("running", flush=True)
input()
"""


def test_finished_episodes_outlive_a_killed_process(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", AGENT, path], **pipes) as agent:
        assert agent.stdout.readline() == b"running\n"
        agent.send_signal(signal.SIGKILL)
        assert agent.wait() == -signal.SIGKILL
    assert opereg.load(path).lengths.tolist() == [5, 5, 5]


def test_under_stable_baselines3(path):
    sb3 = pytest.importorskip("stable_baselines3")

    def probabilities(seen):
        tensor = model.policy.obs_to_tensor(seen.copy())[0]
        return model.policy.get_distribution(tensor).distribution.probs.detach().numpy()

    with Recorder(gymnasium.make("CartPole-v1"), path, probabilities) as env:
        model = sb3.PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0, device="cpu")
        model.learn(128)
    logs, buffer = opereg.load(path), model.rollout_buffer
    assert logs.n_steps == 128
    assert np.array_equal(logs.observations[64:], buffer.observations)
    assert np.allclose(logs.log_propensities[64:], buffer.log_probs.ravel(), atol=1e-6)


def test_under_d3rlpy(path):
    d3rlpy = pytest.importorskip("d3rlpy")
    with Recorder(gymnasium.make("CartPole-v1", max_episode_steps=12), path) as env:
        buffer = d3rlpy.dataset.create_fifo_replay_buffer(100, env=env)
        d3rlpy.algos.DQNConfig(batch_size=4).create().fit_online(
            env,
            buffer,
            n_steps=40,
            n_steps_per_epoch=40,
            logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
            show_progress=False,
        )
    logs = opereg.load(path)
    assert (logs.n_steps, logs.time_limit) == (40, 12)
    kept = np.concatenate([episode.observations for episode in buffer.episodes])
    assert np.array_equal(logs.observations[: len(kept)], kept)


def test_version_1_still_opens():
    """`Counter` with MultiBinary(2) actions and a limit of 2: one episode cut, and one ended."""

    def shown(steps):
        image = np.tile(np.array(steps, np.uint8)[:, None, None, None], (1, 2, 2, 3))
        words = np.array(["a" * (step + 1) for step in steps], "U3")
        return {"image": image, "parts": (np.array(steps), words)}

    expected = opereg.Trajectories(
        observations=shown([0, 1, 0]),
        final_observations=shown([2, 1]),
        actions=np.array([[0, 0], [0, 0], [0, 1]]),
        action_labels=np.array([[0, 0], [0, 1], [1, 0], [1, 1]]),
        rewards=np.array([1, 2, 1]),
        log_propensities=np.array([-0.5, -1, -2]),
        offsets=np.array([0, 2, 3]),
        terminated=np.array([False, True]),
        time_limit=2,
    )
    assert_same(opereg.load(Path(__file__).parent / "data" / "version-1.rec"), expected)


def test_folders_and_patterns_leave_no_recording_out(tmp_path):
    (tmp_path / "later").mkdir()
    for name, length in ("a-2.rec", 1), ("a-10.rec", 2), ("later/a-1.rec", 3):
        with Recorder(Counter(), tmp_path / name) as env:
            env.reset()
            for _ in range(length):
                env.step(0)
    (tmp_path / "more.csv").write_text("action,reward\n0,1\n")
    logs = opereg.load(tmp_path)
    assert logs.lengths.tolist() == [1, 2, 3]
    assert "more.csv" in logs.notes[-1]
    assert opereg.load(tmp_path / "*.rec").lengths.tolist() == [1, 2]
