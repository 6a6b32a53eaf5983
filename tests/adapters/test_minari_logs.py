import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium import spaces

from opereg import InputError, load
from opereg.base.arrays import concatenate, map_leaves, take
from opereg.cli import main

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
formats = pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
ID = "tests/walk-v0"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def episode(size=2, **changes):
    fields = {
        "observations": list(range(size + 1)),
        "actions": [step % 2 for step in range(size)],
        "rewards": [step + 1.0 for step in range(size)],
        "terminations": [False] * (size - 1) + [True],
        "truncations": [False] * size,
    }
    return minari.data_collector.EpisodeBuffer(**fields | changes)


def write(episodes, data_format="hdf5", **settings):
    spaced = {"observation_space": spaces.Discrete(16), "action_space": spaces.Discrete(4)}
    return minari.create_dataset_from_buffers(
        ID, episodes, data_format=data_format, **spaced | settings
    )


def same(ours, theirs):
    assert map_leaves(np.shape, ours) == map_leaves(np.shape, theirs)
    map_leaves(np.testing.assert_array_equal, ours, theirs)


@formats
def test_every_way_to_name_a_dataset_gives_its_episodes_in_order(tmp_path, data_format):
    dataset = write([episode(n) for n in range(1, 13)], data_format, env="FrozenLake-v1")
    folder = tmp_path / ID
    for source in (dataset, ID, folder, folder / "data", folder / "data/metadata.json"):
        logs = load(source)
        assert logs.returns().tolist() == [n * (n + 1) / 2 for n in range(1, 13)]
        assert logs.observations.tolist() == logs.steps.tolist()
        assert logs.final_observations.tolist() == list(range(1, 13))
        assert logs.action_labels.tolist() == [0, 1, 2, 3]
        assert logs.terminated.all() and logs.time_limit == 100
    filtered = load(dataset.filter_episodes(lambda it: len(it.rewards) in (3, 11)))
    assert filtered.lengths.tolist() == [3, 11]
    assert filtered.episode_ids.tolist() == [2, 10]


@formats
def test_endings_and_missing_final_observations(data_format):
    unfinished = episode(terminations=[False, False], observations=[0, 1])
    logs = load(write([episode(truncations=[False, True]), unfinished], data_format))
    assert logs.terminated.tolist() == logs.has_final.tolist() == [True, False]
    assert logs.rewards.tolist() == [1, 2, 1, 2]
    assert logs.time_limit is None


@formats
@pytest.mark.parametrize("jpeg", [True, False])
def test_nested_observations_match_minaris_own_reading(data_format, jpeg):
    pair = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(0, 1, (2, 3))])
    space = spaces.Dict(z=pair, image=spaces.Box(0, 255, (32, 32, 3), np.uint8), seed=0)
    space = spaces.Dict({**space, "bits": spaces.MultiBinary(3)}, seed=0)
    batches = [map_leaves(lambda *x: np.stack(x), *(space.sample() for _ in "abc")) for _ in "ab"]
    batches[0]["image"][:] = 7  # frames that compress to one size are stored another way
    episodes = [episode(observations=batch) for batch in batches]
    dataset = write(episodes, data_format, observation_space=space, jpeg_encoding=jpeg)
    logs = load(ID)
    same(logs.observations, concatenate([take(it.observations, slice(2)) for it in dataset]))
    assert ("JPEG" in " ".join(logs.notes)) == jpeg


@formats
def test_text_observations(data_format):
    write([episode(observations=["a", "é", "b"])], data_format, observation_space=spaces.Text(2))
    assert load(ID).observations.tolist() == ["a", "é"]


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
@pytest.mark.parametrize(
    ("space", "actions", "labels"),
    [
        (spaces.Discrete(3, start=-1), [1, -1], [-1, 0, 1]),
        (
            spaces.MultiDiscrete([2, 2], start=[0, 5]),
            [[1, 5], [0, 6]],
            [[0, 5], [0, 6], [1, 5], [1, 6]],
        ),
        (spaces.MultiBinary(2), [[1, 0], [0, 0]], [[0, 0], [0, 1], [1, 0], [1, 1]]),
        (spaces.Box(0, 2, (1,)), [[1.0], [2.0]], None),
    ],
)
def test_the_space_decides_the_kind_of_action(data_format, space, actions, labels):
    logs = load(
        write([episode(actions=np.array(actions, space.dtype))], data_format, action_space=space)
    )
    assert logs.actions.tolist() == actions
    assert logs.discrete == (labels is not None)
    assert labels is None or logs.action_labels.tolist() == labels


