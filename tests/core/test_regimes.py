"""Regimes as people write them: a label, a function that gives labels, or a rule."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner

import opereg
import tiny_mdp as mdp
from covering import covers
from opereg.cli import main
from opereg.io.rules import is_rule
from simulated_studies import logs_of, trial, value_by_step

LABELS = [(0, 1), (-1, 1), (2, 50), ("stop", "treat"), (False, True)]
SEEN = {
    "obs_age": np.array([50, 65, 80]),
    "sex": np.array(["f", "m", "f"]),
    "blood pressure": np.array([1.0, 2.0, 3.0]),
}


def exact(labels=(0, 1)):
    logs = mdp.exact_logs()
    actions = np.array(labels)[logs.actions]
    return replace(logs, actions=actions, action_labels=None, observation_names=("state",))


def value(logs, policy):
    return opereg.evaluate(logs, policy, estimators="pdis").value


@pytest.mark.parametrize("labels", LABELS, ids=str)
def test_every_form_has_the_value_of_its_table(labels):
    logs, (first, second) = exact(labels), labels
    assert value(logs, second) == pytest.approx(value(exact(), [0.0, 1.0]))
    expected = value(exact(), [[0.0, 1.0], [1.0, 0.0]])
    forms = (
        lambda states: np.where(states == 0, second, first),
        lambda states: [first if state else second for state in states],
        f"{second!r} if state == 0 else {first!r}",
    )
    assert [value(logs, form) for form in forms] == pytest.approx([expected] * 3)


def test_integers_count_along_labels_that_are_words():
    assert value(exact(("stop", "treat")), lambda it: it) == value(exact(), np.eye(2))


def test_labels_serve_in_an_environment_and_under_exploration():
    logs = opereg.collect("CartPole-v1", lambda seen: seen[:, 3] > 0, episodes=2, horizon=5)
    assert logs.actions.tolist() == (logs.observations[:, 3] > 0).tolist()
    mixed = opereg.with_exploration("treat", 0.2, np.array(["stop", "treat"]))
    assert mixed(np.zeros(1))[0] == pytest.approx([0.1, 0.9])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("60 <= age < 80", [0, 1, 0]),
        ("sex == 'f' and not age > 70", [1, 0, 0]),
        ("age not in (50, 80) or step == 2", [0, 1, 1]),
        ("min(`blood pressure` - 1, 1)", [0, 1, 1]),
        ("2 if age > 70 else -(-age % 2) * -1", [0, 1, 2]),
    ],
)
def test_rules(rule, expected):
    policy = opereg.as_policy(rule, np.arange(3))
    assert policy(SEEN, np.arange(3)).argmax(axis=1).tolist() == expected
    assert policy.depends_on == ("step" if "step" in rule else "observation")


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("weight > 1", "columns are obs_age, sex, blood pressure"),
        ("treat if age > 1 else 0", "put it in quotes"),
        ("sex == 1", "mixes text and numbers"),
        ("age = 50", "cannot read the rule"),
        ("open('made', 'w') == 1", "cannot have open"),
        ("age.real > 1", "cannot have age.real"),
        ("age - 1", "chooses 49.0, but the actions are"),
        (7, "always to take 7"),
        ("treta", "one of the actions"),
    ],
)
def test_faults_are_named(policy, message):
    with pytest.raises(opereg.InputError, match=message):
        opereg.as_policy(policy, np.arange(3))(SEEN)


def test_files_and_references_are_no_rules():
    names = "my - policy.csv", "action.py:rule", "action:policy", "epoch=3.zip", "runs/*", "a/b"
    assert not any(map(is_rule, names))


def test_the_command_takes_labels_and_rules(tmp_path):
    logs_of(trial(200, 0)).save(path := tmp_path / "logs.parquet")
    policies = "1", "x <= 0", "last == 0", "late=step >= 1"
    arguments = [it for policy in policies for it in ("--policy", policy)]
    result = CliRunner().invoke(main, ["compare", str(path), *arguments, "-e", "is", "--json"])
    found = json.loads(result.stdout)["policies"]
    assert list(found) == ["1", "x <= 0", "last == 0", "late"]
    assert found["x <= 0"]["value"] == pytest.approx(value(path, lambda it: it["obs_x"] <= 0))


@pytest.mark.parametrize("binary", [False, True])
def test_every_regime_of_a_randomised_two_stage_trial_is_reliable(binary):
    regimes = {
        "0": lambda x, step, action: 0 * action,
        "1": lambda x, step, action: 0 * action + 1,
        "step == 0": lambda x, step, action: 0 * action + (step == 0),
        "step == 1": lambda x, step, action: 0 * action + (step == 1),
        "step == 0 or x < 1": lambda x, step, action: 1 * ((step == 0) | (x < 1)),
    }
    study = partial(trial, binary=binary)
    comparison = opereg.compare(logs_of(study(600, 0)), {it: it for it in regimes})
    for name, regime in regimes.items():
        report = comparison[name]
        assert (report.verdict, report.findings) == ("reliable", ()), name
        assert covers(report.interval, value_by_step(study(100_000, 1, regime))[-1]), name
