"""Efficiency bounds estimated from logs, against the exact ones."""

import pytest

import opereg
from opereg_plugins.environments.ring import Ring
from opereg_plugins.environments.seasons import Seasons


@pytest.mark.parametrize("horizon", [10, 60])
def test_estimated_bounds_are_near_the_exact_ones(horizon):
    task = Ring(horizon=horizon)
    report = opereg.evaluate(task.collect(2000, seed=0), task.target, bounds=True)
    assert report.bounds == pytest.approx(task.bounds(), rel=0.25)
    assert report.to_dict()["bounds"]["mdp"] == report.bounds.mdp
    assert "if Markov" in str(report)


def test_there_is_no_pooled_bound_where_dynamics_change():
    task = Seasons()
    bounds = opereg.evaluate(task.collect(seed=0), task.target, bounds=True).bounds
    assert bounds.pooled == float("inf")
    assert bounds.mdp == pytest.approx(task.bounds().mdp, rel=0.4)


def test_a_benchmark_estimates_the_bounds_that_it_cannot_know():
    board = opereg.benchmark("toy:rollouts=100", estimators=["wpdis"], episodes=200, repeats=2)
    assert not board.bounds_exact
    assert board.bounds.nmdp > board.bounds.mdp > 0
    assert "estimated from one log" in str(board)
