"""Learners of q and the ratio, with the models and observations that users bring."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import tiny_mdp as mdp
from covering import covers
from opereg import InputError, evaluate
from tiny_mdp import MARKOV, TARGET, assert_all_equal, exact_logs, truth

FORMS = {
    "dict": (lambda s: {"x": s * 0.5, "y": {"z": np.c_[s, s]}}, lambda seen: seen["y"]["z"][:, 0]),
    "tuple": (lambda s: (s == 1, s * 2.0), lambda seen: seen[0].astype(int)),
    "label": (lambda s: np.array(["calm", "ill"])[s], lambda seen: (seen == "ill").astype(int)),
    "image": (lambda s: np.eye(4, dtype="u1")[s].reshape(-1, 2, 2), lambda seen: seen[:, 0, 1]),
    "far integers": (lambda s: s * 10**12 - 7, lambda seen: (seen > 0).astype(int)),
}
"""From states to observations, and back."""


def observed(logs, form):
    finals = form(logs.final_observations)
    return replace(logs, observations=form(logs.observations), final_observations=finals)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("learner", [None, "tabular", "linear:ridge=0,regress=state"])
def test_any_form_of_observation_gives_the_truth(form, learner):
    show, read = FORMS[form]
    report = evaluate(
        observed(exact_logs("random", "mixed"), show),
        lambda seen: TARGET[read(seen)],
        estimators=mdp.ESTIMATORS,
        q=learner,
        ratio=learner,
        folds=1,
    )
    assert_all_equal(report, truth(), 1e-10)


@pytest.mark.parametrize(
    "model",
    [
        Ridge(alpha=1e-9),
        DecisionTreeRegressor(),
        make_pipeline(StandardScaler(), LinearRegression()),
    ],
)
def test_regressors_that_can_hold_the_truth_find_it(model):
    report = evaluate(exact_logs(), TARGET, estimators=MARKOV, q=model, ratio=model, folds=1)
    assert_all_equal(report, truth(), 1e-4)  # what the ridge on their features leaves
    assert not hasattr(model, "n_features_in_")
    assert model.get_params().get("random_state") is None


@pytest.mark.parametrize("n", [20, 300])
@pytest.mark.parametrize("model", [KNeighborsRegressor(), KNeighborsRegressor(25), "sklearn"])
def test_regressors_cope_with_steps_that_few_episodes_reach(n, model):
    logs = mdp.sampled_logs(n, cuts="random")
    report = evaluate(logs, TARGET, horizon=3, estimators="drl", q=model, ratio=model, folds=2)
    assert covers(report.interval, truth())


@pytest.mark.parametrize("chained", ["false", "true"])
def test_a_narrow_epanechnikov_kernel_is_the_histogram(chained):
    ratio = f"epanechnikov:bandwidth=0.1,chained={chained}"
    report = evaluate(exact_logs(), TARGET, estimators="mis", ratio=ratio, folds=1)
    assert_all_equal(report, truth())


def test_epanechnikov_averages_over_continuous_states():
    rng = np.random.default_rng(0)
    logs = observed(exact_logs(), lambda states: states + rng.uniform(-0.1, 0.1, len(states)))

    def error(ratio):
        settings = {"estimators": "mis", "ratio": ratio, "folds": 1}
        return abs(evaluate(logs, lambda x: TARGET[1 * (x > 0.5)], **settings).value - truth())

    assert error("epanechnikov") < 0.01 < error("epanechnikov:bandwidth=100")


def test_inputs_are_left_untouched():
    logs = mdp.sampled_logs()
    ends = np.isin(np.arange(logs.n_steps), logs.offsets[1:] - 1)
    arrays = {
        "observations": logs.observations.copy(),
        "actions": logs.actions.copy(),
        "rewards": logs.rewards.copy(),
        "terminals": ends & logs.terminated[logs.episodes],
        "timeouts": ends,
        "propensities": np.exp(logs.log_propensities),
    }
    given = {"policy": TARGET * 1.0001, "q": mdp.true_q(), "ratio": mdp.true_ratio()}
    before = copy.deepcopy({**arrays, **given})
    evaluate(arrays, estimators=mdp.ESTIMATORS, **given)
    np.testing.assert_equal({**arrays, **given}, before)
    assert all(array.flags.writeable for array in {**arrays, **given}.values())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"q": 3}, "q must be a learner"),
        ({"q": [[1.0, 2.0], [3.0]]}, "q must be a learner"),
        ({"q": [["a", "b"], ["c", "d"]]}, "q must be a learner"),
        ({"q": np.zeros((1, 2))}, "the logs hold state 1"),
        ({"q": np.zeros((2, 3))}, "a value an action"),
        ({"q": np.zeros((2, 2, 2))}, "q covers 2 steps"),
        ({"q": np.full((2, 2), np.nan)}, "not finite"),
        ({"q": lambda states: states}, "a value an action"),
        ({"q": "histogram"}, "cannot fill the role q; it supplies ratio"),
        ({"q": "tabulr"}, "tabular"),
        ({"q": Ridge}, "Ridge()"),
        ({"ratio": "epanechnikov:bandwidth=0"}, "positive"),
        ({"behavior": Ridge()}, "cannot fill the role behavior"),
        ({"behavior": [[1.0, 0.0], [0.5, 0.5]]}, "probability 0 to the action logged at episode"),
    ],
)
def test_a_nuisance_that_cannot_work_is_refused(given, message):
    with pytest.raises(InputError) as caught:
        evaluate(exact_logs(), TARGET, estimators="drl", **given)
    assert message in str(caught.value)


def test_logged_propensities_must_be_there():
    logs = replace(exact_logs(), log_propensities=None)
    with pytest.raises(InputError, match="hold no propensities"):
        evaluate(logs, TARGET, estimators="pdis", behavior="logged")
