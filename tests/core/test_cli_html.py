"""`--html` writes a page, and changes nothing else."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opereg
from opereg.cli import main
from opereg.components.registry import component
from opereg.engine import subsample

RING = component("environment", "ring:horizon=5")
EVALUATE = "evaluate logs.parquet --policy good.npy"
COMPARE = "compare logs.parquet --policy good.npy --policy bad.npy"
RISK, BOUNDS = "Probability of that return or less", "Factor by which the odds could be off"


class MeanReturn:
    """An estimator that has no use for propensities."""

    def needs(self, sample):
        return []

    def estimate(self, sample, nuisances):
        returns = sample.episode_sum(sample.rewards)
        return opereg.Estimate(returns.mean(), returns)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RING.collect(200).save("logs.parquet")
    np.save("good.npy", RING.target(np.arange(5)))
    np.save("bad.npy", RING.target(np.arange(5))[:, ::-1])


def run(command):
    return CliRunner().invoke(main, command.split(), catch_exceptions=False)


def page_of(command):
    plain, paged = run(command), run(f"{command} --html page.html")
    assert plain.exit_code < 2, plain.output
    assert (paged.stdout, paged.exit_code) == (plain.stdout, plain.exit_code)
    return Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "command",
    [
        f"{EVALUATE} --json --repeats 2",
        f"{EVALUATE} -e is --threshold 2 --require-improvement 99",
        f"{EVALUATE} -e dr --sensitivity --interval betting --return-range -99 99",
        f"{COMPARE} --json",
    ],
)
def test_the_page_has_both_analyses_and_the_output_is_the_same(command):
    page = page_of(command)
    assert RISK in page and BOUNDS in page


def test_logs_that_stream_still_do(monkeypatch):
    monkeypatch.setattr(subsample, "STEPS", 300)
    monkeypatch.setattr(subsample, "EPISODES", 50)
    page = page_of(f"{EVALUATE} --json")
    assert RISK not in page and "Ask for it with --risk if they fit in memory" in page


def test_without_propensities_the_page_says_so():
    logs = replace(RING.collect(200), log_propensities=None)
    logs.save("logs.parquet")
    page = page_of(f"{EVALUATE} --json")
    assert RISK in page and "The behaviour policy was estimated" in page
    report = opereg.evaluate(logs, RING.target, estimators=MeanReturn(), extras=True)
    assert report.to_html().count("the logs have no propensities") == 2


def test_in_a_comparison_only_the_leader_gets_them():
    policies = {"bad": "bad.npy", "twin": "bad.npy", "good": "good.npy"}
    found = opereg.compare("logs.parquet", policies, extras=True)
    assert [name for name in found if found[name].sections] == [found.leader] == ["good"]
    asked = opereg.evaluate("logs.parquet", "good.npy", risk=True, sensitivity=True)
    np.testing.assert_allclose(found["good"].risk.cdf, asked.risk.cdf)
    np.testing.assert_allclose(found["good"].sensitivity.lower, asked.sensitivity.lower)


def test_an_analysis_that_cannot_run_says_why():
    task = component("environment", "linear-quadratic")
    report = opereg.evaluate(task.collect(50), task.target, estimators="dr", extras=True)
    assert report.risk and list(report.skipped) == ["sensitivity"]
    assert "which continuous ones do not have" in report.to_html()
    assert "which continuous ones do not have" in " ".join(repr(report).split())


def test_an_endless_horizon_has_a_page_without_gains():
    page = page_of(f"{COMPARE} --horizon inf --gamma 0.9")
    assert "No gain can be given" in page and "The sensitivity analysis did not run" in page


@pytest.mark.parametrize(
    ("path", "problem"),
    [("no/page.html", "no folder"), (".", "it is a folder"), ("good.npy", "end in .html")],
)
def test_a_bad_destination_is_refused_before_the_logs_are_read(path, problem):
    before = sorted(Path().iterdir())
    result = run(f"evaluate missing.csv --html {path}")
    assert result.exit_code == 2 and problem in result.stderr
    assert sorted(Path().iterdir()) == before


def test_a_failed_run_leaves_the_old_page():
    Path("page.html").write_text("old")
    assert run("evaluate missing.csv --html page.html").exit_code == 2
    assert Path("page.html").read_text() == "old"


def test_compare_takes_the_analysis_flags():
    found = json.loads(run(f"{COMPARE} --risk --by 0 --json").stdout)["policies"]
    assert all(it["risk"] and it["subgroups"] for it in found.values())
    assert run(f"{COMPARE} --sensitivity").stdout.count("Sensitivity") == 2
    assert run(f"{COMPARE} --interval bootstrap").exit_code == 2
