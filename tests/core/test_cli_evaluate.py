"""`opereg evaluate`, and bad input through both it and the API."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tiny_mdp as mdp
from opereg import InputError, evaluate
from opereg.cli import main

OPEN_BANDIT = Path(__file__).parents[3] / "shared/public/open-bandit/bts_men.csv"


def run(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def strict_json(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout, parse_constant=pytest.fail)


@pytest.fixture
def table():
    logs = mdp.exact_logs()
    ends = np.isin(np.arange(logs.n_steps), logs.offsets[1:] - 1)
    terminated = logs.terminated[logs.episodes]
    return pd.DataFrame(
        {
            "episode": logs.episodes,
            "step": logs.steps,
            "obs": logs.observations,
            "action": logs.actions,
            "reward": logs.rewards,
            "terminated": ends & terminated,
            "truncated": ends & ~terminated,
            "propensity": np.exp(logs.log_propensities),
            "target_prob_0": mdp.TARGET[logs.observations, 0],
            "target_prob_1": mdp.TARGET[logs.observations, 1],
        }
    )


@pytest.fixture
def path(table, tmp_path):
    table.to_csv(tmp_path / "logs.csv", index=False)
    return tmp_path / "logs.csv"


def test_json_holds_the_answer_and_what_made_it(path):
    options = ["--gamma", 0.9, "--folds", 1, "--q", "tabular", "--ratio", "histogram", "--seed", 7]
    output = strict_json(run(path, "-e", "drl", "-e", "pdis:clip=99", "--json", *options))
    assert output["value"] == pytest.approx(mdp.truth(0.9), abs=1e-12)
    assert output["interval"][0] < output["value"] < output["interval"][1]
    expected = {"verdict": "reliable", "gamma": 0.9, "horizon": 3, "seed": 7, "format_version": 1}
    assert {key: output[key] for key in expected} == expected
    assert list(output["estimates"]) == ["drl", "pdis:clip=99"]
    assert output["reasons"] == output["estimates"]["drl"]["reasons"]
    versions = {part["name"]: part["version"] for part in output["components"]}
    assert all(versions[name] for name in ("drl", "pdis", "tabular", "histogram", "logged"))


def test_json_stays_strict_with_an_infinite_horizon(path):
    options = ["--policy", "uniform", "--gamma", 0.9, "--horizon", "inf", "-e", "mql", "--json"]
    assert strict_json(run(path, *options))["horizon"] == "inf"


def test_the_report_goes_to_stdout(path):
    result = run(path, "-e", "dr", "-e", "is", "--horizon", 2)
    assert (result.exit_code, result.stderr) == (0, "")
    for words in "Verdict: reliable", "95% interval", "ESS", "horizon 2", "own return", "Overlap":
        assert words in result.stdout


def test_policies_come_from_python_files_and_may_explore(path, tmp_path):
    source = tmp_path / "policies.py"
    source.write_text(f"target = {mdp.TARGET.tolist()}\nbehavior = {mdp.BEHAVIOR.tolist()}\n")

    def value(*options):
        return strict_json(run(path, "-e", "pdis", "--json", *options))["value"]

    target = "--policy", f"{source}:target"
    assert value(*target, "--behavior", f"{source}:behavior") == pytest.approx(mdp.truth())
    assert value(*target, "--epsilon", 1) == pytest.approx(value("--policy", "uniform"))


def changed(column, value):
    def change(table):
        table.loc[(table.episode == 3) & (table.step == 0), column] = value
        return table

    return change


BAD_TABLES = {
    "NaN reward": (changed("reward", np.nan), ["reward", "missing"]),
    "infinite reward": (changed("reward", np.inf), ["reward", "not a finite"]),
    "propensity 0": (changed("propensity", 0), ["propensity", "Log the probability"]),
    "propensity 1.5": (changed("propensity", 1.5), ["above 1", "Log the probability"]),
    "sum above 1": (changed("target_prob_0", 0.9), ["sum to 1.65", "sum to 1."]),
    "unknown action": (changed("action", 7), ["7 is an unknown action", "Use one of"]),
    "missing column": (lambda table: table.drop(columns="reward"), ["reward", "--column"]),
    "no rows": (lambda table: table[:0], ["no "]),
    "too few episodes": (lambda table: table[table.episode < 2], ["hold 2", "Log more"]),
    "no policy": (lambda table: table.iloc[:, :-2], ["no policy", "--policy"]),
}


@pytest.mark.parametrize("fault", BAD_TABLES)
def test_bad_logs_name_the_fault_and_the_fix(fault, table, tmp_path):
    change, expected = BAD_TABLES[fault]
    table, path = change(table), tmp_path / "bad.csv"
    table.to_csv(path, index=False)
    result = run(path, "-e", "drl")
    assert (result.exit_code, result.stdout) == (2, "")
    with pytest.raises(InputError) as caught:
        evaluate(table, estimators="drl")
    for message in result.stderr, str(caught.value):
        assert all(words in message for words in expected), message


@pytest.mark.parametrize("column", ["reward", "propensity", "action", "target_prob_0"])
def test_a_bad_value_is_placed_by_file_and_line(column, table, path):
    table.loc[9, column] = -7 if column == "action" else np.nan
    table.to_csv(path, index=False)
    assert f"{path}: line 11" in run(path, "-e", "drl").stderr


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("[[0.5, 0.5], [0.7, 0.7]]", "for observation 1, which sums to 1.4"),
        ("[[1.5, -0.5], [0.5, 0.5]]", "at least 0 and sum to 1"),
        ("[[0.5, 0.5]]", "the logs hold state 1"),
        ("[[1.0], [1.0]]", "Give one for each"),
        ("lambda states: states + 1", "chooses 2, but the actions are"),
    ],
)
def test_a_bad_policy_names_the_fault(policy, expected, path, tmp_path):
    (tmp_path / "bad.py").write_text(f"policy = {policy}")
    result = run(path, "-e", "drl", "--policy", f"{tmp_path}/bad.py:policy")
    assert result.exit_code == 2
    assert expected in result.stderr


def test_unequal_lengths_and_empty_or_absent_files_are_refused(tmp_path):
    arrays = dict.fromkeys(("observations", "rewards", "terminals"), np.ones(9))
    np.savez(tmp_path / "short.npz", actions=np.ones(8, int), **arrays)
    (tmp_path / "empty.csv").touch()
    faults = {"short.npz": "actions has 8 rows", "empty.csv": "is empty", "no.csv": "no such file"}
    for name, expected in faults.items():
        result = run(tmp_path / name, "--policy", "uniform", "-e", "is")
        assert result.exit_code == 2
        assert name in result.stderr
        assert expected in result.stderr
        with pytest.raises(InputError, match=expected):
            evaluate(tmp_path / name, "uniform", estimators="is")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-e dlr", "drl"),
        ("-e drl:clp=2", "clip"),
        ("-e drl:clip=0", "positive cap"),
        ("-e mql", "horizon inf"),
        ("-e dr --folds 0", "at least 1"),
        ("-e dr --repeats 0", "at least 1"),
        ("-e dr --seed -1", "at least 0"),
        ("-e dr --level 95", "such as 0.95"),
        ("-e dr --behavior count", "Did you mean counts"),
        ("-e dr --behavior count:prior=0.5", "Did you mean counts"),
        ("-e dr --behavior absent.csv", "absent.csv: no such file"),
        ("-e dr --behavior absent:policy", "cannot import absent"),
        ("-e dr --gamma 2", "from 0 to 1"),
        ("-e dr --epsilon 0.1", "--policy"),
        ("-e dr --column reward", "FIELD=NAME"),
        ("-e dr --column reward=a --column reward=b", "twice"),
    ],
)
def test_bad_options_exit_with_the_fix(options, expected, path):
    result = run(path, *options.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert expected in result.stderr


@pytest.mark.skipif(not OPEN_BANDIT.exists(), reason="the Open Bandit data are not here")
def test_the_open_bandit_logs():
    columns = ["action=item_id", "reward=click", "propensity=propensity_score"]
    options = [f"--column={column}" for column in columns]
    result = run(OPEN_BANDIT, "--policy", "uniform", *options, "-e", "is", "-e", "dr", "--json")
    output = strict_json(result)
    assert round(output["value"], 4) == 0.0030
    assert output["interval"][0] < output["estimates"]["dr"]["value"] < output["interval"][1]
