"""The one format of logs, and the array helpers beneath it."""

from dataclasses import replace

import numpy as np
import pytest

from opereg import InputError, Trajectories
from opereg.base.arrays import distinct, group

LOGS = Trajectories(
    observations=np.arange(5),
    actions=[0, 1, 1, 0, 1],
    rewards=[1, 2, 4, 8, 16],
    offsets=[0, 3, 5],
    terminated=[True, False],
    episode_ids=["a", "b"],
)


def test_returns_are_discounted_within_each_episode():
    assert (LOGS.n_episodes, LOGS.n_steps) == (2, 5)
    assert LOGS.returns().tolist() == [7, 24]
    assert LOGS.returns(gamma=0.5).tolist() == [3, 16]


def test_arrays_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        LOGS.rewards[0] = 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": [1, 2, 3, np.nan, 5]}, r"rewards\[3\] \(episode b, step 0\)"),
        ({"rewards": list("abcde")}, "rewards cannot be read"),
        ({"actions": [0, 1]}, "actions has 2 rows, not 5"),
        ({"action_labels": [0, 2]}, "episode a, step 1.*unknown action"),
        ({"log_propensities": [0, 0, -np.inf, 0, 0]}, "step 2.*0 is not a positive"),
        ({"log_propensities": [0, 0, 0, 0, 0.1]}, "above 1"),
        ({"offsets": [0, 5, 5]}, "rise strictly"),
        ({"offsets": [0]}, "no steps"),
        ({"episode_ids": [1, 1]}, "repeat"),
        ({"has_final": [False, True]}, "final_observations"),
        ({"has_final": [False, True], "final_observations": np.ones((1, 2))}, "not shaped like"),
        ({"time_limit": 0}, "time_limit is 0"),
    ],
)
def test_bad_logs_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        replace(LOGS, **change)


@pytest.mark.parametrize(
    "values",
    [
        np.array([3, -1, 3, 0]),
        np.array([2**63 + 1, 2**63, 2**63 + 1, 2**63 + 2], np.uint64),
        np.array([True, False, True, False]),
        np.array(["b", "a", "b", "c"], object),
        np.array([[0.0, 1.0], [1.0, 0.0], [-0.0, 1.0], [1.0, 1.0]]),
        np.array([["b", "x"], ["a", "x"], ["b", "x"], ["c", "x"]], object),
    ],
)
def test_distinct_numbers_equal_rows_alike(values):
    positions, codes = distinct(values)
    assert codes[0] == codes[2] != codes[1]
    np.testing.assert_array_equal(values[positions][codes], values)


def test_group_keeps_the_order_and_empty_groups():
    assert [list(rows) for rows in group(np.array([2, 0, 2]), 4)] == [[1], [], [0, 2], []]
