"""The policy `logged`: the logs' own value, with an interval."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import opereg
import tiny_mdp as mdp
from dropping_out import cut_logs, logs_lacking_outcomes
from opereg.cli import main

TRUTH = mdp.exact_logs().returns(0.9).mean()


@pytest.mark.parametrize(
    "logs", [cut_logs, lambda: cut_logs("action", finals=True), logs_lacking_outcomes]
)
def test_drop_out_is_undone_exactly(logs):
    report = opereg.evaluate(logs(), "logged", gamma=0.9, folds=1)
    assert report.value == pytest.approx(TRUTH, abs=1e-9)
    assert report.assumptions[1:] == ("episodes drop out only by what is logged",)


ACTIONS = {
    "integers with a gap": lambda it: 3 * it + 2,
    "labels": lambda it: np.array(["wait", "treat"])[it],
    "parts": lambda it: np.column_stack([it, 1 - it]),
    "continuous": lambda it: it + np.random.default_rng(0).normal(size=len(it)),
}


@pytest.mark.parametrize("kind", ACTIONS)
@pytest.mark.parametrize("behavior", [None, "counts"])
def test_complete_logs_give_their_mean_return_and_its_standard_error(kind, behavior):
    logs = mdp.exact_logs()
    logs = replace(
        logs, actions=ACTIONS[kind](logs.actions), action_labels=None, log_propensities=None
    )
    report, returns = opereg.evaluate(logs, "logged", behavior=behavior), logs.returns()
    assert report.value == pytest.approx(returns.mean())
    assert report.stderr == pytest.approx(returns.std(ddof=1) / len(returns) ** 0.5, rel=0.01)
    assert report.verdict == "reliable"


def test_it_leaves_other_candidates_as_they_are():
    comparison = opereg.compare(cut_logs(), {"natural": "logged", "new": mdp.TARGET}, gamma=0.9)
    for name, policy in ("natural", "logged"), ("new", mdp.TARGET):
        assert comparison[name].interval == opereg.evaluate(cut_logs(), policy, gamma=0.9).interval


def test_the_command_takes_it(tmp_path):
    cut_logs().save(path := tmp_path / "logs.parquet")
    arguments = ["evaluate", str(path), "--policy", "logged", "--gamma", "0.9", "--json"]
    low, high = json.loads(CliRunner().invoke(main, arguments).stdout)["interval"]
    assert TRUTH - 0.2 < low < TRUTH < high < TRUTH + 0.2


def test_it_cannot_choose_actions():
    with pytest.raises(opereg.InputError, match="cannot choose"):
        opereg.collect("CartPole-v1", "logged", episodes=2, horizon=2)
    with pytest.raises(opereg.InputError, match="cannot choose"):
        opereg.evaluate(mdp.exact_logs(), mdp.TARGET, behavior=opereg.as_policy("logged"))


def test_loose_transitions_are_refused():
    states = np.arange(40) % 2
    logs = {"observations": states, "actions": states, "rewards": 1.0 * states}
    logs |= {"terminals": states > 0, "next_observations": states, "initial_observations": states}
    with pytest.raises(opereg.InputError, match="loose transitions do not show"):
        opereg.evaluate(logs, "logged", gamma=0.9)
