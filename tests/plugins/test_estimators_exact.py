"""Finite-horizon estimators on logs without sampling noise."""

from dataclasses import replace

import numpy as np
import pytest

import tiny_mdp as mdp
from covering import covers
from opereg import InputError, evaluate
from tiny_mdp import ESTIMATORS, TARGET, assert_all_equal, exact_logs, true_q, true_ratio, truth

gammas = pytest.mark.parametrize("gamma", [1.0, 0.9])
cuts = pytest.mark.parametrize("cuts", mdp.CUTS)
finals = pytest.mark.parametrize("finals", mdp.FINALS)
RATIO_LEARNERS = [
    "histogram",
    "tabular:regress=chained",
    "tabular:regress=state",
    "tabular:regress=state-action",
    "linear:ridge=0,regress=state",
]
WRONG_BEHAVIOR = np.array([[0.5, 0.5], [0.6, 0.4]])


def fitted(logs, target=TARGET, **settings):
    settings = {"estimators": ESTIMATORS, "q": "tabular", "ratio": "tabular", **settings}
    return evaluate(logs, target, folds=1, **settings)


def test_the_target_differs_from_the_behaviour_and_episodes_end_early():
    logs = exact_logs()
    assert abs(logs.returns().mean() - truth()) > 0.1
    assert set(logs.lengths[logs.terminated]) == {1, 2, 3}


@gammas
@cuts
@finals
def test_true_nuisances_give_the_truth(gamma, cuts, finals):
    logs = replace(exact_logs(cuts, finals), log_propensities=None)
    known = {"q": true_q(gamma), "ratio": true_ratio(), "behavior": mdp.BEHAVIOR}
    report = evaluate(logs, TARGET, gamma=gamma, estimators=ESTIMATORS, **known)
    assert_all_equal(report, truth(gamma))
    assert report.logged_return == pytest.approx(exact_logs().returns(gamma).mean(), abs=1e-12)
    assert all(result.unsupported < 1e-9 for result in report.estimates.values())


@gammas
@cuts
@finals
def test_either_nuisance_may_be_wrong_but_not_both(gamma, cuts, finals):
    def run(**known):
        names = ["dr", "wdr", "drl"]
        return evaluate(exact_logs(cuts, finals), TARGET, gamma=gamma, estimators=names, **known)

    wrong_weights = {"ratio": mdp.WRONG_RATIO, "behavior": WRONG_BEHAVIOR}
    assert_all_equal(run(q=mdp.WRONG_Q, ratio=true_ratio()), truth(gamma))
    assert_all_equal(run(q=true_q(gamma), **wrong_weights), truth(gamma))
    for value in mdp.values(run(q=mdp.WRONG_Q, **wrong_weights)).values():
        assert abs(value - truth(gamma)) > 0.01


@pytest.mark.parametrize("name", ["dm", "mis"])
def test_a_plug_in_interval_allows_for_its_wrong_nuisance(name):
    q, ratio = (mdp.WRONG_Q, true_ratio()) if name == "dm" else (true_q(), mdp.WRONG_RATIO)
    report = evaluate(exact_logs(), TARGET, estimators=name, q=q, ratio=ratio)
    assert abs(report.value - truth()) > 0.1
    assert covers(report.interval, truth())


@cuts
@finals
@pytest.mark.parametrize("ratio", RATIO_LEARNERS)
def test_fitted_ratios_are_exact(cuts, finals, ratio):
    report = fitted(exact_logs(cuts, finals), gamma=0.9, ratio=ratio, estimators=mdp.MARKOV)
    assert_all_equal(report, truth(0.9))


@cuts
def test_the_chained_linear_ratio_is_right_to_the_tolerance_of_its_iteration(cuts):
    assert_all_equal(fitted(exact_logs(cuts), ratio="linear:ridge=0"), truth(), 1e-3)


@gammas
@cuts
@finals
@pytest.mark.parametrize("q", ["tabular", "tabular:pool=true", "linear:ridge=0"])
def test_fitted_q_is_exact(gamma, cuts, finals, q):
    assert_all_equal(fitted(exact_logs(cuts, finals), gamma=gamma, q=q), truth(gamma))


