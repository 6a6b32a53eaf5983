"""Minimising a cost gives the decisions that maximising its negative gives."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

import opereg
from opereg.cli import main

POLICIES = {"treat": [0.0, 1.0], "mostly": [0.3, 0.7], "wait": [1.0, 0.0]}


def trial(sign=1, n=600):
    """Treatment lowers the cost by 1."""
    rng = np.random.default_rng(0)
    states, actions = rng.integers(2, size=(2, n))
    costs = 3.0 + states - actions + rng.integers(3, size=n) ** 2
    table = {"episode": np.arange(n), "obs": states, "action": actions, "reward": sign * costs}
    return opereg.load(
        pa.table(table | {"propensity": np.full(n, 0.5), "terminated": np.ones(n, bool)})
    )


@pytest.fixture(scope="module")
def pair():
    asked = {"sensitivity": [1.5], "risk": True}
    costs = opereg.compare(trial(), POLICIES, minimize=True, threshold=4, **asked)
    return costs, opereg.compare(trial(-1), POLICIES, threshold=-4, **asked)


def test_decisions_and_gains(pair):
    costs, rewards = pair
    assert costs.ranking == ["treat", "mostly", "wait"] and costs.recommended == "treat"
    for answer in "recommendation", "could_be_best", "improvements":
        assert getattr(costs, answer) == getattr(rewards, answer)
    assert costs.beats("treat", "wait") and costs.difference("treat", "wait").value < 0
    assert costs.gain("treat").interval == pytest.approx(rewards.gain("treat").interval)
    assert costs.to_dict()["gains"]["treat"]["value"] == -costs.difference("treat").value


@pytest.mark.parametrize("share", [0.1, 0.5, 1])
def test_risk_is_in_the_upper_tail(pair, share):
    costs, rewards = (it["treat"].risk for it in pair)
    value, (low, high) = rewards.cvar(share)
    assert np.hstack(costs.cvar(share)) == pytest.approx([-value, -high, -low])
    above = np.hstack(costs.figures()["chance above 4"])
    assert above == pytest.approx(np.hstack(rewards.chance_below(-4)))


def test_sensitivity_calls_lower_better(pair):
    costs, rewards = ([flip.conclusion for flip in it["treat"].sensitivity.flips] for it in pair)
    assert costs == rewards and costs[0] == "better"


def test_the_terminal_and_the_page_say_so(pair):
    assert "lower is better" in str(pair[0]) and "lower is better" in str(pair[0]["wait"])
    page = pair[0].to_html()
    assert "Choose treat" in page and "Probability of over 4" in page


@pytest.mark.parametrize(("flags", "status"), [(["--minimize"], 0), ([], 1)])
def test_the_gate(tmp_path, flags, status):
    trial().save(logs := tmp_path / "logs.parquet")
    np.save(policy := tmp_path / "treat.npy", POLICIES["treat"])
    arguments = ["evaluate", str(logs), "--policy", str(policy), "--json", *flags]
    result = CliRunner().invoke(main, [*arguments, "--require-improvement", "0.1"])
    assert result.exit_code == status and json.loads(result.stdout)["minimize"] == bool(flags)


def test_checkpoints_are_ranked_lowest_first():
    evaluator = opereg.Evaluator(trial(), minimize=True)
    reports = {name: evaluator.evaluate(POLICIES[name]) for name in ("wait", "treat")}
    assert opereg.Comparison(reports).ranking == ["treat", "wait"]
    with pytest.raises(opereg.InputError, match="only some of these reports minimize"):
        opereg.Comparison(reports | {"other": replace(reports["wait"], minimize=False)})


def test_a_policy_fitted_to_low_costs_is_caught():
    rng = np.random.default_rng(0)
    states, actions, costs = rng.integers(300, size=3000), *rng.integers(2, size=(2, 3000))
    logs = replace(trial(n=3000), observations=states, actions=actions, rewards=1.0 * costs)
    sums = np.zeros((300, 2))
    np.add.at(sums, (states, actions), costs - 0.5)
    report = opereg.evaluate(logs, np.eye(2)[sums.argmin(axis=1)], minimize=True)
    assert report.findings[0].code == "fitted-to-logs"
