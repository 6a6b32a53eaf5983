"""Logs that lack their share of large products of ratios must not look precise."""

from dataclasses import replace

import numpy as np
import pytest

import opereg
from opereg.plugin import interval, standard_error


def logs_of(states, actions, rewards, propensities):
    n, steps = actions.shape
    return opereg.Trajectories(
        observations=states.ravel(),
        actions=actions.ravel(),
        rewards=rewards.ravel(),
        offsets=steps * np.arange(n + 1),
        terminated=np.zeros(n, bool),
        log_propensities=np.log(propensities).ravel(),
    )


def every_sequence(lacking=0):
    """Each sequence of 10 fair coins once, but for the last ones, which weigh most."""
    actions = np.array(list(np.ndindex((2,) * 10)))[: 1024 - lacking]
    rewards = np.random.default_rng(0).normal(size=actions.shape)
    return logs_of(0 * actions, actions, rewards, np.full(actions.shape, 0.5))


@pytest.mark.parametrize("name", ["pdis", "wpdis", "dr", "wdr"])
def test_the_second_moment_of_a_weight_that_was_not_drawn_is_restored(name):
    whole, lacking = (
        opereg.evaluate(every_sequence(k), [0.2, 0.8], estimators=name)[name] for k in (0, 1)
    )
    assert whole.estimate.inflation == pytest.approx(1)
    steps = np.arange(1, 11)
    moment, absent = np.sum(1.36**steps), np.sum(1.6 ** (2 * steps)) / 1024
    expected = (moment / (moment - absent)) ** 0.5
    assert lacking.estimate.inflation == pytest.approx(expected, rel=0.02)
    plain = replace(lacking.estimate, inflation=1.0)
    assert lacking.stderr == pytest.approx(expected * standard_error(plain), rel=0.02)
    assert np.ptp(lacking.interval) == pytest.approx(expected * np.ptp(interval(plain, 0.95)), 0.02)


def test_ratios_that_are_large_only_once_in_an_episode_add_little():
    """Their second moments multiply to 610, but that of their product is 10."""
    rng = np.random.default_rng(0)
    states = 1 * (np.arange(10) == rng.integers(10, size=(5000, 1)))
    actions = (rng.random(states.shape) < 0.1) * 1
    logs = logs_of(states, actions, rng.normal(size=states.shape), np.where(actions, 0.1, 0.9))
    report = opereg.evaluate(logs, [[0.9, 0.1], [0.0, 1.0]], estimators="wpdis")
    assert 1 <= report["wpdis"].estimate.inflation < 2


def test_a_difference_has_that_room_and_stays_paired():
    policies = {"one": [0.2, 0.8], "twin": [0.201, 0.799]}
    comparison = opereg.compare(every_sequence(1), policies, estimators="wpdis")
    one, difference = comparison["one"], comparison.difference("one", "twin")
    assert difference.estimate.inflation >= one["wpdis"].estimate.inflation > 1.1
    assert difference.stderr < one.stderr / 20
