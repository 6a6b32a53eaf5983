"""Infinite-horizon estimators."""

import math
from dataclasses import replace

import numpy as np
import pytest

import tiny_mdp as mdp
from opereg import InputError, evaluate
from tiny_mdp import STATIONARY, TARGET, assert_all_equal, exact_logs

GAMMA = 0.9
endings = pytest.mark.parametrize("ending", [True, False])


def unending(logs, target=TARGET, learner="tabular", **settings):
    defaults = {"estimators": STATIONARY, "q": learner, "ratio": learner, "folds": 1}
    return evaluate(logs, target, gamma=GAMMA, **{"horizon": math.inf, **defaults, **settings})


def loose_transitions(ending):
    """Every outcome of each pair, from a distribution that no policy would produce."""
    pairs = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [1, 4, 3, 2], axis=0)
    states, actions = np.repeat(pairs, 2, axis=0).T
    outcome = states, actions, np.arange(len(states)) % 2
    after = (mdp.SUCCESSORS if ending else mdp.UNENDING)[outcome]
    return {
        "observations": states,
        "actions": actions,
        "rewards": mdp.REWARDS[outcome],
        "terminals": after == mdp.END,
        "next_observations": after,
        "initial_observations": np.array(mdp.STARTS),
    }


@endings
@pytest.mark.parametrize("cuts", ["none", "random"])
@pytest.mark.parametrize("finals", mdp.FINALS)
@pytest.mark.parametrize("learner", ["tabular", "linear:ridge=0"])
def test_exact_logs_give_the_true_value_without_propensities(ending, cuts, finals, learner):
    logs = replace(exact_logs(cuts, finals, ending=ending), log_propensities=None)
    report = unending(logs, learner=learner)
    assert_all_equal(report, mdp.stationary(GAMMA, ending)[0], 1e-10)
    assert report.overlap is None
    assert "behavior" not in [part.get("role") for part in report.components]


@endings
@pytest.mark.parametrize("learner", ["tabular", "linear:ridge=0"])
def test_loose_transitions_give_the_true_value(ending, learner):
    report = unending(loose_transitions(ending), learner=learner, horizon=None)
    assert_all_equal(report, mdp.stationary(GAMMA, ending)[0], 1e-10)
    assert (report.horizon, report.logged_return) == (math.inf, None)


@endings
def test_either_nuisance_may_be_wrong_but_not_both(ending):
    value, q, visits = mdp.stationary(GAMMA, ending)
    logged = mdp.occupancy(mdp.BEHAVIOR, ending).sum(axis=0)
    ratio = (1 - GAMMA) * visits / (logged / logged.sum())

    def errors(q, ratio):
        report = unending(exact_logs(ending=ending), q=q, ratio=ratio, folds=5)
        return [abs(report[name].value - value) > 1e-12 for name in STATIONARY]

    assert errors(q, ratio) == [False, False, False]
    assert errors(mdp.WRONG_Q, ratio) == [True, False, False]
    assert errors(q, mdp.WRONG_RATIO) == [False, True, False]
    assert errors(mdp.WRONG_Q, mdp.WRONG_RATIO) == [True, True, True]


@pytest.mark.parametrize("ending_probability", [0.0, 0.1])
def test_mql_mwl_and_lstdq_agree_on_shared_linear_features(ending_probability):
    rng, n = np.random.default_rng(0), 400
    states, starts = rng.normal(size=(n, 2)), rng.normal(size=(50, 2))
    actions, terminals = rng.integers(2, size=n), rng.random(n) < ending_probability
    after = 0.5 * np.tanh(states) + 0.3 * actions[:, None] + 0.3 * rng.normal(size=(n, 2))
    rewards = np.sin(states[:, 0]) + actions * states[:, 1] + rng.normal(size=n)

    def target(states):
        second = 1 / (1 + np.exp(-states[:, 0]))
        return np.column_stack([1 - second, second])

    def features(states, probabilities):
        phi = np.column_stack([np.ones(len(states)), states])
        return np.hstack([phi * probabilities[:, :1], phi * probabilities[:, 1:]])

    here = features(states, np.eye(2)[actions])
    ahead = features(after, target(after)) * ~terminals[:, None]
    theta = np.linalg.solve(here.T @ (here - GAMMA * ahead), here.T @ rewards)
    logs = {
        "observations": states,
        "actions": actions,
        "rewards": rewards,
        "terminals": terminals,
        "next_observations": after,
        "initial_observations": starts,
    }
    lstdq = features(starts, target(starts)).mean(axis=0) @ theta
    assert_all_equal(unending(logs, target, "linear:ridge=0"), lstdq, 1e-9)


def test_the_loss_is_measured_on_held_out_episodes():
    trained, held_out = (unending(mdp.sampled_logs(), folds=folds) for folds in (1, 5))
    for loss in "held-out MQL loss", "held-out MWL loss":
        assert trained["mql"].diagnostics[loss] < 1e-8
        assert held_out["mql"].diagnostics[loss] > 0.01
        assert loss in str(held_out)
    assert held_out.to_dict()["horizon"] == "inf"


@pytest.mark.parametrize("name", STATIONARY)
def test_a_finite_horizon_or_a_changing_target_is_refused(name):
    with pytest.raises(InputError, match=f"{name} cannot run.*horizon inf"):
        unending(exact_logs(), estimators=name, horizon=3)
    with pytest.raises(InputError, match="observation alone"):
        unending(exact_logs(), lambda states, step: TARGET[states], estimators=name)


def test_stepwise_estimators_refuse_loose_transitions():
    with pytest.raises(InputError, match=r"drl cannot run.*loose transitions"):
        unending(loose_transitions(True), estimators="drl")


@pytest.mark.parametrize("learner", ["tabular", "linear", "kernel"])
def test_an_action_that_was_never_logged_counts_as_unsupported(learner):
    logs = replace(exact_logs(), log_propensities=None)
    report = unending(logs, np.column_stack([TARGET / 2, [0.5, 0.5]]), learner)
    for result in report.estimates.values():
        assert result.verdict == "unreliable"
        assert result.unsupported > 0.5
