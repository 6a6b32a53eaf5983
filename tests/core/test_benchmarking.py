"""`benchmark`, its scores and its command."""

import json
import math
from dataclasses import dataclass

import numpy as np
import pytest
from click.testing import CliRunner

import opereg
from opereg.api.tasks.benchmarking import benchmark
from opereg.api.tasks.scoreboard import Answer, Row
from opereg.cli import main

RING = "ring:horizon=5"


@dataclass(frozen=True)
class Picky:
    """Answers 1, but refuses a log of fewer than `least` episodes."""

    least: int = 0

    def needs(self, sample):
        if sample.n_episodes < self.least:
            raise opereg.InputError("too few episodes [/b]")
        return []

    def estimate(self, sample, nuisances):
        return opereg.Estimate(1.0, np.zeros(sample.n_episodes))


def run(*arguments):
    return CliRunner().invoke(main, ["benchmark", *arguments])


def row_of(*answers):
    answers = tuple(Answer(value, 1.0, *rest) for value, *rest in answers)
    return Row(setting="", estimator="", episodes=9, truth=10.0, answers=answers, seconds=1.0)


def test_scores_are_over_the_logs_answered():
    row = row_of(
        (11, 9, 13, "reliable"),
        (5, 4, 6, "unreliable"),
        (11, -math.inf, math.inf, "caution"),
        (math.nan, math.nan, math.nan, "unreliable"),
    )
    assert (row.bias, row.rmse, row.coverage, row.width) == pytest.approx((-1, 3, 2 / 3, 4))
    assert (row.no_answer, row.unreliable) == (1, 1)
    assert row.to_dict()["values"] == [11, 5, 11, None]


def test_scores_survive_rounding_and_huge_errors():
    exact = 10 + 1e-13
    assert row_of((exact, exact, exact, "reliable")).coverage == 1
    assert row_of((1e200, 0, 1, "unreliable")).rmse == 1e200


def test_drl_is_near_its_bound_and_covers():
    board = benchmark(RING, estimators=["pdis", "drl"], episodes=400, repeats=40)
    drl = board.row("drl")
    assert drl.rmse == pytest.approx(board.bounds_as_rmse(400)["mdp"], rel=0.3)
    assert drl.rmse < board.row("pdis").rmse
    assert drl.coverage >= 0.85


def test_the_numbers_depend_only_on_seed_size_and_repeat():
    def answers(**options):
        return benchmark(RING, estimators=["drl"], **options).row("drl", 60).answers

    alone = answers(episodes=60, repeats=3)
    assert len(set(alone)) == 3
    assert answers(episodes=[40, 60], repeats=4, jobs=2)[:3] == alone
    assert not set(answers(episodes=60, repeats=3, seed=1)) & set(alone)


def test_settings_share_logs_and_override_the_common_arguments():
    settings = {"split": {}, "whole": {"folds": 1}}
    board = benchmark(RING, settings, estimators=["pdis", "drl"], episodes=80, repeats=2)

    def values(estimator, setting):
        return [answer.value for answer in board.row(estimator, setting=setting).answers]

    assert values("pdis", "split") == pytest.approx(values("pdis", "whole"))
    assert values("drl", "split") != pytest.approx(values("drl", "whole"))
    assert "drl (whole)" in str(board)
    with pytest.raises(KeyError, match="2 rows match"):
        board.row("drl")


def test_a_refusal_of_some_logs_counts_as_no_answer():
    board = benchmark(RING, estimators=[Picky(50)], episodes=[30, 60], repeats=2)
    assert [row.no_answer for row in board.rows] == [2, 0]
    assert board.rows[1].bias == pytest.approx(1 - board.truth.value)
    assert str(board).count("too few episodes [/b]") == 1
    json.dumps(board.to_dict(), allow_nan=False)


def test_a_refusal_of_every_log_is_one_error():
    settings = {"fine": {"estimators": ["pdis"]}, "picky": {"estimators": [Picky(99)]}}
    with pytest.raises(opereg.InputError, match=r"^setting 'picky': .*too few episodes"):
        benchmark(RING, settings, episodes=30, repeats=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 0}, "repeats is 0"),
        ({"jobs": 0}, "jobs is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"episodes": [50, 0]}, "episodes is 0"),
        ({"episodes": []}, "episodes is empty"),
        ({"settings": {"a": {"gamma": 0.5}}}, "options of the environment"),
        ({"environment": 3}, "opereg list environments"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(opereg.InputError, match=message):
        benchmark(**{"environment": RING, **options})


def test_the_command_prints_a_table_beside_the_bounds():
    result = run(RING, "-e", "wpdis", "--episodes", "50", "--repeats", "2")
    assert result.exit_code == 0, result.output
    for text in ("(exact)", "wpdis", "RMSE", "Coverage", "No answer", "NMDP"):
        assert text in result.stdout


def test_the_command_prints_json():
    result = run(RING, "-e", "pdis", "--episodes", "50", "--repeats", "3", "--json")
    printed = json.loads(result.stdout)
    (row,) = printed["rows"]
    errors = np.subtract(row["values"], printed["truth"]["value"])
    assert row["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert row["bounds_as_rmse"]["mdp"] == pytest.approx(math.sqrt(printed["bounds"]["mdp"] / 50))
    assert printed["environment"]["options"]["horizon"] == 5


def test_the_command_plots(tmp_path):
    path, sizes = tmp_path / "rmse.svg", ["--episodes", "40", "--episodes", "80"]
    assert run(RING, "-e", "pdis", *sizes, "--repeats", "2", "--plot", str(path)).exit_code == 0
    assert "MDP bound" in path.read_text()
    for bad, message in (("rmse.txt", ".png"), ("absent/rmse.png", "no folder")):
        result = run(RING, "--plot", str(tmp_path / bad))
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"), [(["rign"], "ring"), ([RING, "-e", "drll"], "unknown estimator")]
)
def test_the_command_names_a_mistake_once(arguments, message):
    result = run(*arguments)
    assert (result.exit_code, result.stderr.count(message)) == (2, 1)
