"""Actions with several discrete parts, and the limit on the number of actions."""

from dataclasses import replace
from itertools import product

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import opereg
from opereg import InputError
from opereg.data.policies.actions import action_columns, known_actions


class Panel(gymnasium.Env):
    """Pays the sum of the action's parts, once."""

    observation_space = spaces.Discrete(1)

    def __init__(self, space):
        self.action_space = space

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return 0, float(action.sum()), True, False, {}


def parts(*probabilities):
    return opereg.as_policy(
        lambda seen: tuple(np.tile(part, (len(seen), 1)) for part in probabilities)
    )


def single_steps(actions, **fields):
    n = len(actions)
    return opereg.Trajectories(
        observations=np.zeros(n, int),
        actions=actions,
        rewards=np.ones(n),
        offsets=np.arange(n + 1),
        terminated=np.ones(n, bool),
        **fields,
    )


SHIFTED = spaces.MultiDiscrete([2, 3], start=[1, -1])


@pytest.mark.parametrize(
    ("space", "ranges"),
    [
        (SHIFTED, [(1, 2), (-1, 0, 1)]),
        (spaces.MultiDiscrete([[2, 1], [1, 3]]), [(0, 1), (0,), (0,), (0, 1, 2)]),
        (spaces.MultiBinary(3), [(0, 1)] * 3),
    ],
)
def test_collect_and_store_every_combination(tmp_path, space, ranges):
    opereg.collect(Panel(space), "uniform", 100).save(tmp_path / "logs")
    logs, labels = opereg.load(tmp_path / "logs"), np.array(list(product(*ranges)))
    assert np.array_equal(logs.action_labels, labels)
    assert np.array_equal(logs.rewards, logs.actions.sum(axis=1))
    assert np.allclose(logs.log_propensities, -np.log(len(labels)))
    assert np.array_equal(labels[action_columns(logs, None, len(labels))], logs.actions)


def test_parts_are_independent():
    first, second = np.array([0.25, 0.75]), np.array([0.5, 0.2, 0.3])
    logs = opereg.collect(Panel(SHIFTED), parts(first, second), 50)
    expected = first[logs.actions[:, 0] - 1] * second[logs.actions[:, 1] + 1]
    assert np.allclose(np.exp(logs.log_propensities), expected)


def test_the_value_of_a_policy_with_parts_is_exact():
    actions = np.array(list(product((0, 1), (0, 1, 2))) * 5)
    logs = single_steps(actions, log_propensities=np.full(30, -np.log(6)))
    logs = replace(logs, rewards=actions.sum(axis=1))
    report = opereg.evaluate(logs, parts([0.25, 0.75], [0.5, 0.2, 0.3]), estimators="is")
    assert report.value == pytest.approx(0.75 + 0.8)


def test_without_labels_the_policy_may_know_more_choices_than_the_logs():
    logs = single_steps([[0, 1], [1, 0]])
    assert known_actions(logs).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert action_columns(logs, parts([1, 0], [1, 0, 0]), 6).tolist() == [1, 3]


def test_parts_in_the_wrong_order_are_refused():
    swapped = parts([1, 0, 0], [1, 0])
    with pytest.raises(InputError, match=r"\(3, 2\) choices.*\(2, 3\)"):
        opereg.collect(Panel(SHIFTED), swapped, 1)
    logs = opereg.collect(Panel(SHIFTED), "uniform", 5)
    with pytest.raises(InputError, match=r"\(3, 2\) choices"):
        action_columns(logs, swapped, 6)
    with pytest.raises(InputError, match="not every combination in order"):
        action_columns(
            replace(logs, action_labels=logs.action_labels[::-1]), parts([1, 0], [1, 0, 0]), 6
        )


def test_absurd_tables_are_refused():
    with pytest.raises(InputError, match=r"limit is 100,000.*action_labels"):
        known_actions(single_steps([[0, 10**12], [1, 0]]))
    with pytest.raises(InputError, match=r"100,000.*action_labels"):
        action_columns(single_steps([0, 10**12]), None, 2)
    ids = np.array([[0, 10**12], [1, 0]])
    assert action_columns(single_steps(ids, action_labels=ids[::-1]), None, 2).tolist() == [1, 0]


def test_labels_must_hold_every_logged_row():
    with pytest.raises(InputError, match=r"episode 1, step 0.*unknown action"):
        single_steps([[0, 1], [1, 1]], action_labels=[[0, 1], [1, 0]])
    with pytest.raises(InputError, match="action_labels has shape"):
        single_steps([[0, 1], [1, 1]], action_labels=[0, 1])


def test_a_column_of_floats_is_one_continuous_part():
    assert single_steps([0.5, 1.5]).actions.shape == (2, 1)
