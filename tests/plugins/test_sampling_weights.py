"""Sampling weights: an episode of weight k stands for k episodes, whatever k depends on."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import opereg
import tiny_mdp as mdp
from dropping_out import cut_logs, logs_lacking_outcomes
from opereg.components.registry import component, specs
from opereg.engine import source
from opereg.score import chained, plug_in, score

STATIONARY = [*mdp.STATIONARY, "dualdice", "gendice", "bestdice"]
BY_VARIANCE = ["auto", "magic", "mrdr"]
"""These tune themselves by their variance, which repeating an episode would understate."""
FINITE = [
    it.name for it in specs("estimator") if it.name not in (*STATIONARY, *BY_VARIANCE, "simulated")
]
LOGS = {
    "complete": lambda: mdp.sampled_logs(400),
    "cut": lambda: mdp.sampled_logs(600, cuts="random", finals="mixed"),
    "missing outcomes": lambda: mdp.select(logs_lacking_outcomes(), np.arange(0, 5000, 7)),
}


def by_outcome(logs):
    """The logs with weights of 1 to 3 that follow the return, and the same logs written out."""
    weights = 1 + (logs.returns() > 1) + (logs.returns() > 4).astype(int)
    repeated = mdp.select(logs, np.repeat(np.arange(logs.n_episodes), weights))
    return replace(logs, weights=weights), repeated


def evaluate(logs, **settings):
    return opereg.evaluate(logs, mdp.TARGET, **{"gamma": 0.9, "folds": 1, **settings})


def clicks(seed, n=20_000, **fields):
    """Every click and a tenth of the rest. Action 1 is logged at half of x > 0, and earns 0.1."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    actions = (rng.random(n) < np.where(x > 0, 0.5, 0.3)).astype(int)
    clicked = rng.random(n) < (0.02 + 0.08 * actions) * (1 + np.sign(x) / 2)
    kept = clicked | (rng.random(n) < 0.1)
    logged = np.log(np.abs(1 - actions - np.where(x > 0, 0.5, 0.3)))
    return opereg.Trajectories(
        **{"log_propensities": logged[kept], "observations": x[kept, None], **fields},
        actions=actions[kept],
        rewards=clicked[kept] * 1.0,
        offsets=np.arange(kept.sum() + 1),
        terminated=np.ones(kept.sum(), bool),
        weights=np.where(clicked, 1, 10)[kept],
    )


@dataclass(frozen=True)
class OwnEstimator:
    """Importance sampling as a plugin might write it: through the score, or not quite."""

    way: str = "score"

    def needs(self, sample):
        return ["behavior"]

    def estimate(self, sample, nuisances):
        weights = chained(sample, nuisances.log_cumulative_ratio)
        psi = sample.episode_sum(sample.discounts * weights.action * sample.rewards)
        if self.way == "by hand":
            return opereg.Estimate(psi.mean(), psi - psi.mean())
        scored = score(sample, weights)
        return scored if self.way == "score" else plug_in(psi.mean(), scored)


@dataclass(frozen=True)
class OwnLearner:
    def fit_q(self, fold):
        return lambda sample: opereg.Values(np.zeros(sample.n_steps), np.zeros(len(sample.points)))


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize(("estimators", "horizon"), [(FINITE, 3), (STATIONARY, math.inf)])
def test_whole_weights_give_the_value_of_repeated_episodes(kind, estimators, horizon):
    settings = {"estimators": estimators, "horizon": horizon, "censoring": "kaplan-meier"}
    weighted, repeated = (evaluate(it, **settings) for it in by_outcome(LOGS[kind]()))
    assert mdp.values(weighted) == pytest.approx(mdp.values(repeated), abs=1e-6)
    assert weighted.logged_return == pytest.approx(repeated.logged_return)
    assert weighted.overlap.mean_ratio == pytest.approx(repeated.overlap.mean_ratio)


@pytest.mark.parametrize(
    "learners",
    [
        {
            "q": "tabular",
            "ratio": "tabular:regress=state-action",
            "behavior": "counts:by_step=false",
        },
        {"q": "linear:ridge=0", "ratio": "linear:ridge=0,regress=balanced"},
        {"q": "linear:ridge=0,pool=true", "ratio": "linear:ridge=0,regress=state"},
        {"q": "retrace", "ratio": "histogram"},
    ],
)
def test_so_does_each_learner(learners):
    weighted, repeated = (
        evaluate(it, estimators=["dm", "mis", "drl"], censoring="kaplan-meier", **learners)
        for it in by_outcome(LOGS["cut"]())
    )
    assert mdp.values(weighted) == pytest.approx(mdp.values(repeated), abs=1e-8)


