"""MAGIC, MRDR, the model-based estimator, trace learners and tamed weights."""

import math
from dataclasses import replace

import numpy as np
import pytest

import tiny_mdp as mdp
from covering import covers
from opereg import InputError, evaluate
from opereg.components.registry import component
from tiny_mdp import TARGET, WRONG_Q, assert_all_equal, exact_logs, sampled_logs, truth

GAMMA = 0.9


def run(logs, *estimators, **settings):
    return evaluate(logs, TARGET, estimators=estimators, **{"gamma": GAMMA, "folds": 1, **settings})


def action_ratios(logs):
    return TARGET[logs.observations, logs.actions] / np.exp(logs.log_propensities)


@pytest.mark.parametrize("cuts", mdp.CUTS)
@pytest.mark.parametrize("finals", mdp.FINALS)
def test_exact_logs_give_the_truth(cuts, finals):
    logs = exact_logs(cuts, finals)
    assert_all_equal(run(logs, "magic", "mrdr", "model-based"), truth(GAMMA), 1e-10)
    for q in "retrace", "tree-backup:trace=1", "retrace:family=linear:ridge=0":
        assert_all_equal(run(logs, "dm", q=q), truth(GAMMA), 1e-10)


def test_continuous_actions():
    task = component("environment", "linear-quadratic:horizon=3")
    logs, names = task.collect(300, 0), ["magic", "mrdr", "model-based", "drl:shrink=1000"]
    report = evaluate(logs, task.target, estimators=names, q="kernel:features=0")
    traced = evaluate(logs, task.target, estimators="dm", q="retrace:family=kernel:features=0")
    for result in *report.estimates.values(), traced:
        assert covers(result.interval, task.truth().value)
        assert result.value == pytest.approx(task.truth().value, rel=0.15)
    with pytest.raises(InputError, match="Use retrace"):
        evaluate(logs, task.target, estimators="dm", q="tree-backup")


def test_magic_with_one_return_is_wdr():
    report = run(sampled_logs(), "wdr", "magic:returns=1", q=WRONG_Q)
    assert report["magic:returns=1"].interval == pytest.approx(report["wdr"].interval)


def test_magic_trusts_a_right_q_and_not_a_wrong_one():
    def length(report):
        return report["magic"].diagnostics["mean length of the returns"]

    right = run(exact_logs(), "magic", q=mdp.true_q(GAMMA))
    wrong = run(exact_logs(), "magic", "dm", q=WRONG_Q + 3)
    assert length(right) < 0.01 and length(wrong) > 2
    assert abs(wrong.value - truth(GAMMA)) < 0.1 * abs(wrong["dm"].value - truth(GAMMA))
    assert covers(wrong.interval, truth(GAMMA))


@pytest.mark.parametrize("gamma", [1.0, GAMMA])
def test_mrdr_finds_the_least_variance(gamma):
    """A table added to the true q at every step is just what its features can take off again."""
    best = run(exact_logs(), "dr", gamma=gamma, q=mdp.true_q(gamma))
    report = run(exact_logs(), "mrdr", "dr", gamma=gamma, q=mdp.true_q(gamma) + 5 * WRONG_Q)
    assert_all_equal(report, truth(gamma), 1e-10)
    assert report["dr"].stderr > 1.4 * best["dr"].stderr
    assert report["mrdr"].stderr == pytest.approx(best["dr"].stderr, rel=1e-3)


@pytest.mark.parametrize("horizon", [3, math.inf])
@pytest.mark.parametrize("q", ["tabular", "linear:ridge=0"])
def test_model_based_solves_the_empirical_mdp(horizon, q):
    logs = sampled_logs()
    after = np.roll(logs.observations, -1)
    after[logs.offsets[1:] - 1] = mdp.END
    after[logs.offsets[1:][logs.has_final] - 1] = logs.final_observations
    counts, rewards = np.zeros((2, 2, 3)), np.zeros((2, 2))
    np.add.at(counts, (logs.observations, logs.actions, after), 1)
    np.add.at(rewards, (logs.observations, logs.actions), logs.rewards)
    v = np.zeros(2)
    for _ in range(min(horizon, 500)):
        v = (TARGET * (rewards + GAMMA * counts[..., :2] @ v) / counts.sum(axis=2)).sum(axis=1)
    value = run(logs, "model-based", horizon=horizon, q=q).value
    assert value == pytest.approx(v[logs.observations[logs.offsets[:-1]]].mean(), abs=1e-6)


