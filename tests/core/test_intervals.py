"""The bootstrap, and the intervals that hold at any sample size."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

import opereg
import tiny_mdp as tiny
from covering import covers
from opereg.analyses.bootstrap import resampled
from opereg.stats.finite_sample import BOUNDS, METHODS, betting_bound, mean_bounds

RANGE = (-6, 12)


def run(logs, **settings):
    return opereg.evaluate(logs, tiny.TARGET, horizon=3, estimators="drl", folds=2, **settings)


def test_the_bootstrap_is_near_the_normal_interval_whatever_the_workers():
    logs = tiny.sampled_logs()
    one, two = (run(logs, interval="bootstrap", resamples=59, n_jobs=jobs) for jobs in (1, 2))
    assert one.interval == two.interval and one.interval_method == "bootstrap"
    assert np.ptp(one.interval) == pytest.approx(np.ptp(run(logs).interval), rel=0.4)


def test_a_resample_draws_whole_units_and_copies_keep_theirs():
    logs = tiny.sampled_logs(60, finals="mixed")
    copy = resampled(logs, np.random.default_rng(0))
    expected = tiny.select(logs, copy.units)
    for name in "rewards", "offsets", "final_observations":
        np.testing.assert_array_equal(getattr(copy, name), getattr(expected, name))
    copy = resampled(replace(logs, units=np.arange(60) // 3), np.random.default_rng(0))
    assert set(np.bincount(copy.units) % 3) == {0} and np.bincount(copy.units).max() > 3


@pytest.mark.parametrize("method", BOUNDS)
@pytest.mark.parametrize("rare", [0.1, 0.5])
def test_the_exact_probability_of_error_is_within_the_level_for_large_weights(method, rare):
    draws = np.array(list(product([0, 1], repeat=7)))
    probabilities = np.where(draws, rare, 1 - rare).prod(axis=1)
    wrong = [BOUNDS[method](0.1 / rare * x, 0.2) > 0.1 for x in draws]
    assert probabilities @ wrong <= 0.2


def test_the_betting_bound_holds_for_one_who_stops_when_it_suits():
    runs = np.random.default_rng(0).random((20, 160)) < 0.3
    wrong = [any(betting_bound(x[:n], 0.1) > 0.3 for n in (10, 20, 40, 80, 160)) for x in runs]
    assert sum(wrong) <= 2


@pytest.mark.parametrize("method", METHODS)
def test_finite_sample_intervals_hold_the_truth_and_widen_for_cut_episodes(method):
    whole, cut = (
        run(tiny.exact_logs(cuts), interval=method, return_range=RANGE)
        for cuts in ("none", "unequal limits")
    )
    assert whole.interval_method == method
    assert cut.interval[0] < whole.interval[0] < tiny.truth() < whole.interval[1] < cut.interval[1]
    assert np.ptp(whole.interval) < 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"interval": "betting"}, "--return-range"),
        ({"interval": "betting", "return_range": (1, 0)}, "--return-range"),
        ({"interval": "bernstein", "return_range": (0, 1)}, "outside the return range"),
        ({"return_range": RANGE}, "serves only"),
        ({"interval": "bootstrap", "resamples": 10}, "at least 39"),
        ({"interval": "exact"}, "normal or bootstrap"),
    ],
)
def test_what_cannot_hold_is_refused(settings, message):
    with pytest.raises(opereg.InputError, match=message):
        run(tiny.sampled_logs(), **settings)


@pytest.mark.parametrize("counts", [(10, 60, 3, 2), (10, 60, 0, 1), (10, 30, 9, 7)])
def test_empirical_likelihood_solves_its_primal(counts):
    """Mass that is not on the logged cells lies at a weight of 0, or at an unbounded one."""
    weights, rewards = np.array([0.3, 0.3, 5, 5]), np.array([0, 1, 0, 1])
    n, start = sum(counts), np.full(4, 0.05)

    def least(objective, *more):
        limits = [lambda q: 1 - q.sum(), lambda q: 1 - q @ weights, *more]
        constraints = [{"type": "ineq", "fun": limit} for limit in limits]
        bounds = [(1e-9, 1)] * 4
        return optimize.minimize(
            objective, start, bounds=bounds, constraints=constraints, tol=1e-11
        ).fun

    floor = -least(lambda q: -np.log(q) @ counts / n) - stats.f.isf(0.05, 1, n - 1) / (2 * n)
    shares = weights * np.array([rewards, 1 - rewards])
    wanted = [least(lambda q, x=x: q @ x, lambda q: np.log(q) @ counts / n - floor) for x in shares]
    found = mean_bounds("likelihood", np.repeat(shares, counts, axis=1), 0.95)
    assert found == pytest.approx(wanted, abs=1e-5)


def test_estimated_propensities_give_no_guarantee():
    logs = replace(tiny.sampled_logs(), log_propensities=None)
    with pytest.raises(opereg.InputError, match="true propensities"):
        run(logs, interval="betting", return_range=RANGE)
    assert run(logs, interval="betting", return_range=RANGE, behavior=tiny.BEHAVIOR).interval


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cuts", ["none", "random"])
def test_finite_sample_differences_hold_the_truth(method, cuts):
    logs, policies = tiny.exact_logs(cuts), {"new": tiny.TARGET, "old": tiny.BEHAVIOR}
    found = opereg.compare(logs, policies, horizon=3, interval=method, return_range=RANGE)
    gain = tiny.truth() - tiny.exact_logs().returns().mean()
    assert found.pair_level == pytest.approx(1 - 0.05 / 3)
    for other in None, "old":
        low, high = found.difference("new", other).interval
        assert covers((low, high), gain)
    assert found.difference("old", "new").interval == pytest.approx((-high, -low))
    assert found.to_dict()["interval_method"] == method and found.to_html()


@pytest.mark.parametrize("method", BOUNDS)
def test_a_rare_loss_fools_the_normal_gain_and_not_a_finite_sample_one(method):
    actions = np.arange(100) % 2
    # Action 1 might lose 1 once in 50 times, which 50 tries often miss.
    arrays = {"observations": 0 * actions, "actions": actions, "rewards": 0.01 * actions}
    logs = arrays | {"terminals": np.ones(100, bool), "propensities": np.full(100, 0.5)}
    policies = {"a": np.array([0.0, 1.0])}
    assert opereg.compare(logs, policies).improvements
    assert not opereg.compare(logs, policies, interval=method, return_range=(-1, 1)).improvements
