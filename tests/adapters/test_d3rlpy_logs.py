import json
import pickle

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opereg import InputError, Trajectories, collect, inspect, load
from opereg.base.arrays import leaves
from opereg_adapters.d3rlpy.logs import to_d3rlpy

d3rlpy = pytest.importorskip("d3rlpy")


def episode(actions, terminated=True):
    steps = len(actions)
    column = np.array(actions).reshape(steps, -1)
    return d3rlpy.dataset.Episode(np.zeros((steps, 2)), column, np.ones((steps, 1)), terminated)


def buffer(*episodes, **stated):
    return d3rlpy.dataset.ReplayBuffer(d3rlpy.dataset.InfiniteBuffer(), episodes=episodes, **stated)


def one_episode(observations, actions, **rest):
    steps = len(actions)
    return Trajectories(
        observations=observations,
        actions=np.array(actions),
        rewards=np.ones(steps),
        offsets=[0, steps],
        terminated=[True],
        **rest,
    )


@settings(derandomize=True, deadline=None, max_examples=20)
@given(
    st.lists(st.tuples(st.integers(1, 3), st.booleans()), min_size=1, max_size=14), st.booleans()
)
def test_every_episode_survives_a_round_trip(tmp_path_factory, episodes, paired):
    lengths, terminated = np.array(episodes).T
    rows = np.arange(lengths.sum())
    seen = np.c_[rows, -rows]
    logs = Trajectories(
        observations=(seen, seen[:, :1] + 0.5) if paired else seen,
        actions=rows % 3,
        rewards=rows / 4,
        offsets=np.append(0, lengths.cumsum()),
        terminated=terminated,
    )
    dataset, path = to_d3rlpy(logs), tmp_path_factory.mktemp("dump") / "logs.h5"
    with path.open("w+b") as file:
        dataset.dump(file)
    for back in map(load, (dataset, dataset.episodes, path)):
        assert isinstance(back.observations, tuple) == paired
        assert all(map(np.array_equal, leaves(back.observations), leaves(logs.observations)))
        for name in ("actions", "rewards", "offsets", "terminated"):
            assert np.array_equal(getattr(back, name), getattr(logs, name))
        assert not back.has_final.any()


def test_a_timed_out_episode_keeps_its_last_reward_and_gains_no_observation():
    flags = np.eye(5)
    dataset = d3rlpy.dataset.MDPDataset(
        np.ones((5, 2)), np.arange(5) % 2, np.arange(5.0), terminals=flags[1], timeouts=flags[4]
    )
    logs = load(dataset)
    assert dataset.transition_count == 4
    assert (logs.returns().tolist(), logs.terminated.tolist()) == ([1, 9], [True, False])
    assert (logs.final_observations, logs.log_propensities) == (None, None)


def test_the_unfinished_end_of_an_online_buffer_is_truncated():
    env = gymnasium.make("MountainCar-v0", max_episode_steps=4)
    random = d3rlpy.algos.DiscreteRandomPolicyConfig().create()
    logs = load(random.collect(env, n_steps=10, show_progress=False))
    assert (logs.lengths.tolist(), logs.terminated.any()) == ([4, 4, 2], False)


def test_the_kind_of_action_is_judged_from_every_episode():
    misjudged = buffer(episode([1.0, 0.0]), episode([0.5, 1.0]))
    assert misjudged.dataset_info.action_space.name == "DISCRETE"
    assert load(misjudged).actions.tolist() == [[1], [0], [0.5], [1]]
    assert not load(buffer(episode([1.0, -1.0]))).discrete
    assert load(buffer(episode([1.0, 0.0]))).discrete


def test_a_stated_action_space_is_kept_and_a_guessed_size_is_not():
    assert not load(
        buffer(episode([1.0, 0.0]), action_space=d3rlpy.ActionSpace.CONTINUOUS)
    ).discrete
    assert load(buffer(episode([1, 0]), action_size=4)).action_labels.tolist() == [0, 1, 2, 3]
    assert load(buffer(episode([1, 0]))).action_labels is None


def test_to_d3rlpy_states_the_action_space_and_prints_nothing(capsys):
    labelled = one_episode(np.arange(3), [5, -1, 5], action_labels=np.array([5, 7, -1, 0]))
    dataset = to_d3rlpy(labelled)
    assert dataset.episodes[0].actions.tolist() == [[0], [2], [0]]
    assert dataset.dataset_info.action_size == 4
    assert dataset.sample_transition_batch(2).observations.shape == (2, 1)
    whole = to_d3rlpy(one_episode(np.arange(2), [[1.0], [0.0]]))
    assert whole.dataset_info.action_space.name == "CONTINUOUS"
    assert capsys.readouterr().out == ""


def test_d3rlpy_trains_with_episodes_that_make_no_transition():
    dataset = to_d3rlpy(collect("FrozenLake-v1", "uniform", 30, horizon=3))
    dataset.episodes.extend(to_d3rlpy(collect("FrozenLake-v1", "uniform", 2, horizon=1)).episodes)
    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    algo = d3rlpy.algos.DQNConfig(observation_scaler=scaler).create()
    algo.fit(dataset, 2, 2, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    assert (dataset.size(), algo.action_size) == (32, 4)


def test_bad_input():
    with pytest.raises(InputError, match="item 1 is a str"):
        load([episode([0]), "text"])
    with pytest.raises(InputError, match="not shaped alike"):
        load([episode([0]), episode([[0.5, 1]])])
    with pytest.raises(InputError, match="no columns"):
        load([episode([0])], {"reward": "click"})
    with pytest.raises(InputError, match="needs numbers"):
        to_d3rlpy(one_episode(np.array(["a"]), [0]))


@pytest.mark.parametrize("actions", [[[1.0], [-1.0], [0.0]], [[1, 0], [0, 0], [2, 1]]])
def test_a_file_of_whole_but_continuous_actions(tmp_path, actions):
    with (tmp_path / "logs.h5").open("w+b") as file:
        buffer(episode(actions), episode(actions, terminated=False)).dump(file)
    logs = load(tmp_path / "logs.h5")
    assert not logs.discrete and logs.actions.tolist() == actions * 2


def test_to_d3rlpy_numbers_the_combinations_of_discrete_parts():
    dataset = to_d3rlpy(one_episode(np.arange(2), [[0, 2], [1, 0]]))
    assert dataset.episodes[0].actions.tolist() == [[2], [3]]
    assert dataset.dataset_info.action_size == 6


def test_a_dataset_of_stacked_images_holds_each_frame_once():
    frames = np.random.default_rng(0).integers(256, size=(12, 1, 30, 30), dtype=np.uint8)
    picker = d3rlpy.dataset.FrameStackTransitionPicker(4)
    steps = np.arange(12)
    dataset = d3rlpy.dataset.MDPDataset(
        frames, steps % 2, 1.0 * steps, steps % 6 == 5, transition_picker=picker
    )
    logs = load(dataset)
    picked = [picker(episode, t).observation for episode in dataset.episodes for t in range(6)]
    np.testing.assert_array_equal(logs.observations, picked)
    np.testing.assert_array_equal(to_d3rlpy(logs).episodes[1].observations, picked[6:])
    assert len(pickle.dumps(logs)) < 1.5 * frames.nbytes
    assert "[4, 30, 30]" in json.dumps(inspect(logs))
