"""Each check speaks when it should, and only then."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import tiny_mdp as mdp
from opereg import Estimate, evaluate
from opereg.stats.diagnostics import disagreements

N = 400
RANKS = np.arange(1, N + 1)


@dataclass(frozen=True, eq=False)
class Fixed:
    """An estimator that returns what it is told, with a weight for each episode."""

    changes: dict

    def needs(self, sample):
        return ()

    def estimate(self, sample, nuisances):
        fields = {"influence": (-1.0) ** RANKS, "mass": np.ones(N), **self.changes}
        return Estimate(1.0, **fields)


def run(logs=None, **settings):
    return evaluate(logs or mdp.sampled_logs(N), mdp.TARGET, horizon=3, **settings)


@pytest.mark.parametrize(
    ("changes", "verdict", "reason"),
    [
        ({}, "reliable", "no check found"),
        ({"unsupported": 0.005}, "reliable", "no check found"),
        ({"unsupported": 0.05}, "caution", "About 5% of the target's episodes"),
        ({"unsupported": 0.5}, "unreliable", "About 50% of the target's episodes"),
        ({"effective_size": 150}, "reliable", "no check found"),
        ({"effective_size": 50, "sizes_by_step": (300, 120, 20)}, "caution", "100 from step 2"),
        ({"effective_size": 5}, "unreliable", "about 5 of the 400 episodes."),
        ({"mass": RANKS**-0.3}, "reliable", "no check found"),
        ({"mass": RANKS**-2.0}, "caution", "heavy tail"),
        ({"influence": RANKS**-1.0}, "caution", "Episodes 0, 1, 2 move the answer most"),
        ({"influence": np.zeros(N)}, "reliable", "no check found"),
    ],
)
def test_checks_of_an_estimate(changes, verdict, reason):
    report = run(estimators=Fixed(changes))
    assert (report.verdict, len(report.reasons)) == (verdict, 1)
    assert reason in report.reasons[0]


@pytest.mark.parametrize("unit", [1, 1e-12])
@pytest.mark.parametrize(("offset", "speaks"), [(0, False), (30, True)])
def test_the_bellman_error_is_compared_with_a_constant(unit, offset, speaks):
    logs = mdp.sampled_logs(N)
    q = mdp.true_q() + offset * (np.eye(2)[0] - mdp.TARGET[:, :1])
    report = run(replace(logs, rewards=unit * logs.rewards), estimators="dr", q=unit * q)
    assert any("Bellman error" in reason for reason in report.reasons) == speaks


@pytest.mark.parametrize(("factor", "speaks"), [(1, False), (0.5, True), (1.45, True)])
def test_action_ratios_must_average_one(factor, speaks):
    logs = mdp.sampled_logs(N)
    report = run(replace(logs, log_propensities=logs.log_propensities + np.log(factor)))
    assert any("Action ratios average" in reason for reason in report.reasons) == speaks


@pytest.mark.parametrize(
    ("other", "speaks"),
    [((1, 2), False), ((1.1, 2), True), ((-np.inf, np.inf), False), ((np.nan, np.nan), False)],
)
def test_intervals_that_do_not_meet(other, speaks):
    assert bool(list(disagreements({"a": (0, 1), "b": other}))) == speaks