@pytest.mark.parametrize("name", ["retrace", "tree-backup"])
@pytest.mark.parametrize("family", ["tabular", "linear", "tabular:history=1"])
def test_a_trace_of_zero_is_the_plain_backward_fit(name, family):
    logs = sampled_logs(cuts="random", finals="mixed")
    plain = run(logs, "dr", q=family, folds=3)
    assert run(logs, "dr", q=f"{name}:trace=0,family={family}", folds=3).value == plain.value


@pytest.mark.parametrize("name", ["retrace", "tree-backup"])
def test_traces_follow_their_recursion(name):
    logs = exact_logs(markov=False)
    states, actions, eta = logs.observations, logs.actions, action_ratios(logs)
    cuts = 0.8 * (np.minimum(eta, 1) if name == "retrace" else TARGET[states, actions])
    ahead = np.zeros(logs.n_episodes)
    for step in 2, 1, 0:
        live = logs.lengths > step
        rows = logs.offsets[:-1][live] + step
        y, cells = logs.rewards[rows] + GAMMA * ahead[live], 2 * states[rows] + actions[rows]
        q = np.bincount(cells, y) / np.bincount(cells)
        v = (TARGET * q.reshape(2, 2)).sum(axis=1)[states[rows]]
        ahead[live] = v + cuts[rows] * (y - q[cells])
    value = run(logs, "dm", q=f"{name}:trace=0.8").value
    assert value == pytest.approx(v.mean(), abs=1e-12)
    assert abs(value - run(logs, "dm", q="tabular").value) > 1e-3


def test_the_report_names_the_family_that_was_chosen():
    report = run(sampled_logs(), "dm", q="retrace")
    assert "retrace:family=tabular" in [part["label"] for part in report.components]


def test_only_retrace_reads_the_behaviour():
    logs = sampled_logs()
    other = replace(logs, log_propensities=np.full(logs.n_steps, np.log(0.5)))
    for q, same in ("tree-backup", True), ("retrace", False):
        assert (run(logs, "dm", q=q).value == run(other, "dm", q=q).value) == same


@pytest.mark.parametrize(
    ("option", "tame"),
    [
        ("clip=2", lambda w: np.minimum(w, 2)),
        ("switch=2", lambda w: w * (w <= 2)),
        ("shrink=2", lambda w: 2 * w / (w**2 + 2)),
    ],
)
def test_tamed_weights_follow_their_formulas(option, tame):
    logs = exact_logs()
    nu = np.concatenate([it.cumprod() for it in np.split(action_ratios(logs), logs.offsets[1:-1])])
    mu = mdp.WRONG_RATIO[logs.observations, logs.actions] * 2
    report = run(logs, f"pdis:{option}", f"mis:{option}", gamma=1, ratio=2 * mdp.WRONG_RATIO)
    for result, weights in zip(report.estimates.values(), (nu, mu), strict=True):
        assert result.value == pytest.approx(tame(weights) @ logs.rewards / logs.n_episodes)


@pytest.mark.parametrize("name", ["dr", "wdr", "drl", "drl-lagged", "magic"])
def test_taming_runs_from_the_plain_estimator_to_dm(name):
    mild = [f"{name}:switch=1e9", f"{name}:shrink=1e15"]
    report = run(sampled_logs(), name, *mild, "dm", f"{name}:switch=1e-9", q=WRONG_Q)
    plain, switched, shrunk, direct, off = report.estimates.values()
    assert [switched.value, shrunk.value] == pytest.approx([plain.value] * 2)
    assert off.value == pytest.approx(direct.value)
    assert covers(off.interval, truth(GAMMA))


@pytest.mark.parametrize("option", ["clip=1", "switch=2", "shrink=2"])
@pytest.mark.parametrize("name", ["pdis", "wpdis", "dr", "wdr", "drl"])
def test_the_interval_allows_for_the_bias_of_taming(name, option):
    report = run(exact_logs(), f"{name}:{option}", q=WRONG_Q + 3)
    assert covers(report.interval, truth(GAMMA))


@pytest.mark.parametrize(
    ("estimator", "q", "message"),
    [
        ("dr:switch=0", None, "positive cap"),
        ("dr:clip=2,shrink=2", None, "Keep one"),
        ("magic:returns=0", None, "number of returns"),
        ("mrdr:family=tabular", None, "Give linear, kernel or adaptive"),
        ("dm", "retrace:trace=2", "lambda from 0 to 1"),
        ("dm", "retrace:family=logged", "fits q step by step"),
        ("dm", "retrace:family=tabular:pool=true", "leave out its option pool"),
        ("drl", "retrace:family=tabular:history=1", "depends on the history"),
        ("model-based", "retrace", "cannot fill the role pooled_q"),
    ],
)
def test_refusals(estimator, q, message):
    with pytest.raises(InputError, match=message):
        run(sampled_logs(), estimator, q=q)
