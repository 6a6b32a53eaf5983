"""Reports: their intervals, their verdicts, and how they read."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from sklearn.linear_model import Ridge

import tiny_mdp as mdp
from opereg import InputError, Policy, collect, evaluate
from tiny_mdp import ESTIMATORS, TARGET, exact_logs, sampled_logs

quick = settings(max_examples=20, derandomize=True, deadline=None, database=None)
any_logs = st.builds(
    sampled_logs,
    n=st.integers(40, 150),
    seed=st.integers(0, 1000),
    cuts=st.sampled_from(list(mdp.CUTS)),
    finals=st.sampled_from(list(mdp.FINALS)),
)


def run(logs, target=TARGET, **settings):
    return evaluate(logs, target, **{"estimators": ESTIMATORS, "horizon": 3, **settings})


def figures(report):
    return np.array([[r.value, r.stderr, *r.interval] for r in report.estimates.values()])


@quick
@given(any_logs, st.sampled_from([1e-9, 0.5, 3.0, 1e9]))
def test_scaling_rewards_scales_the_value_and_the_interval(logs, factor):
    plain, scaled = run(logs), run(replace(logs, rewards=factor * logs.rewards))
    np.testing.assert_allclose(figures(scaled) / factor, figures(plain), atol=1e-8)
    assert all(scaled[name].verdict == plain[name].verdict for name in ESTIMATORS)


@quick
@given(any_logs)
def test_negating_rewards_mirrors_the_interval(logs):
    mirrored = figures(run(replace(logs, rewards=-logs.rewards)))[:, [0, 1, 3, 2]] * [-1, 1, -1, -1]
    np.testing.assert_allclose(mirrored, figures(run(logs)), atol=1e-8)


@quick
@given(any_logs)
def test_renaming_actions_changes_nothing(logs):
    renamed = replace(logs, actions=np.array(["wait", "treat"])[logs.actions])
    np.testing.assert_allclose(
        figures(run(renamed, TARGET[:, ::-1])), figures(run(logs)), atol=1e-8
    )


@quick
@given(any_logs)
def test_a_higher_level_widens_the_interval_around_the_value(logs):
    narrow, wide = (figures(run(logs, level=level)).T for level in (0.5, 0.99))
    assert (np.diff([wide[2], narrow[2], narrow[0], narrow[3], wide[3]], axis=0) >= 0).all()


def test_intervals_cover_the_truth():
    logs = exact_logs("random", "mixed")
    draws = np.random.default_rng(0).integers(logs.n_episodes, size=(100, 300))
    low, high = np.array([figures(run(mdp.select(logs, draw))) for draw in draws]).T[2:]
    assert np.isfinite(high - low).all()
    assert ((low < mdp.truth()) & (mdp.truth() < high)).mean(axis=1).min() >= 0.9


def test_the_first_estimator_is_the_headline():
    report = run(exact_logs(), estimators=["wis", "drl"])
    first = report["wis"]
    assert (report.value, report.stderr) == (first.value, first.stderr)
    assert (report.interval, report.verdict) == (first.interval, "reliable")
    with pytest.raises(KeyError, match="has wis, drl"):
        report["is"]


@pytest.mark.parametrize(
    ("change", "verdict", "reason"),
    [
        (lambda logs: mdp.select(logs, np.arange(0, 640, 80)), "unreliable", "too few"),
        (lambda logs: replace(logs, rewards=0 * logs.rewards), "unreliable", "reward is 0"),
        (lambda logs: replace(logs, log_propensities=None), "caution", "was estimated"),
        (
            lambda logs: replace(logs, log_propensities=logs.log_propensities - 1),
            "unreliable",
            "propensities are wrong",
        ),
    ],
)
def test_poor_logs_lower_the_verdict(change, verdict, reason):
    report = run(change(exact_logs()), estimators="dr")
    assert report.verdict == verdict
    assert reason in " ".join(report.reasons)


def test_an_action_that_was_never_logged_widens_the_interval():
    report = run(exact_logs(), np.column_stack([TARGET / 2, [0.5, 0.5]]))
    for name, result in report.estimates.items():
        assert result.verdict == "unreliable", name
        assert result.unsupported > 0.5, name
        assert np.ptp(result.interval) > 5, name


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("log_propensity", [-60, -150, -400])
def test_weights_that_overflow_still_give_a_report(log_propensity):
    logs = sampled_logs()
    report = run(replace(logs, log_propensities=np.full(logs.n_steps, log_propensity)))
    assert {result.verdict for result in report.estimates.values()} == {"unreliable"}
    assert "unreliable" in str(report)
    json.dumps(report.to_dict(), allow_nan=False)


def test_markup_in_names_stays_text():
    name = "[bold]new[/] [/red] :smile:"
    logs = replace(exact_logs(), notes=("Read [link=x]a[/link].",))
    report = run(logs, Policy(lambda states: TARGET[states], name), estimators="is")
    console = Console(file=io.StringIO(), width=200)
    console.print(report)
    for text in console.file.getvalue(), str(report):
        assert name in text
        assert logs.notes[0] in text


@pytest.mark.parametrize("q", [Ridge(), mdp.WRONG_Q, lambda states: mdp.WRONG_Q[states]])
def test_a_report_turns_into_strict_json(q):
    numbers = {"gamma": np.float32(0.5), "level": np.float32(0.75), "seed": np.int64(2)}
    output = run(exact_logs(), q=q, horizon=np.int64(2), folds=1, **numbers).to_dict()
    assert json.loads(json.dumps(output, allow_nan=False)) == output
    assert {name: output[name] for name in numbers} == numbers


def test_a_doubt_that_estimators_share_is_printed_once():
    text = str(run(sampled_logs(cuts="random"), estimators=["drl", "pdis", "dr"]))
    assert "pdis, dr: The weights are worth" in text
    assert text.count("The weights are worth") == 1


@pytest.mark.parametrize(
    ("setting", "message"), [({"level": "0.9"}, "level is"), ({"estimators": 3}, "estimator")]
)
def test_a_setting_of_the_wrong_type_is_bad_input(setting, message):
    with pytest.raises(InputError, match=message):
        run(exact_logs(), **setting)


@pytest.mark.parametrize("estimator", ["auto", "drl", "mis"])
def test_estimated_propensities_are_always_reported(estimator):
    logs = replace(collect("FrozenLake-v1", "uniform", 100), log_propensities=None)
    report = evaluate(logs, "uniform", horizon=5, estimators=[estimator])
    assert "Propensities were estimated" in " ".join(report.notes)
    assert "behaviour policy was estimated" in " ".join(report.reasons)
    assert estimator in report
    assert "is" not in report
