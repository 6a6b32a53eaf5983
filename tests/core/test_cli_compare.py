"""`opereg compare`, folders of policies, and the release gate of both commands."""

import json
import os
import pickle

import joblib
import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.tree import DecisionTreeClassifier

import opereg
from opereg.cli import main
from opereg.components.registry import component

RING = component("environment", "ring:horizon=5")
STATES = np.arange(5)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RING.collect(500).save("logs.parquet")
    run = tmp_path / "run"
    run.mkdir()
    np.save(run / "step=10.npy", RING.target(STATES))
    np.save(run / "step=9.npy", RING.target(STATES)[:, ::-1])
    (run / "params.json").write_text('{"type": "dqn", "params": {"gamma": 0.99}}')
    (run / "loss.csv").write_text("1,1000,0.5\n2,2000,0.25\n")
    return run


def run(command, *arguments):
    return CliRunner().invoke(main, [command, "logs.parquet", *arguments], catch_exceptions=False)


@pytest.mark.parametrize("place", ["run", "run/*", "run/step=*.npy"])
def test_a_folder_or_pattern_gives_its_policies_in_natural_order(place):
    found = json.loads(run("compare", "--policy", place, "--json").stdout)
    assert list(found["policies"]) == ["step=9", "step=10"]
    assert (
        found["ranking"] == opereg.compare("logs.parquet", place).ranking == ["step=10", "step=9"]
    )
    assert found["improvements"] == found["could_be_best"] == [found["recommended"]]


def test_a_pattern_gives_the_models_of_its_extension_and_a_broken_one_is_an_error(files):
    model = DecisionTreeClassifier().fit(STATES[:, None], RING.greedy_actions(STATES))
    joblib.dump(model, files / "tree.joblib")
    result = run("compare", "--policy", "run/*.joblib", "--form", "greedy", "--json")
    assert json.loads(result.stdout)["ranking"] == ["tree"]
    (files / "half-written.joblib").touch()
    with pytest.raises(opereg.InputError, match=r"half-written\.joblib: the file is empty"):
        opereg.compare("logs.parquet", files / "*.joblib")


class Marker:
    """Unpickling it makes a folder."""

    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("suffix", [".pkl", ".PKL", ".pickle", ".joblib", ".d3", ".zip"])
def test_a_model_is_not_opened_unless_its_extension_was_asked_for(files, suffix):
    stray = files / "old" / f"stray{suffix}"
    stray.parent.mkdir()
    stray.write_bytes(pickle.dumps(Marker()))
    advice = f"give '{stray.parent}/*{suffix}'"
    for place in "run", "run/*", "run/**/s*.*":
        (note,) = opereg.compare("logs.parquet", place, estimators="is").notes
        assert f"{stray.name}, left unopened" in note and advice in note
    result = run("compare", "--policy", "run/old")
    assert result.exit_code == 2 and advice in result.stderr
    assert not os.path.exists("unpickled")


def test_the_advised_pattern_opens_the_file(files):
    (files / "stray.pkl").write_bytes(pickle.dumps(Marker()))
    run("compare", "--policy", "run/*.pkl")
    assert os.path.exists("unpickled")


def test_names_and_widths():
    policies = "--policy", "[b]new=run/step=10.npy", "--policy", "uniform", "--width", "0.01"
    assert run("compare", *policies).stdout.startswith("Choose [b]new:")
    found = json.loads(run("compare", *policies, "--json").stdout)
    assert found["episodes_for"]["[b]new"]["more"] > 0
    assert "more episodes" in run("evaluate", "--policy", "uniform", "--width", "0.01").stdout


@pytest.mark.parametrize("command", ["compare", "evaluate"])
@pytest.mark.parametrize(
    ("policy", "gate", "status"),
    [
        ("run/step=10.npy", "--require-improvement", 0),
        ("run/step=10.npy", "--require-improvement=5", 1),
        ("run/step=9.npy", "--require-improvement", 1),
        ("run/step=10.npy", "--require-improvement=0.01", 0),
        ("run/step=9.npy", "--require-improvement -5", 0),
        ("run/step=9.npy", "--require-improvement=-0.01", 1),
        ("run/step=9.npy", "--require-improvement -4 --interval betting --return-range 0 5", 0),
        ("run/step=9.npy", "--require-improvement --interval betting --return-range 0 5", 1),
    ],
)
def test_the_gate_sets_the_exit_status(command, policy, gate, status):
    result = run(command, "--policy", policy, *gate.split(), "--json")
    assert result.exit_code == status
    assert json.loads(result.stdout)["gate"]["passed"] == (status == 0)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--policy", "gone.npy", "--require-improvement"], "no such file"),
        (["--policy", "new="], "incomplete"),
        (["--policy", "run/*.json"], "holds no policy"),
        (["--policy", "uniform", "--require-improvement", "nan"], "finite"),
        (["--policy", "uniform", "--width", "0"], "above 0"),
        (["--policy", "uniform", "--width", "1", "--interval", "betting"], "normal intervals"),
        (["--policy", "uniform", "--form", "greedy"], "no forms"),
    ],
)
def test_bad_input_exits_2(arguments, words):
    result = run("compare", *arguments)
    assert result.exit_code == 2
    assert words in result.output


def test_the_gate_may_come_before_the_logs():
    arguments = "evaluate --require-improvement logs.parquet --policy run/step=10.npy"
    assert CliRunner().invoke(main, arguments).exit_code == 0


def test_a_form_is_for_the_models_and_leaves_tables_as_they_are():
    tree = DecisionTreeClassifier().fit(STATES[:, None], STATES % 2)
    joblib.dump(tree, "tree.joblib")
    policies = "--policy", "tree.joblib", "--policy", "uniform", "--policy", "run/step=9.npy"
    assert run("compare", *policies, "--form", "greedy").exit_code == 0
