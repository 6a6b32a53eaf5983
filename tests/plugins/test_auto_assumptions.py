"""Logs that break an assumption of the default, and what its report says of its assumptions."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

import opereg
import tiny_mdp as mdp
from covering import covers
from drifting_walk import assert_unbounded, target, walk_logs
from opereg.components.registry import component
from opereg_plugins.estimators.auto.memory import Memory, null_stderr, z_score


def logs_of(observations, actions, rewards, propensities=None):
    """From (episodes, steps) arrays."""
    n, steps = actions.shape
    return opereg.Trajectories(
        observations=observations.reshape(n * steps, *observations.shape[2:]),
        actions=actions.ravel(),
        rewards=rewards.ravel(),
        offsets=steps * np.arange(n + 1),
        terminated=np.zeros(n, bool),
        log_propensities=None if propensities is None else np.log(propensities).ravel(),
    )


def codes(report):
    return {finding.code for finding in report.findings}


def swayed(hidden, kind="cells", seed=0):
    """The logger acts on `hidden`, which also pays 1. Action 1 pays 0.2."""
    rng = np.random.default_rng(seed)
    treats = 0.3 + 0.4 * hidden
    actions = (rng.random(hidden.shape) < treats) * 1
    seen = rng.integers(3, size=hidden.shape) if kind == "cells" else rng.normal(size=hidden.shape)
    rewards = hidden + 0.2 * actions + 0.3 * rng.normal(size=hidden.shape)
    return logs_of(seen, actions, rewards, np.where(actions, treats, 1 - treats))


@pytest.mark.parametrize("kind", ["cells", "line"])
@pytest.mark.parametrize("lasting", [True, False])
def test_a_logger_that_saw_what_pays(kind, lasting):
    hidden = np.random.default_rng(1).integers(2, size=(4000, 1 if lasting else 4))
    logs = swayed(np.broadcast_to(hidden, (4000, 4)), kind)
    report = opereg.evaluate(logs, [0.2, 0.8], estimators=["auto", "drl-pooled"])
    truth = 4 * (0.5 + 0.2 * 0.8)
    assert report["drl-pooled"].value > truth + 0.3
    assert covers(report.interval, truth) and abs(report.value - truth) < 0.15


@pytest.mark.parametrize("seed", range(3))
def test_the_past_does_not_stand_in_for_what_the_logger_saw(seed):
    hidden = np.random.default_rng(seed + 10).integers(2, size=(300, 1))
    logs = swayed(np.broadcast_to(hidden, (300, 8)), "line", seed)
    report = opereg.evaluate(logs, [0.2, 0.8])
    assert "the logger acted on hidden state" in report.notes[0]
    assert "repaired" not in codes(report) and covers(report.interval, 8 * (0.5 + 0.2 * 0.8))


def test_a_logger_that_changed_for_no_reason_that_pays_is_still_pooled():
    logs = swayed(np.broadcast_to(np.arange(2000)[:, None] % 2, (2000, 4)))
    rewards = 0.2 * logs.actions + np.random.default_rng(2).normal(size=logs.n_steps)
    report = opereg.evaluate(replace(logs, rewards=rewards), [0.2, 0.8])
    assert "Chose drl-pooled" in report.notes[0] and covers(report.interval, 4 * 0.16)


def carry_over_of(actions, rewards):
    logs = logs_of(0 * actions, actions, rewards, np.full(actions.shape, 0.5))
    report = opereg.evaluate(logs, [0.1, 0.9], estimators=["drl", Memory(0, False)], folds=1)
    drl, memory = report.estimates.values()
    return drl.value, memory.estimate.rivals[0]


def test_the_carry_over_is_the_bias_that_a_lasting_effect_leaves():
    actions = np.array(list(np.ndindex(2, 2, 2, 2)) * 5)
    biased, effect = carry_over_of(actions, 1.0 * actions.cumsum(axis=1))
    assert biased < 7 and biased + effect.value == pytest.approx(0.9 * (1 + 2 + 3 + 4))


def test_three_events_can_show_a_carry_over():
    actions = np.array(list(np.ndindex(2, 2, 2, 2)) * 50)
    rewards = np.zeros(actions.shape)
    rewards[[15, 31, 47], -1] = 1
    _, effect = carry_over_of(actions, rewards)
    assert z_score(effect) < 2 and effect.value > 4 * null_stderr(effect)


def test_hidden_state_over_a_long_horizon_is_repaired():
    task = component("environment", "hidden-state:horizon=60,episodes=300")
    report = opereg.evaluate(task.collect(seed=0), task.target, horizon=60)
    assert "repaired" in codes(report) and covers(report.interval, task.truth().value)
    assert "running means" in report.notes[0] and "no test found" not in report.notes[0]
    assert "with a summary of the past" in " ".join(report.assumptions)


def with_lasting_bonus(observations):
    """Each episode has a hidden bonus of its own, and action 1 pays 1."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=observations.shape[:2])
    rewards = actions + rng.normal(size=(len(actions), 1)) + rng.normal(size=actions.shape)
    return logs_of(observations, actions, rewards, np.full(actions.shape, 0.5))


