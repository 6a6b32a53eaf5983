"""The learners that estimate the behaviour when logs hold no propensities."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import opereg
from opereg.base.memo import Memo
from opereg.components.registry import component
from opereg.engine.folds import Split, TrainingFold
from opereg.engine.nuisances import Fitted, HeldOutNuisances
from opereg.engine.problem import Problem
from opereg.engine.settings import Settings
from opereg.engine.source import LogSource, slices
from opereg_plugins.learners.behavior.classifier import Classifier
from opereg_plugins.learners.behavior.counts import Counts

LENGTH = 10
SLOPES = np.array([[1.0, -1.0, 0.0], [0.5, 0.5, -1.0]])


def make_logs(observations, actions, length=1, **fields):
    n = len(actions) // length
    fields.setdefault("rewards", np.zeros(len(actions)))
    return opereg.Trajectories(
        observations=np.asarray(observations),
        actions=np.asarray(actions),
        offsets=np.arange(n + 1) * length,
        terminated=np.ones(n, bool),
        **fields,
    )


def simulate(behavior, episodes=1000, states=None):
    """Logs of `behavior(observations, steps)`, with its true propensities."""
    rng, size = np.random.default_rng(0), episodes * LENGTH
    observations = rng.integers(states, size=size) if states else rng.normal(size=(size, 2))
    probabilities = behavior(observations, np.arange(size) % LENGTH)
    actions = (probabilities.cumsum(axis=1)[:, :-1] < rng.random((size, 1))).sum(axis=1)
    truth = np.log(probabilities[np.arange(size), actions])
    return make_logs(observations, actions, LENGTH, log_propensities=truth)


class InTurn(Split):
    """Episode i is in fold i % folds."""

    def assign(self, keys):
        return keys.astype(int) % self.folds


def folds_of(logs, learner, folds=2, target="uniform"):
    bare = replace(logs, log_propensities=None, action_labels=np.arange(logs.actions.max() + 1))
    source = LogSource(slices(bare, [0, bare.n_episodes]), horizon=int(logs.lengths.max()))
    problem, memo = Problem.of(source, target, Settings(behavior=learner)), Memo()
    return [TrainingFold(problem, InTurn(folds, 0), memo, index) for index in range(folds)]


def fitted(logs, learner, **options):
    folds = folds_of(logs, learner, **options)
    models = Fitted("behavior", {fold.index: fold.model("behavior") for fold in folds})
    nuisances = HeldOutNuisances(folds[0].split, {"behavior": models}, folds[0].sample)
    return nuisances["behavior"].log_propensities


def divergence(logs, estimated):
    """KL(true, estimated), in the form whose every term is positive."""
    error = estimated - logs.log_propensities
    return np.mean(np.expm1(error) - error)


def greedy(best, n_actions=2, epsilon=0.4):
    return (1 - epsilon) * np.eye(n_actions)[best.astype(int)] + epsilon / n_actions


def uniform(x, steps):
    return np.full((len(x), 3), 1 / 3)


def smooth(x, steps):
    return softmax(x @ SLOPES, axis=1)


def straight(x, steps):
    return greedy(x[:, 0] + 0.3 * x[:, 1] > 0.2)


def circle(x, steps):
    return greedy((x**2).sum(axis=1) > 1.4)


def stripes(x, steps):
    return greedy(np.sin(3 * x[:, 0]) > 0)


def switching(x, steps):
    return greedy(steps >= 4)


def test_counts_are_frequencies_on_training_rows_and_add_one_on_the_others():
    logs = make_logs([0, 0, 0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 1, 1, 1, 0])
    fold = folds_of(logs, Counts())[0]
    probabilities = np.exp(fold.model("behavior")(fold.sample).log_propensities)
    assert probabilities == pytest.approx([4 / 5, 3 / 4, 4 / 5, 3 / 4, 2 / 5, 1 / 4, 1, 3 / 4])


def test_counts_without_splitting_are_exact_on_an_exact_log():
    logs = make_logs([0] * 4 + [1] * 4, [0, 0, 0, 1, 0, 1, 1, 1], rewards=np.arange(8) // 3 * 1.0)
    report = opereg.evaluate(logs, "uniform", estimators="is", folds=1)
    assert report.value == pytest.approx((0 + 1 + 1 + 5 / 3) / 4, abs=1e-12)


def test_inverse_counts_are_unbiased_on_held_out_rows():
    # Each state has 3 training rows, and the 8 states hold every outcome of a fair coin.
    states = np.repeat(np.arange(8), 6)
    actions = np.zeros(48, int)
    actions[1::2] = (np.arange(8)[:, None] >> np.arange(3) & 1).ravel()
    inverses = np.exp(-fitted(make_logs(states, actions), Counts()))[::2]
    assert inverses.mean() == pytest.approx((1 - 0.5**4) / 0.5)


@pytest.mark.parametrize(
    ("behavior", "by_step"),
    [(switching, True), (uniform, False), (lambda x, steps: greedy(x % 2), False)],
)
def test_counts_split_the_steps_only_when_the_behaviour_changes(behavior, by_step):
    logs = simulate(behavior, 200, states=5)
    chosen = fitted(logs, "counts")
    assert np.array_equal(chosen, fitted(logs, Counts(by_step=by_step)))
    assert not np.array_equal(chosen, fitted(logs, Counts(by_step=not by_step)))


@pytest.mark.parametrize("learner", [Counts, Classifier])
def test_history_reveals_a_behaviour_that_repeats_itself(learner):
    switches = np.random.default_rng(0).random(4000) < 0.1
    logs = make_logs(np.zeros(4000, int), np.cumsum(switches) % 2, LENGTH)
    assert fitted(logs, learner()).mean() > -0.4
    two_back = replace(logs, actions=np.cumsum(switches.reshape(-1, 2), axis=0).ravel() % 2)
    assert fitted(two_back, learner()).mean() < -0.68
    assert fitted(two_back, learner(history=2)).mean() > -0.5


@pytest.mark.parametrize(
    ("behavior", "most"),
    [(smooth, 0.002), (straight, 0.005), (circle, 0.01), (stripes, 0.02), (switching, 0.002)],
)
def test_the_default_classifier_recovers_the_behaviour(behavior, most):
    logs = simulate(behavior)
    assert divergence(logs, fitted(logs, "classifier")) < most


def test_a_uniform_behaviour_comes_out_constant():
    assert len(np.unique(fitted(simulate(uniform), "classifier", folds=1))) <= 3


def test_a_boundary_shared_with_the_target_is_found_whatever_its_shape():
    logs = simulate(lambda x, steps: greedy(np.sin(40 * x.prod(axis=1)) > 0))
    estimated = fitted(
        logs, "classifier", target=lambda x: greedy(np.sin(40 * x.prod(axis=1)) > 0, epsilon=0)
    )
    assert divergence(logs, estimated) < 0.002


@pytest.mark.parametrize(
    "model", [LogisticRegression(), LogisticRegression(class_weight={0: 3}), RidgeClassifier()]
)
def test_calibration_sharpens_and_centres_a_given_classifier(model):
    logs = simulate(straight)
    assert divergence(logs, fitted(logs, model)) < 0.015
    assert not hasattr(model, "coef_")


def test_a_classifier_that_memorises_misleads_no_row():
    logs = simulate(uniform, 300)
    estimated = fitted(logs, DecisionTreeClassifier(), folds=1)
    assert divergence(logs, estimated) < 0.002


def test_calibration_splits_by_episode():
    # Each episode stays near one point and repeats one action, which says nothing of the others.
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(200, 2)).repeat(LENGTH, axis=0)
    logs = make_logs(observations, rng.integers(2, size=200).repeat(LENGTH), LENGTH)
    assert fitted(logs, DecisionTreeClassifier(), folds=1).mean() < -0.65


@pytest.mark.parametrize("model", [None, LinearDiscriminantAnalysis()])
def test_an_action_never_trained_on_gets_a_small_positive_probability(model):
    logs = simulate(straight, 200)
    logs = replace(logs, actions=np.append(2, logs.actions[1:]))
    assert 1 / 1001 <= np.exp(fitted(logs, Classifier(model=model))[0]) + 1e-12 < 0.01


@pytest.mark.parametrize("learner", [Counts(), Classifier(), LogisticRegression()])
def test_a_single_action_is_certain(learner):
    logs = make_logs(np.linspace(0, 1, 100), np.ones(100, int))
    assert fitted(logs, learner) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("learner", [Classifier(), LogisticRegression()])
def test_without_inputs_the_probabilities_are_the_frequencies(learner):
    logs = make_logs(np.zeros(800), np.arange(800) % 8 // 6)
    assert np.exp(fitted(logs, learner)) == pytest.approx(0.75 - logs.actions / 2, abs=0.01)


def test_many_actions():
    logs = simulate(lambda x, steps: greedy(x[:, 0] > 0, n_actions=500, epsilon=0.2), 400)
    assert divergence(logs, fitted(logs, "classifier")) < 0.15


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    learner=st.sampled_from([Counts(), Classifier(), KNeighborsClassifier(), RidgeClassifier()]),
    episodes=st.integers(2, 30),
    length=st.integers(1, 4),
    n_actions=st.integers(1, 6),
    folds=st.integers(1, 3),
)
def test_small_logs_get_proper_probabilities(learner, episodes, length, n_actions, folds):
    rng, size = np.random.default_rng(episodes), episodes * length
    logs = make_logs(rng.normal(size=(size, 2)), rng.integers(n_actions, size=size), length)
    estimated = fitted(logs, learner, folds=folds)
    assert np.all((estimated <= 0) & (estimated >= -np.log(size + 1) - 1e-12))


@pytest.mark.parametrize("model", ["forest", Ridge()])
def test_a_model_that_is_no_classifier_is_refused(model):
    with pytest.raises(opereg.InputError, match="predict_proba"):
        Classifier(model=model)


@pytest.mark.parametrize(("name", "learner"), [("cartpole", "classifier"), ("taxi", "counts")])
def test_estimated_propensities_give_nearly_the_answer_of_the_logged_ones(name, learner):
    task = component("environment", name)
    logs = task.collect(500, 0)
    known, estimated = (
        opereg.evaluate(each, task.target, gamma=task.gamma, estimators="wdr")
        for each in (logs, replace(logs, log_propensities=None))
    )
    assert estimated.value == pytest.approx(known.value, abs=2 * known.stderr)
    assert f"estimated from the logs, by {learner}" in " ".join(estimated.notes)
