"""The return's distribution, against an enumeration of a tiny process's episodes."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import opereg
import tiny_mdp as tiny
from opereg.cli.evaluate import command
from opereg.components.registry import component


def true_cdf(x, gamma=1.0, **kind):
    logs = tiny.exact_logs(**kind)
    probabilities = np.log(tiny.TARGET[logs.observations, logs.actions])
    weights = np.exp(np.add.reduceat(probabilities - logs.log_propensities, logs.offsets[:-1]))
    return (logs.returns(gamma) <= np.asarray(x)[..., None] + 1e-9) @ weights / len(weights)


def risk_of(logs, policy=tiny.TARGET, **settings):
    return opereg.evaluate(logs, policy, risk=True, **{"horizon": 3, "folds": 1, **settings}).risk


@pytest.mark.parametrize("gamma", [1.0, 0.5])
@pytest.mark.parametrize("cuts", ["none", "random"])
@pytest.mark.parametrize("finals", ["present", "mixed"])
def test_the_recursion_is_exact_however_the_logs_are_cut(gamma, cuts, finals):
    risk = risk_of(tiny.exact_logs(cuts, finals), gamma=gamma)
    assert (risk.method, risk.blur, risk.missing) == ("recursion", 0, 0)
    np.testing.assert_allclose(risk.cdf, true_cdf(risk.grid, gamma), atol=1e-10)


@pytest.mark.parametrize("cuts", ["none", "random"])
def test_a_process_with_memory_is_weighted_and_cut_episodes_do_not_count(cuts):
    risk = risk_of(tiny.exact_logs(cuts, markov=False))
    assert risk.method == "weighting"
    np.testing.assert_allclose(risk.cdf, true_cdf(risk.grid, markov=False), atol=1e-10)


def test_a_target_that_changes_with_the_step_keeps_its_mean():
    risk = risk_of(tiny.exact_logs(), tiny.TARGET_BY_STEP)
    assert risk.method == "recursion"
    assert risk.cvar(1).value == pytest.approx(tiny.truth(target="step"))


def test_figures_follow_their_definitions():
    risk = risk_of(tiny.exact_logs())
    median = risk.quantile(0.5).value
    assert true_cdf(median - 0.25) < 0.5 <= true_cdf(median)
    assert risk.chance_below(median).value == pytest.approx(true_cdf(median - 0.25))
    returns = np.arange(-7, 13, 0.5)
    worst = np.diff(np.minimum(true_cdf(returns), 0.2), prepend=0) @ returns / 0.2
    assert risk.cvar(0.2).value == pytest.approx(worst)
    for value, (low, high) in risk.figures().values():
        assert risk.possible[0] < low <= value <= high < risk.possible[1]
    lower, upper = risk.band
    assert (lower <= risk.cdf + 1e-12).all() and (risk.cdf <= upper + 1e-12).all()


def test_rounding_to_the_grid_is_inside_the_band():
    risk = risk_of(tiny.exact_logs(), gamma=0.9137)
    lower, upper = risk.band
    truth = true_cdf(risk.grid, 0.9137)
    assert risk.blur > 0 and (lower <= truth + 1e-9).all() and (truth <= upper + 1e-9).all()
    assert risk.cvar(1).value == pytest.approx(tiny.truth(0.9137), abs=1e-4)


def test_the_recursion_has_the_error_of_a_share_when_there_is_one_step():
    logs = tiny.exact_logs()
    risk, n = risk_of(logs, tiny.BEHAVIOR, horizon=1), logs.n_episodes
    share, (low, high) = risk.chance_below(1)
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(share * (1 - share) / n), rel=0.04)


def test_what_the_logs_never_show_may_earn_anything():
    logs = tiny.sampled_logs(2000)
    logs = tiny.select(logs, np.flatnonzero(np.add.reduceat(logs.actions, logs.offsets[:-1]) == 0))
    risk = risk_of(replace(logs, log_propensities=np.zeros(logs.n_steps)))
    assert risk.verdict == "unreliable" and "earn anything" in risk.reasons[0]
    assert risk.quantile(0.5).interval == risk.possible


def test_long_episodes_get_a_narrow_interval_where_states_recur():
    task = component("environment", "ring:horizon=60")
    risk = risk_of(task.collect(200), task.target, horizon=60)
    low, high = risk.quantile(0.5).interval
    assert low < np.median(task.collect(2000, 1, task.target).returns()) < high < low + 3


def test_copies_within_a_unit_do_not_narrow_the_interval():
    copies = np.repeat(np.arange(200), 4)
    logs = tiny.sampled_logs(200)
    copied = replace(tiny.select(logs, copies), units=copies)
    alone, clustered = (np.ptp(risk_of(it).chance_below(2).interval) for it in (logs, copied))
    assert clustered == pytest.approx(alone, rel=0.15)


@pytest.mark.parametrize(
    "bad", [{"risk": "yes"}, {"threshold": np.nan}, {"by": 3}, {"sensitivity": [0.5]}]
)
def test_bad_options_are_refused(bad):
    with pytest.raises(opereg.InputError, match=next(iter(bad))):
        opereg.evaluate(tiny.exact_logs(), tiny.TARGET, horizon=3, **bad)
    with pytest.raises(opereg.InputError, match="share"):
        opereg.RiskOptions(cvar=10)


def test_the_command_shows_every_analysis(tmp_path):
    tiny.sampled_logs().save(path := tmp_path / "logs.parquet")
    options = "--policy uniform --horizon 3 --risk --threshold 1 --by 0 --sensitivity"
    arguments = [str(path), *options.split(), "--interval", "betting", "--return-range", "-6", "12"]
    text = CliRunner().invoke(command, arguments).output
    for expected in "betting interval", "chance below 1:", "By initial observation 0", "odds off":
        assert expected in text
    printed = json.loads(CliRunner().invoke(command, [*arguments, "--json"]).output)
    assert printed["interval_method"] == "betting"
    assert printed["risk"]["chances_below"][0]["x"] == 1
    assert [group["label"] for group in printed["subgroups"]["groups"]] == ["0", "1"]
    assert printed["sensitivity"]["lower"][0] == printed["value"]


def test_a_comparison_gives_each_policy_its_own_analyses():
    logs, settings = tiny.sampled_logs(), {"horizon": 3, "risk": True, "by": 0, "sensitivity": [2]}
    together = opereg.compare(logs, {"old": tiny.BEHAVIOR, "new": tiny.TARGET}, **settings)["new"]
    alone = opereg.evaluate(logs, tiny.TARGET, **settings)
    assert together.risk.figures() == alone.risk.figures()
    assert together.subgroups == alone.subgroups
    assert together.sensitivity.lower == pytest.approx(alone.sensitivity.lower)


@pytest.mark.parametrize("gamma", [1.0, 0.98])
def test_the_grid_holds_only_returns_that_can_occur(gamma):
    task = component("environment", "frozen-lake")
    risk = opereg.evaluate(task.collect(300), task.target, gamma=gamma, risk=True).risk
    assert risk.method == "recursion" and risk.cdf[-1] == pytest.approx(1)
    assert risk.grid[0] == 0 and risk.grid[-1] <= 1 and (np.diff(risk.grid) > 0).all()


def test_logged_returns_do_not_pass_for_those_of_a_target_that_is_never_followed():
    task = component("environment", "cartpole:horizon=50")
    report = opereg.evaluate(task.collect(30), np.array([1.0, 0.0]), threshold=20)
    assert all(np.isnan(it.value) for it in report.risk.figures().values())
    assert "50% quantile: unknown (0 to 50)" in repr(report)
    assert report.to_dict()["risk"]["cvar"]["value"] is None and "nan%" not in report.to_html()