@pytest.mark.parametrize(
    "logs", [mdp.exact_logs, lambda: cut_logs("reward"), logs_lacking_outcomes]
)
def test_weights_undo_sampling_by_the_outcome(logs):
    logs = logs()
    copies = 1 + (logs.returns() > 1) + (logs.lengths == 1).astype(int)
    drawn = np.repeat(np.arange(logs.n_episodes), copies)
    sampled = replace(mdp.select(logs, drawn), weights=1 / copies[drawn])
    report = evaluate(
        sampled, estimators=[*FINITE, "auto", "magic", OwnEstimator()], sensitivity=[2], risk=True
    )
    mdp.assert_all_equal(report, mdp.truth(0.9), 1e-9)
    whole = evaluate(logs, sensitivity=[2], risk=True)
    assert report.logged_return == pytest.approx(whole.logged_return)
    assert report.sensitivity.upper == pytest.approx(whole.sensitivity.upper, abs=1e-6)
    assert report.risk.cvar(0.3).value == pytest.approx(whole.risk.cvar(0.3).value, abs=1e-6)
    assert evaluate(sampled, estimators="mrdr").value == pytest.approx(mdp.truth(0.9), abs=1e-6)


def test_rescaling_them_changes_nothing():
    logs = by_outcome(LOGS["cut"]())[0]
    first, second = (
        evaluate(replace(logs, weights=logs.weights * it), folds=5, estimators=FINITE)
        for it in (1, 1e-4)
    )
    for name in FINITE:
        assert first[name].interval == pytest.approx(second[name].interval)
    alike = replace(logs, weights=np.full(logs.n_episodes, 7))
    assert evaluate(alike).interval == evaluate(replace(logs, weights=None)).interval


@pytest.mark.parametrize("name", ["pdis", "wpdis", "wis", "drl-pooled"])
def test_an_influence_value_is_the_slope_in_the_weight(name):
    logs = by_outcome(LOGS["missing outcomes"]())[0]
    settings = {"estimators": name, "censoring": "kaplan-meier"}
    report = evaluate(logs, **settings)
    for episode in range(0, logs.n_episodes, 150):
        nudged = logs.weights * np.where(np.arange(logs.n_episodes) == episode, 1.001, 1)
        slope = (evaluate(replace(logs, weights=nudged), **settings).value - report.value) / 0.001
        expected = report[name].influence[episode]
        assert slope * logs.n_episodes == pytest.approx(expected, rel=0.1, abs=0.15)


@pytest.mark.parametrize("kind", LOGS)
def test_blocks_give_the_answer_of_the_whole(monkeypatch, kind):
    logs = by_outcome(LOGS[kind]())[0]
    logs = replace(logs, units=np.arange(logs.n_episodes) // 3)
    whole = evaluate(logs, folds=5, estimators=FINITE)
    monkeypatch.setattr(source, "BLOCK_STEPS", 300)
    monkeypatch.setattr(source.LogSource, "_fits", False)
    blocks = evaluate(logs, folds=5, estimators=FINITE)
    for name in FINITE:
        assert blocks[name].interval == pytest.approx(whole[name].interval)
        assert blocks[name].effective_size == pytest.approx(whole[name].effective_size)
    assert blocks.logged.influence == pytest.approx(whole.logged.influence)


def test_subgroups_are_those_of_the_weighted_population():
    weighted, repeated = (evaluate(it, by=0).subgroups for it in by_outcome(LOGS["complete"]()))
    for label in weighted:
        assert weighted[label].value == pytest.approx(repeated[label].value)
        assert weighted[label].share == pytest.approx(repeated[label].share)


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({}, {}),
        ({}, {"estimators": "dm", "q": KNeighborsRegressor(50)}),
        ({}, {"estimators": "wis", "interval": "bootstrap", "resamples": 60}),
        ({"log_propensities": None}, {"estimators": "is"}),
        ({"log_propensities": None}, {"estimators": "is", "behavior": LogisticRegression()}),
    ],
)
def test_clicks_that_were_all_kept(fields, settings):
    report = opereg.evaluate(clicks(0, **fields), [0.0, 1.0], **settings)
    assert 0.07 < report.interval[0] < 0.1 < report.interval[1] < 0.13
    assert report.logged_return == pytest.approx(0.056, abs=0.005)
    assert report.verdict != "unreliable"


@pytest.mark.parametrize(
    "settings",
    [
        {"estimators": OwnEstimator("by hand")},
        {"estimators": OwnEstimator("plug-in")},
        {"estimators": "dr", "q": OwnLearner()},
        {"interval": "betting", "return_range": (-10, 20)},
        {"bounds": True},
    ],
)
def test_what_cannot_honour_them_is_refused(settings):
    with pytest.raises(opereg.InputError, match="sampling weights"):
        evaluate(by_outcome(LOGS["complete"]())[0], **settings)


def test_the_simulator_is_refused():
    task = component("environment", "cartpole")
    logs = replace(task.collect(60, 0), weights=1 + np.arange(60) % 2)
    with pytest.raises(opereg.InputError, match="sampling weights"):
        opereg.evaluate(logs, task.target, estimators="simulated")
