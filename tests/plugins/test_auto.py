"""The default estimator: what it chooses, and how it fares on logs as users have them."""

import math
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import tiny_mdp as mdp
from drifting_walk import LENGTH, assert_covers, assert_unbounded, target, walk_logs, walk_truth
from opereg import Trajectories, evaluate
from opereg.components.registry import component

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
either_kind = pytest.mark.parametrize("kind", ["cells", "line"])


def on_task(name, episodes):
    task = component("environment", name)
    logs = task.collect(episodes, seed=0)
    return evaluate(logs, task.target, gamma=task.gamma, horizon=task.horizon), task


def choice(report):
    return report.notes[0].partition(";")[0]


def at_the_end(positions, steps):
    return (3 + 0.2 * positions) * (steps == steps[-1])


def one(positions, steps):
    return np.ones(positions.shape)


@either_kind
def test_a_stationary_process_is_pooled(kind):
    report = evaluate(walk_logs(kind), target)
    assert "drl-pooled" in choice(report)
    assert "no test found" in report.notes[0]
    assert report.verdict == "reliable"
    assert_covers(report, walk_truth(kind), width=3)


@pytest.mark.parametrize(
    ("name", "reason"), [("seasons", "change with the step"), ("hidden-state", "earlier actions")]
)
def test_a_broken_assumption_is_named(name, reason):
    report, task = on_task(name, 1000)
    assert "drl-pooled" not in choice(report)
    assert reason in report.notes[0]
    assert_covers(report, task.truth().value)


def test_poor_overlap_is_unbounded():
    assert_unbounded(on_task("poor-overlap", 200)[0])


def test_a_bandit_needs_no_model_of_dynamics():
    assert "Chose wdr" in on_task("bandit", 300)[0].notes[0]


@pytest.mark.parametrize(
    ("kind", "policy", "name"),
    [("history", mdp.by_history(mdp.TARGET), "wdr"), ("step", mdp.TARGET_BY_STEP, "drl-pooled")],
)
def test_a_target_that_reads_more_than_the_state(kind, policy, name):
    report = evaluate(mdp.exact_logs(), policy, horizon=3, folds=1)
    assert choice(report) == f"auto: Chose {name}"
    assert report.value == pytest.approx(mdp.truth(target=kind))


@pytest.mark.parametrize("loose", [False, True])
def test_an_infinite_horizon(loose):
    logs = mdp.exact_logs(ending=False)
    if loose:
        after = np.roll(logs.observations, -1)
        after[logs.offsets[1:] - 1] = logs.final_observations
        logs = Trajectories(
            observations=logs.observations,
            actions=logs.actions,
            rewards=logs.rewards,
            offsets=np.arange(logs.n_steps + 1),
            terminated=np.zeros(logs.n_steps, bool),
            final_observations=after,
            initial_observations=np.array(mdp.STARTS * 50),
        )
    report = evaluate(logs, mdp.TARGET, gamma=0.9, horizon=math.inf, folds=1)
    assert "Chose drl-stationary" in report.notes[0]
    assert report.value == pytest.approx(mdp.stationary(0.9, ending=False)[0])


@either_kind
@pytest.mark.parametrize("n", [5, 10, 20])
def test_few_episodes(kind, n):
    report = evaluate(walk_logs(kind, n), target)
    assert report.verdict != "reliable"
    if kind == "cells" and n < 20:  # the target goes to pairs that so few episodes never show
        assert_unbounded(report)
    else:
        assert_covers(report, walk_truth(kind))


@either_kind
@pytest.mark.parametrize("ending", ["cut", "terminated", "no finals"])
@pytest.mark.parametrize(("n", "length"), [(20, 8), (100, 40)])
def test_a_reward_at_the_last_step_alone_is_not_pooled(kind, ending, n, length):
    report = evaluate(walk_logs(kind, n, at_the_end, length, ending), target)
    assert "drl-pooled" not in choice(report)
    assert_covers(report, walk_truth(kind, at_the_end, length))


@either_kind
@pytest.mark.parametrize("ending", ["cut", "terminated", "no finals"])
@pytest.mark.parametrize("n", [15, 200])
def test_a_constant_reward_at_a_fixed_length(kind, ending, n):
    report = evaluate(walk_logs(kind, n, one, ending=ending), target)
    assert report.value == pytest.approx(LENGTH, rel=0.02)


