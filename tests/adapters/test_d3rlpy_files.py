"""d3rlpy's .h5 layouts, written with h5py, so that these tests run without d3rlpy."""

import subprocess
import sys

import h5py
import numpy as np
import pytest

from opereg import InputError, load
from opereg_adapters.d3rlpy.logs import D3rlpyLogs

FLAT = {
    "observations": np.arange(7.0)[:, None],
    "actions": np.array([0, 1, 1, 0, 1, 0, 1]),
    "rewards": np.arange(10.0, 17),
    "terminals": [0, 0, 1, 0, 0, 0, 0],
    "episode_terminals": [0, 0, 1, 1, 0, 1, 0],
    "discrete_action": True,
    "version": "1.0",
}
CURRENT = {
    "num_episodes": 1,
    "observations_0": np.zeros((2, 3)),
    "actions_0": [[0], [1]],
    "rewards_0": [[1.0], [2.0]],
    "terminated_0": True,
}


def write(folder, layout, **changes):
    with h5py.File(folder / "logs.h5", "w") as file:
        file.update({key: value for key, value in (layout | changes).items() if value is not None})
    return folder / "logs.h5"


def test_a_flat_file_keeps_timeouts_single_steps_and_the_unflagged_tail(tmp_path):
    logs = load(write(tmp_path, FLAT))
    assert logs.lengths.tolist() == [3, 1, 2, 1]
    assert logs.terminated.tolist() == [True, False, False, False]
    assert np.array_equal(logs.rewards, FLAT["rewards"])
    assert logs.final_observations is None
    assert "no end flag" in " ".join(logs.notes)


def test_before_versions_a_reward_lies_in_the_row_after_its_action(tmp_path):
    logs = load(write(tmp_path, FLAT, version=None))
    assert logs.observations[:, 0].tolist() == [0, 1, 4]
    assert logs.actions.tolist() == [0, 1, 1]
    assert logs.rewards.tolist() == [11, 12, 15]
    assert logs.final_observations[:, 0].tolist() == [2, 5]
    assert logs.terminated.tolist() == [True, False]
    assert "2 episodes of one row" in " ".join(logs.notes)


def test_a_flat_file_says_whether_its_actions_are_discrete(tmp_path):
    assert not load(write(tmp_path, FLAT, discrete_action=False)).discrete


def test_a_d4rl_file_is_not_taken_for_d3rlpys(tmp_path):
    path = write(tmp_path, FLAT, discrete_action=None, episode_terminals=None, timeouts=[0] * 7)
    assert not D3rlpyLogs().reads(path)


@pytest.mark.parametrize(
    ("layout", "changes", "message"),
    [
        (FLAT, {"rewards": [1.0]}, "rewards 1"),
        (FLAT, {"actions": None}, "has no actions"),
        (FLAT, {"terminals": [np.nan] * 7}, "terminals holds"),
        (CURRENT, {"num_episodes": 2}, "has no observations_1"),
        (CURRENT, {"num_episodes": 0}, "no episodes"),
        (CURRENT, {"observations_0": np.zeros((3, 3))}, "episode 0 has 3 observations, 2 actions"),
        (CURRENT, {"rewards_0": [[1], [np.nan]]}, "episode 0, step 1"),
    ],
)
def test_bad_files(tmp_path, layout, changes, message):
    with pytest.raises(InputError, match=rf"logs\.h5: .*{message}"):
        load(write(tmp_path, layout, **changes))


def test_reading_imports_neither_d3rlpy_nor_torch(tmp_path):
    script = (
        "import sys, opereg; opereg.load(sys.argv[1]); opereg.as_policy([0.5, 0.5]);"
        "assert not {'d3rlpy', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, write(tmp_path, CURRENT)], check=True)
