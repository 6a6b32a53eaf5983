"""drl-pooled and drl-lagged against exact answers."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import tiny_mdp as mdp
from opereg import InputError, evaluate
from opereg_plugins.estimators.pooled import PooledDRL
from tiny_mdp import TARGET, exact_logs, sampled_logs


def pooled(logs, target=TARGET, **settings):
    return evaluate(logs, target, **{"estimators": "drl-pooled", "horizon": 3, **settings})


def visits(gamma):
    """(steps, states, actions) g^t d_t."""
    return gamma ** np.arange(3)[:, None, None] * mdp.occupancy(TARGET)


def next_values(gamma):
    """(steps, 3) v_{t+1}, which is 0 at the horizon and after termination."""
    return np.pad((mdp.true_q(gamma) * TARGET).sum(axis=2)[1:], (0, 1))


@pytest.mark.parametrize("q", ["tabular", "linear:ridge=0"])
@pytest.mark.parametrize("finals", mdp.FINALS)
@pytest.mark.parametrize("cuts", mdp.CUTS)
def test_pooling_is_exact(cuts, finals, q):
    report = pooled(exact_logs(cuts, finals), gamma=0.9, folds=1, q=q)
    assert report.value == pytest.approx(mdp.truth(0.9), abs=1e-8)
    assert np.isfinite(report.interval).all()


@pytest.mark.parametrize("horizon", [2, 6])
@pytest.mark.parametrize("gamma", [0, 1])
def test_pooling_is_exact_at_other_horizons_without_propensities(horizon, gamma):
    logs = replace(exact_logs(), log_propensities=None)
    report = pooled(logs, horizon=horizon, gamma=gamma, folds=1)
    assert report.value == pytest.approx(mdp.truth(gamma, horizon=horizon), abs=1e-9)


@pytest.mark.parametrize("finals", mdp.FINALS)
def test_a_table_equals_indicator_features(finals):
    logs = sampled_logs(cuts="random", finals=finals)
    table, linear = (pooled(logs, gamma=0.9, q=q) for q in ("tabular", "linear:ridge=0"))
    assert table.value == pytest.approx(linear.value)
    np.testing.assert_allclose(*(r["drl-pooled"].influence for r in (table, linear)), atol=1e-5)


@pytest.mark.parametrize("q", ["tabular", "linear:ridge=0"])
def test_terms_equal_the_sum_over_steps(q):
    logs, gamma, seen = exact_logs(), 0.9, []

    @dataclass(frozen=True)
    class Recording(PooledDRL):
        def estimate(self, sample, nuisances):
            seen.append(nuisances["pooled_q"].terms)
            return super().estimate(sample, nuisances)

    pooled(logs, estimators=Recording(), gamma=gamma, folds=1, q=q)
    states, actions, last = logs.observations, logs.actions, logs.offsets[1:] - 1
    after = np.roll(states, -1)
    after[last], after[last[logs.has_final]] = mdp.END, logs.final_observations
    weights = visits(gamma) / mdp.occupancy(mdp.BEHAVIOR).sum(axis=0)
    expected = sum(
        weight[states, actions] * (logs.rewards + gamma * v[after] - values[states, actions])
        for weight, v, values in zip(weights, next_values(gamma), mdp.true_q(gamma), strict=True)
    )
    np.testing.assert_allclose(seen[0], expected, atol=1e-5)


def test_the_variance_is_the_pooled_bound_and_below_that_of_drl():
    gamma = 0.9
    outcomes = mdp.REWARDS + gamma * next_values(gamma)[:, mdp.SUCCESSORS]
    spread = np.einsum("tsa,tsac->sac", visits(gamma), outcomes).var(axis=2)
    start = (mdp.true_q(gamma)[0] * TARGET).sum(axis=1)[list(mdp.STARTS)]
    bound = start.var() + (spread / mdp.occupancy(mdp.BEHAVIOR).sum(axis=0)).sum()
    report = pooled(exact_logs(), estimators=["drl-pooled", "drl"], gamma=gamma, folds=1)
    assert report["drl-pooled"].influence.var() == pytest.approx(bound)
    assert report.stderr < report["drl"].stderr


@pytest.mark.parametrize("finals", mdp.FINALS)
def test_pooling_is_exact_for_a_target_that_reads_the_step(finals):
    report = pooled(exact_logs("random", finals), mdp.TARGET_BY_STEP, gamma=0.9, folds=1)
    assert report.value == pytest.approx(mdp.truth(0.9, target="step"), abs=1e-12)
    assert np.isfinite(report.interval).all()


def test_a_target_that_ignores_the_step_it_reads_pools_alike():
    logs = sampled_logs()
    plain, stepwise = (pooled(logs, t)["drl-pooled"] for t in (TARGET, np.array([TARGET] * 3)))
    assert stepwise.value == pytest.approx(plain.value)
    assert stepwise.stderr == pytest.approx(plain.stderr)


def test_features_refuse_to_pool_for_a_target_that_reads_the_step():
    with pytest.raises(InputError, match="with the tabular learner the step"):
        pooled(exact_logs(), mdp.TARGET_BY_STEP, q="linear")


@pytest.mark.parametrize("target", [TARGET, np.array([[0.0, 1.0], [0.6, 0.4]])])
@pytest.mark.parametrize(("k", "same"), [(0, "drl"), (2, "dr"), (3, "dr"), (99, "dr")])
def test_lagging_runs_from_drl_to_dr(k, same, target):
    names = [f"drl-lagged:k={k}", same]
    report = evaluate(sampled_logs(cuts="random"), target, horizon=3, estimators=names)
    assert report.value == pytest.approx(report[same].value)
    assert report.stderr == pytest.approx(report[same].stderr)


def test_lagging_is_exact_with_a_wrong_q():
    report = pooled(exact_logs(), estimators="drl-lagged:k=1", q=mdp.WRONG_Q, folds=1)
    assert report.value == pytest.approx(mdp.truth())


def test_a_negative_lag_is_bad_input():
    with pytest.raises(InputError, match="k is -1"):
        pooled(exact_logs(), estimators="drl-lagged:k=-1")


def test_features_alone_are_never_called_reliable():
    logs = sampled_logs(2000)
    assert pooled(logs, q="tabular").verdict == "reliable"
    assert "features miss" in " ".join(pooled(logs, q="linear").reasons)
    assert "features miss" not in " ".join(pooled(logs, q="linear", estimators="auto").reasons)
