"""The shared score: its influence values, its special cases, and its extremes."""

import math
from dataclasses import replace

import numpy as np
import pytest

import tiny_mdp as mdp
from opereg import Trajectories, evaluate
from tiny_mdp import TARGET, exact_logs

SCORED = [*mdp.NON_MARKOV, "drl"]


def with_fixed_nuisances(logs, **settings):
    fixed = {"q": mdp.WRONG_Q, "ratio": mdp.WRONG_RATIO, "estimators": SCORED, "folds": 1}
    return evaluate(logs, TARGET, gamma=0.9, **{**fixed, **settings})


def long_logs(n, length):
    """One state, uniform choices between two actions, and a reward of 1 at every step."""
    return Trajectories(
        observations=np.zeros(n * length, int),
        actions=np.random.default_rng(0).integers(2, size=n * length),
        rewards=np.ones(n * length),
        offsets=np.arange(n + 1) * length,
        terminated=np.zeros(n, bool),
        log_propensities=np.full(n * length, np.log(0.5)),
    )


@pytest.mark.parametrize(
    ("cuts", "finals"),
    [("none", "present"), ("random", "present"), ("random", "absent"), ("random", "mixed")],
)
def test_influence_is_the_derivative_of_the_value(cuts, finals):
    logs = exact_logs(cuts, finals)
    n, everyone = logs.n_episodes, np.arange(logs.n_episodes)
    report = with_fixed_nuisances(logs)
    for episode in np.random.default_rng(0).choice(n, 10):
        more = with_fixed_nuisances(mdp.select(logs, np.append(everyone, episode)))
        fewer = with_fixed_nuisances(mdp.select(logs, np.delete(everyone, episode)))
        for name in SCORED:
            slope = (more[name].value - fewer[name].value) / (1 / (n + 1) + 1 / (n - 1))
            # The self-normalised ones carry the jackknife's factor, which is 1 + O(weight / n).
            slack = 0.03 if name.startswith("w") else 1e-4
            assert report[name].influence[episode] == pytest.approx(slope, slack, slack), name


def test_the_standard_error_is_the_jackknifes():
    logs = mdp.sampled_logs(80, cuts="unequal limits")
    others = [np.delete(np.arange(80), episode) for episode in range(80)]
    left_out = [with_fixed_nuisances(mdp.select(logs, kept)) for kept in others]
    for name, result in with_fixed_nuisances(logs).estimates.items():
        jackknife = math.sqrt(79) * np.std([report[name].value for report in left_out])
        assert result.stderr / result.estimate.inflation == pytest.approx(jackknife, rel=0.1), name


def test_drl_has_the_variance_of_the_mdp_bound():
    q, ratio, visits = mdp.true_q(), mdp.true_ratio(), mdp.occupancy(mdp.BEHAVIOR)
    v = np.pad((q * TARGET).sum(axis=2), ((0, 1), (0, 1)))
    noise = (mdp.REWARDS + v[1:, mdp.SUCCESSORS]).var(axis=3)
    bound = v[0, list(mdp.STARTS)].var() + (visits * ratio**2 * noise).sum()
    report = evaluate(exact_logs(), TARGET, estimators=["drl", "dr"], q=q, ratio=ratio)
    assert report["drl"].influence.var() == pytest.approx(bound, abs=1e-12)
    assert report["dr"].influence.var() > bound


@pytest.mark.parametrize(("robust", "plain"), [("dr", "pdis"), ("wdr", "wpdis")])
def test_with_q_zero_doubly_robust_is_importance_sampling(robust, plain):
    report = with_fixed_nuisances(mdp.sampled_logs(cuts="random"), q=np.zeros((2, 2)))
    assert report[robust].value == pytest.approx(report[plain].value, abs=1e-12)
    np.testing.assert_allclose(report[robust].influence, report[plain].influence, atol=1e-12)


@pytest.mark.parametrize(
    ("left", "right"), [("is", "pdis"), ("wis", "wpdis"), ("mis", "pdis"), ("drl", "dr")]
)
def test_at_one_step_estimators_coincide(left, right):
    report = evaluate(mdp.sampled_logs(), TARGET, horizon=1, estimators=[left, right])
    assert report[left].value == pytest.approx(report[right].value, abs=1e-12)


def test_on_policy_weighting_is_the_mean_return():
    logs = mdp.sampled_logs()
    report = evaluate(logs, mdp.BEHAVIOR, estimators=mdp.WEIGHTING)
    mdp.assert_all_equal(report, logs.returns().mean())
    assert report.stderr == pytest.approx(logs.returns().std(ddof=1) / math.sqrt(300))
    assert report["pdis"].effective_size == pytest.approx(300)


def test_clipping_is_reported():
    report = with_fixed_nuisances(exact_logs(), estimators=["pdis", "pdis:clip=2", "pdis:clip=99"])
    assert report["pdis:clip=99"].value == report["pdis"].value != report["pdis:clip=2"].value
    assert report["pdis:clip=2"].diagnostics["share of weights clipped"] > 0
    assert "share of weights clipped" not in report["pdis"].diagnostics


def test_three_thousand_steps_do_not_underflow_normalised_weights():
    report = evaluate(long_logs(10, 3000), [[0.95, 0.05]], estimators=["wpdis", "wis"])
    mdp.assert_all_equal(report, 3000, 1e-6)
    assert np.isfinite(report.stderr)
    assert report.verdict == "unreliable"


def test_a_deterministic_target_outruns_the_weights():
    logs = long_logs(100, 30)
    logs = replace(logs, rewards=1.0 - logs.actions)
    settings = {"estimators": mdp.NON_MARKOV, "q": np.zeros((1, 2))}
    report = evaluate(logs, [[1.0, 0.0]], **settings)
    for name in mdp.WEIGHTING:
        assert math.isnan(report[name].value)
        assert report[name].verdict == "unreliable"
        assert "no answer" in report[name].reasons[0]
    for name in "dr", "wdr":
        low, high = report[name].interval
        assert low < report[name].value < high == 30
        assert any("rests on q alone" in reason for reason in report[name].reasons)
    assert report.to_dict()["value"] is None
    assert "no answer" in str(report)
