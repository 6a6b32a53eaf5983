"""Bounds under hidden confounding, against linear programs on the true process."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog

import opereg
import tiny_mdp as tiny
from opereg.components.registry import component


def sharp(outcomes, behavior, target, initial, horizon, factor, side):
    """`outcomes(s, a, v)` gives the logged probabilities and payoffs of what may follow."""
    v = np.zeros(len(initial) + 1)
    for _ in range(horizon):
        q = np.zeros_like(target)
        for (state, action), p in np.ndenumerate(behavior):
            probabilities, payoffs = outcomes(state, action, v)
            limits = p + (1 - p) / factor, p + (1 - p) * factor
            best = linprog(
                -side * probabilities * payoffs, A_eq=[probabilities], b_eq=[1], bounds=limits
            )
            q[state, action] = -side * best.fun
        v = np.append((q * target).sum(axis=1), 0)
    return initial @ v[:-1]


def tiny_outcomes(state, action, v):
    return np.full(2, 0.5), tiny.REWARDS[state, action] + v[tiny.SUCCESSORS[state, action]]


@pytest.mark.parametrize("cuts", ["none", "random"])
def test_the_bounds_are_the_sharp_ones_on_exact_logs(cuts):
    logs = tiny.exact_logs(cuts)
    report = opereg.evaluate(logs, tiny.TARGET, horizon=3, folds=1, sensitivity=[1.5])
    bounds, process = report.sensitivity, (tiny.BEHAVIOR, tiny.TARGET, np.array([2, 1]) / 3, 3)
    for side, found in (-1, bounds.lower), (1, bounds.upper):
        assert found[0] == report.value
        assert found[1] == pytest.approx(sharp(tiny_outcomes, *process, 1.5, side), abs=1e-8)
    assert bounds.intervals[0] == pytest.approx(report.interval)


def test_the_confounded_value_is_within_the_bounds_and_the_plain_estimate_misses_it():
    task = component("environment", "confounded:horizon=4")
    mdp, target, truth = task.dynamics, task.target(np.arange(4)), task.truth().value

    def outcomes(state, action, v):
        days = np.isin(mdp.pairs, [2 * state + action, 2 * (4 + state) + action])
        likely = np.where(mdp.pairs[days] // 8 == action, 2 / 3, 1 / 3)
        return likely * mdp.probabilities[days], mdp.rewards[days] + v[mdp.successors[days] % 4]

    process = outcomes, np.full((4, 2), 0.5), np.array(target), np.full(4, 0.25), 4
    plain, lower, upper = (sharp(*process, *it) for it in [(1, 1), (2, -1), (2, 1)])
    assert lower < truth < plain - 0.3 < upper
    report = opereg.evaluate(task.collect(3000), task.target, sensitivity=[2])
    found = report.sensitivity
    assert (found.lower[1], report.value, found.upper[1]) == pytest.approx(
        (lower, plain, upper), abs=0.1
    )
    assert found.lower[1] < truth < report.interval[0]


def test_the_conclusion_flips_where_the_bound_meets_the_reference():
    def bounds(**settings):
        logs = tiny.exact_logs()
        return opereg.evaluate(logs, tiny.TARGET, horizon=3, folds=1, **settings).sensitivity

    at_two = bounds(sensitivity=[2])
    for threshold, conclusion in (at_two.lower[1], "better"), (at_two.upper[1], "worse"):
        flip = bounds(sensitivity=True, threshold=threshold).flips[-1]
        assert (flip.conclusion, flip.factor) == (conclusion, pytest.approx(2))
        assert 1 < flip.factor_with_error < 2
    assert bounds(sensitivity=[2], threshold=-50).flips[-1].factor == math.inf
    assert bounds(sensitivity=[2], threshold=tiny.truth()).flips[-1].conclusion == "unclear"


def test_features_and_units_work():
    logs = tiny.sampled_logs(finals="absent")
    noisy = np.column_stack([logs.observations, np.random.default_rng(0).random(logs.n_steps)])
    logs = replace(logs, observations=noisy, units=np.arange(300) // 2)
    report = opereg.evaluate(
        logs, lambda seen: tiny.TARGET[seen[:, 0].astype(int)], horizon=3, q="linear", sensitivity=2
    )
    process = tiny_outcomes, tiny.BEHAVIOR, tiny.TARGET, np.array([2, 1]) / 3, 3, 2
    low, high = report.sensitivity.intervals[1]
    assert low < sharp(*process, -1) < low + 2 and high - 2 < sharp(*process, 1) < high


def test_continuous_actions_are_refused():
    task = component("environment", "linear-quadratic")
    with pytest.raises(opereg.InputError, match="odds of an action"):
        opereg.evaluate(task.collect(20), task.target, sensitivity=True)


@pytest.mark.parametrize("q", [tiny.WRONG_Q, "retrace"])
def test_a_q_without_regressions_gives_the_same_bounds(q):
    own, usual = (
        opereg.evaluate(tiny.exact_logs(), tiny.TARGET, horizon=3, folds=1, q=it, sensitivity=2)
        for it in (q, None)
    )
    assert own.sensitivity.lower == pytest.approx(usual.sensitivity.lower)


def test_factors_fitted_together_give_what_each_gives_alone():
    task = component("environment", "toy:horizon=3")
    logs = task.collect(30)
    together, alone = (
        opereg.evaluate(logs, task.target, q="kernel", threshold=0, sensitivity=it)
        for it in ([1.2, 3], [1.2])
    )
    assert together.sensitivity.lower[:2] == pytest.approx(alone.sensitivity.lower)
    assert together.risk.options.thresholds == (0,)
