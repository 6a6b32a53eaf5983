"""The default over repeated logs: its interval covers, and not by being wide."""

import numpy as np
import pytest

from covering import covers
from drifting_walk import target, walk_logs, walk_truth
from opereg import evaluate
from opereg.components.registry import component

LOGS = 40
FEWEST_COVERED = 34
"""An interval that covers 95% of the time falls short of this once in 300 tries."""


def assert_calibrated(reports, truth):
    rmse = np.sqrt(np.mean([(report.value - truth) ** 2 for report in reports]))
    assert sum(covers(report.interval, truth) for report in reports) >= FEWEST_COVERED
    assert np.median([np.ptp(report.interval) for report in reports]) <= 8 * rmse


@pytest.mark.parametrize(
    "name",
    [
        "frozen-lake:episodes=600,horizon=30",
        "frozen-lake:episodes=600,horizon=30,cuts=0.03",
        "seasons:episodes=400",
        "hidden-state:horizon=10",
        "ring:episodes=200,horizon=inf,gamma=0.9,length=20",
        "bandit:episodes=500",
    ],
)
def test_on_tasks(name):
    task = component("environment", name)
    settings = {"gamma": task.gamma, "horizon": task.horizon}
    reports = [evaluate(task.collect(seed=k), task.target, **settings) for k in range(LOGS)]
    assert_calibrated(reports, task.truth().value)


def test_on_features():
    reports = [evaluate(walk_logs("line", 100, seed=k), target) for k in range(LOGS)]
    assert_calibrated(reports, walk_truth("line"))