@pytest.mark.parametrize("horizon", [1, 2])
def test_a_shorter_horizon_counts_fewer_steps(horizon):
    assert_all_equal(fitted(exact_logs("random"), horizon=horizon), truth(horizon=horizon))


def test_gamma_zero_counts_the_first_reward():
    assert_all_equal(fitted(exact_logs(), gamma=0), truth(horizon=1))


def test_nuisances_may_be_functions_and_the_ratio_one_of_the_state():
    state_ratio = mdp.occupancy(TARGET).sum(axis=2) / mdp.occupancy(mdp.BEHAVIOR).sum(axis=2)
    report = fitted(
        exact_logs(),
        q=lambda states, step: true_q()[step, states],
        ratio=lambda states, step: state_ratio[step, states],
    )
    assert_all_equal(report, truth())


@cuts
@pytest.mark.parametrize("behavior", ["state", "step", "history"])
@pytest.mark.parametrize("ratio", RATIO_LEARNERS[:4])
def test_a_target_may_read_the_step_under_any_behaviour(cuts, behavior, ratio):
    report = fitted(exact_logs(cuts, behavior=behavior), mdp.TARGET_BY_STEP, ratio=ratio)
    assert_all_equal(report, truth(target="step"))


@pytest.mark.parametrize(
    ("kind", "behavior"),
    [("step", mdp.BEHAVIOR_BY_STEP), ("history", mdp.by_history(mdp.BEHAVIOR))],
)
def test_a_given_behaviour_may_read_the_step_or_the_history(kind, behavior):
    logs = replace(exact_logs(behavior=kind), log_propensities=None)
    assert_all_equal(fitted(logs, behavior=behavior), truth())


@cuts
@finals
def test_a_target_may_read_the_history(cuts, finals):
    logs, target = exact_logs(cuts, finals, behavior="history"), mdp.by_history(TARGET)
    report = fitted(logs, target, gamma=0.9, q=mdp.WRONG_Q, estimators=mdp.NON_MARKOV)
    assert_all_equal(report, truth(0.9, target="history"))


@cuts
@finals
@pytest.mark.parametrize("target", ["state", "history"])
def test_q_with_history_is_exact_on_a_non_markov_process(cuts, finals, target):
    report = fitted(
        exact_logs(cuts, finals, markov=False),
        mdp.by_history(TARGET) if target == "history" else TARGET,
        estimators=["dr", "wdr", "dm:markov=false"],
        q="tabular:history=2",
        behavior=WRONG_BEHAVIOR,
    )
    assert_all_equal(report, truth(target=target, markov=False))


def test_only_markov_estimators_miss_on_a_non_markov_process():
    errors = {
        name: abs(value - truth(markov=False))
        for name, value in mdp.values(fitted(exact_logs(markov=False))).items()
    }
    assert max(errors[name] for name in mdp.NON_MARKOV) < 1e-12
    assert min(errors[name] for name in mdp.MARKOV) > 0.01


def test_target_probabilities_may_travel_with_the_logs():
    logs = exact_logs("random")
    logs = replace(logs, target_probabilities=TARGET[logs.observations])
    assert_all_equal(fitted(logs, None), truth())


class NeverFitted:
    def fit_behavior(self, fold):
        raise AssertionError("fitting began")


@pytest.mark.parametrize("name", mdp.MARKOV)
@pytest.mark.parametrize(
    "settings",
    [{"target": mdp.by_history(TARGET)}, {"q": "tabular:history=1"}, {"ratio": "linear:history=1"}],
)
def test_markov_estimators_refuse_history_before_any_fitting(name, settings):
    with pytest.raises(InputError, match=f"{name} cannot run.*Markov.*history.*dr or wdr"):
        fitted(exact_logs(), estimators=["pdis", name], behavior=NeverFitted(), **settings)


@pytest.mark.parametrize("k", [0, 1, 2, 5])
def test_lagged_weights_on_a_known_ratio_correct_a_wrong_q(k):
    known = {"q": mdp.WRONG_Q, "ratio": mdp.true_ratio()}
    report = evaluate(mdp.exact_logs(), mdp.TARGET, estimators=f"drl-lagged:k={k}", **known)
    mdp.assert_all_equal(report, mdp.truth())