@pytest.mark.parametrize("horizon", [12, 24])
def test_hidden_state_behind_images_that_are_too_wide_to_repair(horizon):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(3, 48, 48), dtype=np.uint8)
    logs = with_lasting_bonus(images[rng.integers(3, size=(100, 12))])
    report = opereg.evaluate(logs, [0.0, 1.0], horizon=horizon)
    assert "hidden-state" in codes(report) and covers(report.interval, horizon)
    assert "no test found" not in report.notes[0]


@pytest.mark.parametrize("kind", ["cells", "line"])
@pytest.mark.parametrize("missing", [False, True])
def test_hidden_state_is_found_whatever_the_origin_of_the_rewards(kind, missing):
    rng = np.random.default_rng(1)
    seen = rng.integers(3, size=(300, 6)) if kind == "cells" else rng.normal(size=(300, 6))
    logs, unobserved = with_lasting_bonus(seen), missing & (rng.random(300) < 0.3)
    known = ~(unobserved[logs.episodes] & (logs.steps == 5))

    def evaluated(origin):
        shifted = replace(logs, rewards=(logs.rewards + origin) * known, unobserved=unobserved)
        return opereg.evaluate(shifted, [0.1, 0.9])

    plain, shifted = evaluated(0), evaluated(1e4)
    assert np.array(shifted.interval) - 6e4 == pytest.approx(plain.interval, abs=1e-4)
    assert shifted.notes[0] == plain.notes[0] and "no test found" not in plain.notes[0]


def test_hidden_state_that_two_tests_find_is_named_once():
    logs = with_lasting_bonus(np.random.default_rng(0).normal(size=(200, 8)))
    report = opereg.evaluate(logs, [0.05, 0.95], horizon=20)
    assert [finding.code for finding in report.findings].count("hidden-state") == 1


@pytest.mark.parametrize("kind", ["cells", "line"])
def test_a_treatment_that_persists(kind):
    """Each person stays on the arm drawn at the start, and the logs hold no propensities."""
    rng = np.random.default_rng(0)
    arms = np.repeat(rng.integers(2, size=(800, 1)), 6, axis=1)
    active = np.cumprod(rng.random(arms.shape) > np.where(arms, 0.02, 0.2), axis=1)
    seen = rng.integers(2, size=arms.shape) if kind == "cells" else rng.normal(size=arms.shape)
    report = opereg.evaluate(logs_of(seen, arms, 1.0 * active), [0.0, 1.0])
    assert covers(report.interval, np.sum(0.98 ** np.arange(1, 7)))
    assert np.ptp(report.interval) < 1 and report.verdict != "unreliable"
    assert report.overlap.mean_ratio == pytest.approx(1, abs=0.05)
    assert report.overlap.following == (arms[:, 0].sum(),) * 6
    assert f"5: {arms[:, 0].sum()}" in str(report)


def bandit(seed, kind, effect):
    rng = np.random.default_rng(seed)
    seen = rng.normal(size=(1500, 4)) if kind == "forest" else rng.integers(600, size=(6000, 1))
    actions = rng.integers(2, size=len(seen))
    rewards = effect * np.sin(seen[:, 0]) * (2 * actions - 1) + rng.normal(size=len(seen))
    return logs_of(seen[:, None], actions[:, None], rewards[:, None], np.full(len(seen), 0.5))