@either_kind
def test_rewards_of_zero_are_unreliable(kind):
    logs = walk_logs(kind)
    report = evaluate(replace(logs, rewards=0 * logs.rewards), target)
    assert (report.value, report.verdict) == (0, "unreliable")


@either_kind
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_unit_of_reward_changes_nothing(kind, factor):
    logs = walk_logs(kind)
    plain, scaled = (evaluate(replace(logs, rewards=f * logs.rewards), target) for f in (1, factor))
    np.testing.assert_allclose(np.array(scaled.interval) / factor, plain.interval, rtol=1e-4)
    assert (scaled.notes, scaled.verdict) == (plain.notes, plain.verdict)


@either_kind
@pytest.mark.parametrize(
    "settings", [{"folds": 1}, {"repeats": 3}, {"q": Ridge()}, {"ratio": Ridge()}], ids=str
)
def test_other_settings(kind, settings):
    assert_covers(evaluate(walk_logs(kind), target, **settings), walk_truth(kind), width=8)


def test_a_known_q():
    report = evaluate(mdp.exact_logs(), mdp.TARGET, horizon=3, q=mdp.true_q(), folds=1)
    assert report.value == pytest.approx(mdp.truth())


@either_kind
def test_single_precision_logs_without_finals_or_propensities(kind):
    logs = walk_logs(kind, ending="no finals")
    logs = replace(logs, observations=logs.observations.astype("f4"), log_propensities=None)
    assert_covers(evaluate(logs, target), walk_truth(kind), width=3)


def test_a_horizon_far_past_episodes_that_end_by_themselves():
    logs = mdp.sampled_logs()
    report = evaluate(logs, mdp.TARGET, horizon=10**6)
    assert_covers(report, mdp.stationary(1.0)[0], width=5)


@either_kind
@pytest.mark.parametrize("logged", [True, False])
def test_a_deterministic_behaviour_says_nothing_of_other_actions(kind, logged):
    """The logged action pays 1, and the other might pay anything, such as -1."""
    logs = walk_logs(kind, reward=one, ending="no finals")
    logs = replace(
        logs,
        actions=(logs.observations > 0).astype(int),
        rewards=np.random.default_rng(0).normal(1, 0.1, logs.n_steps),
        log_propensities=np.zeros(logs.n_steps) if logged else None,
    )
    report = evaluate(logs, lambda x: np.where((x > 0)[:, None], [0.2, 0.8], [0.8, 0.2]))
    assert_unbounded(report)


def test_a_hundred_actions():
    logs = walk_logs("cells", 600)
    # Fifty copies of each push.
    actions = 50 * logs.actions + np.random.default_rng(0).integers(50, size=logs.n_steps)
    logs = replace(logs, actions=actions, log_propensities=logs.log_propensities - np.log(50))
    report = evaluate(logs, lambda x: np.repeat(target(x), 50, axis=1) / 50)
    assert_covers(report, walk_truth("cells"), width=3)


@either_kind
def test_one_action_gives_the_logged_return(kind):
    logs = walk_logs(kind)
    logs = replace(logs, actions=0 * logs.actions, log_propensities=np.zeros(logs.n_steps))
    assert_covers(evaluate(logs, lambda x: np.ones((len(x), 1))), logs.returns().mean(), width=3)


@either_kind
@pytest.mark.parametrize("columns", ["step", "fifty of noise"])
def test_further_columns(kind, columns):
    logs = walk_logs(kind, ending="terminated")
    noise = np.random.default_rng(0).normal(size=(logs.n_steps, 50))
    observations = np.column_stack([logs.observations, logs.steps if columns == "step" else noise])
    report = evaluate(replace(logs, observations=observations), target)
    assert_covers(report, walk_truth(kind), width=6)


def test_integer_states_that_seldom_recur():
    logs = walk_logs("line", ending="no finals")
    report = evaluate(replace(logs, observations=(500 * logs.observations).astype(int)), target)
    assert_covers(report, walk_truth("line"))


def test_few_episodes_and_an_infinite_horizon():
    report = evaluate(walk_logs("cells", 8), target, gamma=0.9, horizon=math.inf)
    assert report.verdict == "unreliable"
