"""The DICE family."""

import math
from dataclasses import replace

import numpy as np
import pytest

import tiny_mdp as mdp
from covering import covers
from opereg import InputError, collect, evaluate
from tiny_mdp import TARGET, assert_all_equal, exact_logs, sampled_logs

GAMMA = 0.9
NAMES = ["dualdice", "gendice", "bestdice"]
families = pytest.mark.parametrize("family", ["tabular", "linear:ridge=0"])


def run(logs, *estimators, **settings):
    settings = {"gamma": GAMMA, "horizon": math.inf, "folds": 1, **settings}
    return evaluate(logs, TARGET, estimators=estimators, **settings)


@families
@pytest.mark.parametrize("ending", [True, False])
@pytest.mark.parametrize("finals", ["present", "mixed"])
def test_exact_logs_give_the_truth_with_or_without_termination(family, ending, finals):
    logs = exact_logs(finals=finals, ending=ending)
    report = run(logs, *(f"{name}:family={family}" for name in NAMES))
    assert_all_equal(report, mdp.stationary(GAMMA, ending)[0], 1e-9)


@pytest.mark.parametrize("name", ["gendice", "bestdice"])
@pytest.mark.parametrize("seed", range(3))
def test_a_constant_reward_is_worth_exactly_its_discounted_sum(name, seed):
    logs = collect("CartPole-v1", "uniform", 20, horizon=5, seed=seed)  # too short to terminate
    settings = {"estimators": [name], "gamma": GAMMA, "horizon": math.inf}
    assert evaluate(logs, [0.2, 0.8], **settings).value == pytest.approx(1 / (1 - GAMMA))
    # Where every episode terminates and only that step pays, the value is at most the payment.
    paid = replace(logs, rewards=logs.steps == 4, terminated=np.ones(20, bool))
    assert 0 <= evaluate(paid, [0.2, 0.8], **settings).value <= 1


def test_the_weights_are_summed_over_all_blocks(tmp_path, monkeypatch):
    (logs := sampled_logs()).save(tmp_path / "logs.parquet")
    monkeypatch.setattr("opereg.io.blocks.BLOCK_STEPS", logs.n_steps // 4)
    whole, blocks = (run(it, "bestdice", folds=2) for it in (logs, tmp_path / "logs.parquet"))
    assert blocks.value == pytest.approx(whole.value, rel=1e-9)
    assert blocks.interval == pytest.approx(whole.interval, rel=1e-9)


@pytest.mark.parametrize("family", ["tabular", "kernel", "neural:epochs=1"])
def test_dualdice_is_mwl(family):
    report = run(sampled_logs(), "mwl", f"dualdice:family={family}", ratio=family, folds=2)
    mwl, dualdice = report.estimates.values()
    assert dualdice.interval == pytest.approx(mwl.interval)


@families
@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(("dual", "reward"), [(0.5, False), (0, True), (0.5, True)])
def test_the_weights_solve_the_lagrangian(family, normalise, positive, dual, reward):
    """Against the best of the quadratic's stationary points, with each set of w held at 0."""
    primal, logged = 2.0, mdp.occupancy(mdp.BEHAVIOR).sum(axis=0).ravel()
    data = np.diag(logged / logged.sum())
    onward = (mdp.transitions()[..., None] * TARGET).reshape(4, 4)
    flow, start = (GAMMA * onward.T - np.eye(4)) @ data, mdp.occupancy(TARGET)[0].ravel()
    earned, mass = data @ mdp.REWARDS.mean(axis=2).ravel(), -flow.sum(axis=0) / (1 - GAMMA)
    metric = flow.T @ np.linalg.inv(data) / primal
    curvature, slope = metric @ flow + dual * data, reward * earned - (1 - GAMMA) * metric @ start
    candidates = []
    for code in range(15 if positive else 1):
        held = [row for bit, row in enumerate(np.eye(4)) if code >> bit & 1]
        rules = np.reshape(held + [mass] * normalise, (-1, 4))
        system = np.block([[curvature, rules.T], [rules, np.zeros((len(rules),) * 2)]])
        w = np.linalg.solve(system, [*slope, *[0] * len(held), *[1] * normalise])[:4]
        if not positive or w.min() > -1e-12:
            candidates.append(w)
    best = min(candidates, key=lambda w: w @ curvature @ w / 2 - slope @ w)

    options = f"{primal=},{dual=},{reward=},{positive=},{normalise=},family={family}"
    report = run(exact_logs(), "mwl", ratio=f"dice:{options}")
    assert report.value == pytest.approx(best @ earned / (1 - GAMMA), rel=1e-4)
    truth = mdp.stationary(GAMMA)[0]
    assert abs(report.value - truth) > 0.01
    assert covers(report.interval, truth)


@pytest.mark.parametrize(
    ("estimator", "settings", "message"),
    [
        ("bestdice", {"horizon": 3}, "Use horizon inf"),
        ("gendice:family=histogram", {}, "Give tabular, linear, kernel"),
        ("mwl", {"ratio": "dice:primal=-1"}, "0 or more"),
        ("drl", {"horizon": 3, "ratio": "dice"}, "cannot fill the role ratio"),
    ],
)
def test_refusals(estimator, settings, message):
    with pytest.raises(InputError, match=message):
        run(sampled_logs(), estimator, **settings)
