import h5py
import numpy as np
import pytest

from opereg import InputError, load
from opereg_adapters.d4rl_logs import D4rlLogs

ARRAYS = {
    "observations": np.arange(10, dtype=np.float32).reshape(5, 2),
    "actions": [[0.5], [-0.5], [0.25], [0.0], [1.0]],
    "rewards": [[1.0], [2.0], [3.0], [4.0], [5.0]],
    "terminals": [False, True, False, False, False],
    "timeouts": [False, True, False, True, False],
    "infos/action_log_probs": [-1.0, 0.5, -2.0, -3.0, -4.0],
    "infos/qpos": np.zeros((5, 3)),
    "metadata/algorithm": "SAC",
}


def write(path, changes=None):
    with h5py.File(path, "w") as file:
        for key, value in (ARRAYS | (changes or {})).items():
            if value is not None:
                file[key] = value
    return path


@pytest.mark.parametrize("name", ["logs.hdf5", "logs.h5"])
def test_timeouts_and_log_densities_are_read(tmp_path, name):
    logs = load(write(tmp_path / name))
    assert logs.lengths.tolist() == [2, 2, 1]
    assert logs.terminated.tolist() == [True, False, False]
    assert logs.returns().tolist() == [3, 7, 5]
    assert logs.actions.tolist() == ARRAYS["actions"]
    assert logs.log_propensities.tolist() == ARRAYS["infos/action_log_probs"]
    np.testing.assert_array_equal(logs.observations, ARRAYS["observations"], strict=True)
    assert "Keys left unused: infos/qpos, metadata/algorithm." in logs.notes


def test_the_users_mapping_wins(tmp_path):
    path = write(tmp_path / "logs.h5", {"infos/p": [1.0] * 5})
    assert load(path, {"propensities": "infos/p"}).log_propensities.tolist() == [0] * 5
    assert load(path, {"log_propensities": ""}).log_propensities is None


def test_a_group_of_observations_is_a_dict(tmp_path):
    parts = {"observations": None, "observations/x": np.arange(5), "observations/y": np.eye(5)}
    seen = load(write(tmp_path / "logs.h5", parts)).observations
    assert {key: part.shape for key, part in seen.items()} == {"x": (5,), "y": (5, 5)}


def test_the_files_of_d3rlpy_and_minari_are_left_alone(tmp_path):
    assert not D4rlLogs().reads(write(tmp_path / "a.hdf5", {"episode_terminals": [0] * 5}))
    episodes = dict.fromkeys(ARRAYS) | {"episode_0/rewards": [1.0]}
    assert not D4rlLogs().reads(write(tmp_path / "b.hdf5", episodes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": None}, "missing rewards"),
        ({"infos/action_log_probs": [0.0]}, "infos/action_log_probs has 1 rows"),
        ({"terminals": [2] * 5}, r"terminals\[0\] is 2"),
    ],
)
def test_bad_files_are_explained(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path / "logs.hdf5", changes))


def test_a_cut_file_is_an_error(tmp_path):
    path = write(tmp_path / "logs.hdf5")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="cannot be read"):
        load(path)
