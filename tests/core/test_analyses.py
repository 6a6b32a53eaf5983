"""Analyses as plugins."""

import json
from dataclasses import dataclass

import pytest
from click.testing import CliRunner

import opereg
import tiny_mdp as mdp
from opereg.cli import main
from opereg.plugin import Analysis
from opereg.testing import check_analysis, parametrize_with_checks


@dataclass(frozen=True)
class MeanQ(Analysis):
    """The mean of q at the logged steps."""

    mean: float = 0.0

    def needs(self, sample):
        return ["q"]

    def measure(self, sample, nuisances):
        return float(nuisances.q.q.mean())

    def conclude(self, report, measured, context):
        return report.with_section("mean q", MeanQ(sum(measured) / len(measured)))

    def lines(self):
        return [f"<b>q</b> averages {self.mean:.3f}"]

    def to_dict(self):
        return {"mean": self.mean}


@dataclass(frozen=True)
class Idle(Analysis):
    """Adds nothing."""

    def conclude(self, report, measured, context):
        return report


def test_a_section_reaches_the_terminal_the_page_and_the_json():
    logs = mdp.exact_logs()
    report = opereg.evaluate(logs, mdp.TARGET, q=mdp.true_q(), analyses=[MeanQ()])
    mean = mdp.true_q()[logs.steps, logs.observations, logs.actions].mean()
    assert report.to_dict()["sections"] == {"mean q": {"mean": pytest.approx(mean)}}
    assert f"<b>q</b> averages {mean:.3f}" in str(report)
    assert f"&lt;b&gt;q&lt;/b&gt; averages {mean:.3f}" in report.to_html()


def test_a_built_in_by_name_is_the_same_as_by_keyword(tmp_path):
    mdp.sampled_logs().save(path := tmp_path / "logs.parquet")
    by_name, by_keyword = (
        CliRunner().invoke(main, ["evaluate", str(path), "--policy", "uniform", "--json", *it])
        for it in (["--analysis", "risk", "--analysis", "subgroups:by=0"], ["--risk", "--by", "0"])
    )
    assert json.loads(by_name.stdout)["subgroups"]["groups"]
    assert by_name.stdout == by_keyword.stdout


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"analyses": "rsk"}, "Did you mean risk"),
        ({"analyses": [3]}, "not an opereg.plugin.Analysis"),
        ({"analyses": "risk", "risk": True}, "asked for twice"),
    ],
)
def test_a_bad_analysis_is_refused(settings, message):
    with pytest.raises(opereg.InputError, match=message):
        opereg.evaluate(mdp.sampled_logs(), mdp.TARGET, **settings)


@parametrize_with_checks(analyses=["risk", "subgroups", "sensitivity", "bounds", "by-step", MeanQ])
def test_conformance(check):
    check()


def test_an_analysis_that_adds_nothing_fails_its_check():
    with pytest.raises(AssertionError, match="adds nothing"):
        check_analysis(Idle)