@pytest.mark.parametrize(
    ("data_format", "infos", "columns"),
    [
        ("hdf5", {"propensity": [0.25, 0.5]}, None),
        ("hdf5", {"propensity": [0.25, 0.5, 0.0]}, None),
        ("hdf5", {"action_prob": [1.0, 0.25, 0.5]}, None),
        ("hdf5", {"agent": {"log_prob": [0.0, np.log(0.25), np.log(0.5)]}}, None),
        ("arrow", {"agent": {"propensity": [np.nan, 0.25, 0.5]}}, None),
        ("arrow", {"propensity": np.array([0.25, 0.5, -1])}, None),  # Minari cannot read this
        ("parquet", {"p": [0.5, 0.25, 0.5]}, {"propensities": "infos/p[1:]"}),
        ("arrow", {"p": [0.25, 0.5, 0.5]}, {"propensities": "p[:-1]"}),
    ],
)
def test_propensities_at_either_alignment(data_format, infos, columns):
    logs = load(write([episode(infos=infos)] * 2, data_format), columns)
    np.testing.assert_allclose(np.exp(logs.log_propensities), [0.25, 0.5] * 2)


def test_doubtful_propensities_are_never_guessed():
    write([episode(infos={"propensity": [0.5, 0.25, 0.75], "prob": [1.0] * 3})])
    with pytest.raises(InputError, match=r"'infos/propensity\[1:\]'"):
        load(ID)
    with pytest.raises(InputError, match="The infos are: infos/prob, infos/propensity"):
        load(ID, {"propensities": "p"})
    with pytest.raises(InputError, match="Did you mean 'propensities'"):
        load(ID, {"propensity": "prob"})
    assert load(ID, {"propensities": ""}).log_propensities is None
    arguments = ["inspect", ID, "--column", "propensities=infos/propensity[1:]"]
    assert CliRunner().invoke(main, arguments).exit_code == 0


def test_a_transition_probability_is_no_propensity():
    assert load(write([episode(infos={"prob": [1, 0.3, 0.3]})])).log_propensities is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": [0]}, "episode 1: it has 1 observations, 2 actions"),
        ({"terminations": [True, True]}, "episode 1: it terminates at step 0"),
        ({"infos": None}, "episode 1: it has no array infos/propensity"),
        ({"infos": {"propensity": [0, 0.5, 0.5]}}, "in all episodes alike"),
        ({"rewards": [0, np.nan]}, "episode 1, step 1"),
    ],
)
def test_bad_episodes_are_named(changes, message):
    infos = {"infos": {"propensity": [0.5, 0.5]}}
    with pytest.raises(InputError, match=message):
        load(write([episode(**infos), episode(**infos | changes)]))


@formats
def test_a_cut_file_is_an_error(tmp_path, data_format):
    write([episode()], data_format)
    [path] = tmp_path.rglob(f"*.{data_format}")
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match="cannot be read"):
        load(ID)


def test_an_unknown_id_is_not_downloaded():
    with pytest.raises(InputError, match=r"no such file.*minari download D4RL/door/human-v2"):
        load("D4RL/door/human-v2")


def test_reading_imports_neither_minari_nor_the_entry_point(tmp_path):
    write([episode()], env=gym.make("FrozenLake-v1"))
    path = tmp_path / ID / "data/metadata.json"
    metadata = json.loads(path.read_text())
    del metadata["observation_space"], metadata["action_space"]  # Minari would now build the task
    path.write_text(json.dumps(metadata))
    script = (
        f"import sys, opereg; assert opereg.load({ID!r}).actions.tolist() == [0, 1];"
        "assert not {'minari', 'torch', 'gymnasium.envs.toy_text'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
