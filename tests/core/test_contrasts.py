"""One contrast with its own interval, ratios, and the value by step."""

import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import opereg
import tiny_mdp as mdp
from opereg.cli import main
from simulated_studies import events, logs_of

LOGS = logs_of(events(1500, 0))


@pytest.fixture(scope="module")
def comparison():
    policies = {"always": 1, "never": 0, "<some>": "x == 1"}
    return opereg.compare(LOGS, policies, horizon=3, estimators="dr", minimize=True, by_step=True)


def test_its_own_interval_is_that_of_the_pair_alone(comparison):
    contrast = comparison.contrast("always", "never")
    (low, high), together = contrast.difference.interval, contrast.simultaneous.interval
    assert together == comparison.difference("always", "never").interval
    assert together[0] < low < contrast.difference.value < high < together[1] < 0
    assert (high - low) / 2 == pytest.approx(1.96 * contrast.difference.stderr, rel=0.03)


def test_the_ratio_is_fiellers(comparison):
    a, b = (comparison[name]["dr"] for name in ("always", "never"))
    (aa, ab), (_, bb) = np.cov(a.influence, b.influence) / len(a.influence) * 1.96**2
    roots = np.roots([b.value**2 - bb, 2 * (ab - a.value * b.value), a.value**2 - aa])
    ratio = comparison.contrast("always", "never").ratio
    assert ratio.value == a.value / b.value
    assert ratio.interval == pytest.approx(sorted(roots), rel=0.02)  # it allows for skew too
    low, high = comparison.contrast("never", "always").ratio.interval
    assert (1 / high, 1 / low) == pytest.approx(ratio.interval, rel=1e-4)
    assert comparison.contrast("never", "never").ratio == (1, (1, 1))


def test_no_ratio_where_a_value_may_be_negative():
    logs = mdp.sampled_logs(20)
    found = opereg.compare(logs, {"a": mdp.TARGET, "b": 1}, estimators="is")
    assert found["b"].interval[0] < 0 and found.contrast("a", "b").ratio is None


def test_the_command_prints_contrasts(tmp_path):
    LOGS.save(path := tmp_path / "logs.parquet")
    command = ["compare", str(path), "--horizon", "3", "-e", "is", "--policy", "1", "--policy", "0"]
    asked = ["--contrast", "1", "0", "--contrast", "0", "logged"]
    printed = CliRunner().invoke(main, [*command, *asked, "--by-step"]).stdout
    assert "0 against the logging policy" in printed and "after 2:" in printed
    first, second = json.loads(CliRunner().invoke(main, [*command, *asked, "--json"]).stdout)[
        "contrasts"
    ]
    assert (first["against"], second["against"]) == ("0", None)
    assert first["ratio"]["interval"][1] < 1 < second["ratio"]["interval"][0]
    refused = CliRunner().invoke(main, [*command, "--contrast", "1", "2"])
    assert refused.exit_code == 2 and "no policy is called '2'" in refused.stderr


def test_each_point_is_the_value_at_that_horizon():
    report = opereg.evaluate(mdp.exact_logs(), mdp.TARGET, gamma=0.9, folds=1, by_step=True)
    truths = [mdp.truth(0.9, horizon=steps) for steps in (1, 2, 3)]
    assert [it.value for it in report.by_step.points] == pytest.approx(truths)
    assert report.by_step.points[-1].interval == report.interval


def test_the_band_is_wider_than_each_interval_and_less_than_bonferronis(comparison):
    for point in comparison["never"].by_step.points:
        assert 1.02 < np.ptp(point.band) / np.ptp(point.interval) < 2.4 / 1.96


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"by_step": [0, 2]}, "from 1 to 3"), ({"by_step": True, "horizon": math.inf}, "finite")],
)
def test_steps_that_cannot_be_given(settings, message):
    with pytest.raises(opereg.InputError, match=message):
        opereg.evaluate(mdp.exact_logs(), mdp.TARGET, gamma=0.9, **settings)


def test_the_page_and_the_plot(comparison):
    page = comparison.with_contrast("<some>", "never").to_html()
    assert "&lt;some&gt; against never" in page and "step by step" in page
    assert len(comparison.plot("by_step", Figure().subplots()).lines) == 4
    assert len(json.dumps(comparison["never"].to_dict()["sections"]["by-step"], allow_nan=False))
