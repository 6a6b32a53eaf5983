import numpy as np
import pytest

from opereg import InputError, collect
from opereg.io.exploration import with_exploration


def first(seen):
    return np.eye(4)[np.zeros(len(seen), int)]


def by_step(seen, step):
    return np.eye(4)[step % 4]


def by_history(seen, history):
    return np.eye(4)[history.actions.sum(axis=1) % 4]


def test_the_mixture_is_exact_and_named():
    policy = with_exploration(first, 0.2)
    assert np.allclose(policy(np.arange(2)), [0.85, 0.05, 0.05, 0.05])
    assert policy.name == "first with epsilon 0.2"
    assert with_exploration(first, 0).name == "first"


def test_labels_are_kept():
    assert with_exploration("uniform", 0.5, np.array([3, 1])).action_labels.tolist() == [3, 1]


@pytest.mark.parametrize(
    ("function", "depends_on"), [(first, "observation"), (by_step, "step"), (by_history, "history")]
)
def test_what_the_policy_depends_on_is_kept(function, depends_on):
    policy = with_exploration(function, 0.4)
    assert policy.depends_on == depends_on
    probabilities = np.exp(collect("FrozenLake-v1", policy, 10).log_propensities)
    assert set(probabilities.round(9)) == {0.1, 0.7}


@pytest.mark.parametrize("epsilon", [-0.1, 1.1, np.nan])
def test_epsilon_is_a_probability(epsilon):
    with pytest.raises(InputError, match="from 0 to 1"):
        with_exploration(first, epsilon)
