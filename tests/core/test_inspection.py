import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opereg
from opereg.api.inspection import summarize
from opereg.cli import main

TABLE = """\
episode,obs,action,click,terminated,truncated,propensity,[red]x[/red]
a,[/b],[/bold],1,0,0,0.25,0
a,low,:smile:,2,1,0,0.75,0
b,low,:smile:,6,0,1,0.5,0
"""


def episodes(n=40, **changes):
    """Episodes of two steps, in which nothing is amiss."""
    fields = {
        "observations": np.arange(2 * n) % 3,
        "actions": np.arange(2 * n) % 2,
        "rewards": np.arange(2.0 * n) % 5,
        "offsets": np.arange(0, 2 * n + 1, 2),
        "terminated": np.ones(n, bool),
        "log_propensities": np.full(2 * n, np.log(0.5)),
    }
    return opereg.Trajectories(**fields | changes)


def inspect(path, *arguments):
    result = CliRunner().invoke(main, ["inspect", str(path), *arguments])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "logs.csv"
    path.write_text(TABLE)
    return path


def test_the_facts_are_exact(table):
    summary = json.loads(inspect(table, "--column", "reward=click", "--json"))
    expected = {
        "n_episodes": 2,
        "n_steps": 3,
        "lengths": {"min": 1, "median": 1.5, "mean": 1.5, "max": 2},
        "rewards": {"min": 1, "median": 2, "mean": 3, "max": 6},
        "returns": {"min": 3, "median": 4.5, "mean": 4.5, "max": 6},
        "terminated": 1,
        "truncated": 1,
        "horizon": 2,
    }
    assert {key: summary[key] for key in expected} == expected
    assert list(summary["propensities"].values()) == pytest.approx([0.25, 0.5, 0.5, 0.75])
    assert summary["observations"][0]["distinct"] == 2
    counts = {item["action"]: item["steps"] for item in summary["actions"]["counts"]}
    assert counts == {":smile:": 2, "[/bold]": 1}


def test_text_from_the_logs_stays_text(table):
    shown = inspect(table, "--column", "reward=click")
    assert all(text in shown for text in ("[/bold]", ":smile:", "[red]x[/red]"))


def test_sound_logs_have_no_problems_and_the_horizon_of_evaluate():
    summary, report = summarize(episodes()), opereg.evaluate(episodes(), "uniform", estimators="is")
    assert summary["problems"] == []
    assert summary["horizon"] == report.horizon
    assert summary["horizon_origin"] == report.horizon_origin


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"n": 4}, "it needs 5 episodes"),
        ({"n": 20}, "20 episodes are too few"),
        ({"actions": np.full((80, 2), 999)}, "the limit is 100,000"),
        ({"actions": [[0, 1]] * 80, "action_labels": [[0, 1], [1, 0]]}, "never logged: [[1, 0]]"),
        ({"rewards": np.zeros(80)}, "Every logged reward is 0"),
        ({"log_propensities": None}, "no propensities"),
        ({"log_propensities": np.zeros(80)}, "Every propensity is 1"),
        ({"action_labels": np.arange(3)}, "never logged: [2]"),
        ({"offsets": np.append(np.arange(40), 80)}, "no time limit"),
        ({"terminated": np.zeros(40, bool), "time_limit": 5}, "The logs stop at step 2"),
        ({"terminated": np.arange(40) > 2, "time_limit": 5}, "before the horizon: 3 of 40"),
        ({"initial_observations": np.zeros(3, int)}, "--gamma below 1"),
        ({"observations": np.append(np.ones(79), np.nan)}, "1, the first at episode 39, step 1"),
    ],
)
def test_each_problem_is_named(tmp_path, changes, problem):
    episodes(**changes).save(tmp_path / "logs")
    assert problem in " ".join(inspect(tmp_path / "logs").split())
    assert problem in " ".join(json.loads(inspect(tmp_path / "logs", "--json"))["problems"])


def test_units_and_the_ranges_of_continuous_actions(tmp_path):
    logs = episodes(actions=np.tile([[0.5, -2], [1.5, 3]], (40, 1)))
    assert opereg.inspect(logs)["problems"] == []
    logs.save(tmp_path / "logs")
    assert "Action ranges 0.5 to 1.5, -2 to 3" in " ".join(inspect(tmp_path / "logs").split())
    assert opereg.inspect(episodes(units=np.arange(40) // 4))["n_units"] == 10


def test_actions_with_parts_are_counted_whole():
    counts = opereg.inspect(episodes(actions=[[0, 1], [0, 2]] * 40))["actions"]["counts"]
    assert counts == [{"action": [0, 1], "steps": 40}, {"action": [0, 2], "steps": 40}]


def test_nested_observations_and_extreme_numbers(tmp_path):
    parts = (np.full((80, 4, 4), 7, np.uint8), np.full(80, np.nan))
    actions = np.arange(80).astype("S2")
    logs = episodes(observations={"[/]": parts}, actions=actions, rewards=np.full(80, 1e308))
    logs.save(tmp_path / "logs")
    shown = " ".join(inspect(tmp_path / "logs").split())
    assert "obs['[/]'][0]: uint8, shape (4, 4), from 7 to 7" in shown
    assert "and 70 more" in shown
    assert json.loads(inspect(tmp_path / "logs", "--json"))["returns"]["max"] is None


def test_the_output_in_the_manual_is_real():
    root = Path(__file__).parents[2]
    page = (root / "docs/inspect.md").read_text(encoding="utf-8")
    name, shown = re.search(r"\$ opereg inspect (.*?)\n(.*?)```", page, re.S).groups()
    assert re.findall(r"[\w.]+", inspect(root / name)) == re.findall(r"[\w.]+", shown)


def test_an_episode_that_ends_with_a_missing_outcome_is_not_called_cut():
    logs = opereg.Trajectories(
        observations=np.zeros(6, int),
        actions=np.arange(6) % 2,
        rewards=np.array([1.0, 2, 3, 1, 0, 2]),
        offsets=np.array([0, 3, 5, 6]),
        terminated=np.zeros(3, bool),
        unobserved=np.array([False, True, False]),
    )
    assert "cut before the horizon: 1 of 3" in " ".join(opereg.inspect(logs)["problems"])