def trained_on(logs):
    forest = {"n_estimators": 8, "min_samples_leaf": 3, "random_state": 0}
    fits = [
        RandomForestRegressor(**forest).fit(logs.observations[rows], logs.rewards[rows])
        for rows in (logs.actions == 0, logs.actions == 1)
    ]
    return lambda seen: np.eye(2)[(fits[1].predict(seen) > fits[0].predict(seen)) * 1]


@pytest.mark.parametrize("kind", ["forest", "table"])
def test_a_policy_fitted_to_the_logs_that_judge_it(kind):
    logs = bandit(0, kind, effect=0)
    report = opereg.evaluate(logs, trained_on(logs))
    assert_unbounded(report)
    assert report.findings[0].code == "fitted-to-logs" and "logs.split" in report.reasons[0]
    assert "no test found" not in report.notes[0]


@pytest.mark.parametrize("kind", ["doses", "amounts"])
def test_a_rule_about_exact_values_is_not_taken_for_a_fitted_one(kind):
    rng = np.random.default_rng(1)
    levels = rng.integers(4, size=2000)
    x = (levels + 1) / 10 if kind == "doses" else levels % 2 * rng.exponential(size=2000)

    def rule(x):
        return 1 * (np.isin(x, [0.2, 0.3]) if kind == "doses" else x > 0)

    seen = np.column_stack([x, rng.normal(size=2000), np.full(2000, np.nan)])
    actions = rng.integers(2, size=(2000, 1))
    rewards = (actions == rule(x)[:, None]) + rng.normal(size=actions.shape)
    logs = logs_of(seen[:, None], actions, rewards, np.full(2000, 0.5))
    report = opereg.evaluate(logs, lambda seen: np.eye(2)[rule(seen[:, 0])])
    assert report.verdict == "reliable" and covers(report.interval, 1)


@pytest.mark.parametrize("kind", ["forest", "table"])
@pytest.mark.parametrize("effect", [0.3, 1, 3])
def test_a_policy_fitted_to_other_logs(kind, effect):
    report = opereg.evaluate(bandit(0, kind, effect), trained_on(bandit(1, kind, effect)))
    assert report.verdict == "reliable"


def test_ratios_above_one_name_training_on_the_logs_as_a_cause():
    logs = bandit(0, "forest", 0)
    copied = dict(zip(logs.observations[:, 0], logs.actions, strict=True))
    report = opereg.evaluate(logs, lambda x: np.eye(2)[[copied.get(it, 0) for it in x[:, 0]]])
    assert report.verdict == "unreliable"
    assert "fitted to these very logs" in " ".join(report.reasons)


def test_a_report_states_its_assumptions_and_the_interval_without_markovs():
    report = opereg.evaluate(mdp.sampled_logs(), mdp.TARGET, estimators=["auto", "wdr"])
    stated, plain = (" ".join(report[name].assumptions) for name in report)
    assert "Markov" in stated and "same at every step" in stated and "Markov" not in plain
    assert "not fitted to these logs" in stated and "not fitted to these logs" in plain
    assert report.interval_without_markov == report["wdr"].interval
    assert report["wdr"].interval_without_markov is None
    assert "without the Markov assumption" in str(report)


def test_an_interval_wider_than_the_logged_returns_is_not_reliable():
    logs = walk_logs("cells", 300, lambda x, _: 100 + 0.01 * x)
    report = opereg.evaluate(logs, target, estimators="pdis")
    assert np.ptp(report.interval) > np.ptp(logs.returns()) and "wide" in codes(report)


def test_weights_are_worth_nothing_where_there_is_no_support():
    logs = walk_logs("line", ending="no finals")
    logs = replace(logs, actions=0 * logs.actions, log_propensities=0 * logs.rewards)
    result = opereg.evaluate(logs, [0.0, 1.0], estimators="drl-pooled")["drl-pooled"]
    assert (result.unsupported, result.effective_size) == (1, 0)
