"""Intervals have room for an event that has not happened yet where the target goes."""

import numpy as np
import pandas as pd
import pytest

import opereg

NEW = [0.0, 1.0]
WILSON = 1.96**2


def harms(n=1500, horizon=1, features=False):
    """A tenth of the episodes take action 1 throughout, and only the others come to harm."""
    rng, episode = np.random.default_rng(0), np.repeat(np.arange(n), horizon)
    step, action = np.tile(np.arange(horizon), n), (episode % 10 == 0) * 1
    return pd.DataFrame(
        {
            "episode": episode,
            "step": step,
            "obs": rng.normal(size=len(step)) if features else step * 0,
            "action": action,
            "reward": (rng.random(len(step)) < 0.01) * (action - 1.0),
            "propensity": np.where(action, 0.1, 0.9),
        }
    )


def steps_of_harm(ends, features=False):
    """Actions are drawn afresh at each of 3 steps. Action 0 alone has cost 1, or ended episodes."""
    rng, n = np.random.default_rng(0), 600
    action = (rng.random((n, 3)) < 0.4) * 1
    event = (rng.random((n, 3)) < 0.02) & (action == 0)
    table = pd.DataFrame(
        {
            "episode": np.repeat(np.arange(n), 3),
            "step": np.tile(np.arange(3), n),
            "obs": rng.normal(size=3 * n) if features else rng.integers(2, size=3 * n),
            "action": action.ravel(),
            "reward": 1.0 if ends else -1.0 * event.ravel(),
            "propensity": np.where(action, 0.4, 0.6).ravel(),
            "terminated": event.ravel() & ends,
        }
    )
    return table[((event.cumsum(axis=1) - event) == 0).ravel() | (not ends)]


@pytest.mark.parametrize("features", [False, True])
def test_no_event_in_150_rows_gives_wilsons_interval(features):
    names = ["auto", "is", "wis", "dr", "wdr", "drl", "dm", "mis", "magic", "drl-pooled"]
    report = opereg.evaluate(harms(features=features), NEW, estimators=names)
    for name in names:
        assert report[name].interval[0] == pytest.approx(-WILSON / 150, rel=0.25), name


@pytest.mark.parametrize("features", [False, True])
@pytest.mark.parametrize("ends", [False, True])
def test_over_many_steps_the_event_may_be_a_cost_or_an_ending(ends, features):
    names = ["auto", "wpdis", "wdr", "drl", "drl-pooled"]
    report = opereg.evaluate(steps_of_harm(ends, features), NEW, horizon=3, estimators=names)
    # Three events in the 700 rows of action 1 would take about 0.01 off the value.
    for name in names:
        assert 0.01 < 3 * ends - report[name].interval[0] < 0.5, name


def test_missing_events_show_no_improvement_and_twins_do_not_differ():
    comparison = opereg.compare(harms(), {"new": NEW, "twin": list(NEW), "old": [1.0, 0.0]})
    assert comparison.improvements == []
    assert not comparison.beats("new", "old")
    assert comparison.difference("new", "twin").interval == (0, 0)


def test_the_room_vanishes_as_evidence_grows():
    assert opereg.compare(harms(15_000), {"new": NEW}).improvements == ["new"]


def test_a_deterministic_process_with_varied_rewards_needs_no_room():
    table = harms().assign(reward=lambda it: 2.0 * it.action)
    assert opereg.evaluate(table, NEW).interval == pytest.approx((2, 2))


@pytest.mark.parametrize("pay", [0.0, 0.3])
def test_equal_rewards_set_no_bound(pay):
    report = opereg.evaluate(harms().assign(reward=pay), NEW, risk=True)
    assert report.value == pytest.approx(pay)
    assert (report.interval, report.verdict) == ((-np.inf, np.inf), "unreliable")
    assert report.risk.cvar(0.1).interval[0] == -np.inf


def test_a_subgroup_without_events_borrows_their_size_from_the_others():
    table = harms()
    spared = table.index < 500
    table.loc[spared, "reward"] = 0.0
    group = opereg.evaluate(table, NEW, by=spared).subgroups["True"]
    assert group.interval == pytest.approx((-WILSON / 50, 0), abs=0.002)


@pytest.mark.parametrize("table", [harms(), harms(features=True), steps_of_harm(ends=False)])
def test_cvar_has_room_for_the_event(table):
    value, (low, high) = opereg.evaluate(table, NEW, risk=True).risk.cvar(0.1)
    assert value == pytest.approx(0) == high
    assert -1.5 < low < -0.1


def test_on_rare_clicks_the_default_is_no_noisier_than_weighting():
    rng, errors = np.random.default_rng(0), []
    for _ in range(5):
        columns = {"obs": rng.integers(50, size=4000), "action": rng.integers(20, size=4000)}
        table = pd.DataFrame(columns).assign(reward=rng.random(4000) < 0.02, propensity=0.05)
        report = opereg.evaluate(table, np.eye(20)[3], estimators=["auto", "wis", "wdr"])
        errors.append([it.stderr for it in report.estimates.values()])
    default, weighting, unshrunk = np.mean(errors, axis=0)
    assert default < 1.01 * weighting < 0.95 * unshrunk


def test_events_that_were_all_kept_need_no_room_for_the_weight_of_thinned_rows():
    table = harms(40_000)
    kept = table[(table.reward < 0) | (table.index % 97 == 0)]
    kept = kept.assign(sample_weight=np.where(kept.reward < 0, 1.0, 97.0))
    low, high = opereg.evaluate(kept, [1.0, 0.0], columns={"weight": "sample_weight"}).interval
    assert 0.007 < -high < 0.01 < -low < 0.013
