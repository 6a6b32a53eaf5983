"""Far from the logging policy, the default simulates, here in polynomials."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest

import opereg
from covering import covers
from opereg import InputError, evaluate
from opereg.components.registry import component
from opereg.engine import source as blocks
from opereg.engine import subsample
from opereg_plugins.learners.simulation import selection

STEPS = 12


def move(states, pushes):
    return 0.9 * states + 0.3 * (pushes - 0.5) - 0.05 * states**2


def run(policy, starts, rng, noise=0.0, drift=0.0, hidden=0.0, jolts=0.0):
    """(episodes, steps) states, actions and rewards, of which the states have one more step."""
    states, actions = [starts], []
    strength = 1 + hidden * rng.normal(size=len(starts))
    for _ in range(STEPS):
        actions.append(rng.random(len(starts)) < policy(states[-1][:, None])[:, 1])
        states.append(rng.normal(move(states[-1], strength * actions[-1]), noise))
        if jolts:
            states[-1] -= 0.3 * (rng.random(len(starts)) < jolts)
    seen, actions = np.transpose(states), np.transpose(actions).astype(int)
    return seen, actions, -(seen[:, :-1] ** 2) + drift * np.arange(STEPS) * actions


def logs_of(n=300, **flaws):
    rng = np.random.default_rng(0)
    seen, actions, rewards = run(
        lambda x: np.full((len(x), 2), 0.5), rng.uniform(-1, 1, n), rng, **flaws
    )
    return opereg.Trajectories(
        observations=seen[:, :-1].reshape(-1, 1),
        actions=actions.ravel(),
        rewards=rewards.ravel(),
        offsets=np.arange(n + 1) * STEPS,
        terminated=np.zeros(n, bool),
        final_observations=seen[:, -1:],
        log_propensities=np.full(n * STEPS, np.log(0.5)),
    )


def centring(observations):
    return np.eye(2)[(observations[:, 0] < 0).astype(int)]


@pytest.mark.parametrize("propensities", [True, False])
def test_polynomial_dynamics_give_each_start_its_true_return(propensities):
    logs = logs_of()
    returns = run(centring, logs.observations[logs.steps == 0, 0], np.random.default_rng(0))[2].sum(
        1
    )
    report = evaluate(logs if propensities else replace(logs, log_propensities=None), centring)
    assert "Chose simulated" in report.notes[0]
    np.testing.assert_allclose(report.value + report["auto"].influence, returns, atol=1e-5)


def true_value(policy=centring, **flaws):
    rng = np.random.default_rng(1)
    return run(policy, rng.uniform(-1, 1, 200_000), rng, **flaws)[2].sum(1).mean()


@pytest.mark.parametrize("flaw", [{"noise": 0.1}, {"jolts": 0.01}])
def test_noise_and_rare_jolts_are_simulated_too(flaw):
    report, truth = evaluate(logs_of(1000, **flaw), centring), true_value(**flaw)
    assert "Chose simulated" in report.notes[0] and "polynomials" in " ".join(report.reasons)
    assert covers(report.interval, truth) and np.ptp(report.interval) < 0.25 * -truth


def test_drift_fails_the_test_and_leaves_only_a_guess():
    logs = logs_of(noise=0.1)
    logs = replace(logs, rewards=logs.rewards + 0.05 * logs.steps)
    with pytest.raises(InputError, match="errors change with the step"):
        evaluate(logs, centring, estimators="simulated")
    auto, rough = evaluate(
        logs, centring, estimators=["auto", "simulated:rough=true"]
    ).estimates.values()
    assert covers(auto.interval, true_value(noise=0.1) + 0.05 * 66)
    assert rough.interval == (-math.inf, math.inf) and rough.estimate.found("drift")


def test_logged_steps_correct_a_model_that_is_too_simple(monkeypatch):
    """No line fits the reward -x^2, and the target goes where lines are too low."""
    monkeypatch.setattr(selection, "HIGHEST_DEGREE", 1)
    monkeypatch.setattr(selection, "MOST_SEARCHED", 0)
    monkeypatch.setattr(selection, "LEARNABLE", 1.0)
    report = evaluate(logs_of(1000, noise=0.1), centring, estimators="simulated")
    truth = true_value(noise=0.1)
    plain = report.value - report["simulated"].diagnostics["correction"]
    assert abs(report.value - truth) < abs(plain - truth) / 10
    assert covers(report.interval, truth)


def test_where_episodes_follow_the_target_only_an_exact_model_replaces_the_weights():
    def leaning(seen):
        return 0.15 + 0.7 * centring(seen)

    assert "Chose simulated" in evaluate(logs_of(1000), leaning).notes[0]
    noisy = evaluate(logs_of(1000, noise=0.1), leaning)
    assert "simulated" not in noisy.notes[0]
    assert covers(noisy.interval, true_value(leaning, noise=0.1))


def test_a_policy_with_a_history_is_run_with_its_own_labelled_actions():
    def alternating(seen, history):
        if not history.step:
            return centring(seen)
        return np.eye(2)[1 * (history.recent(1).actions[:, 0] == "left")]

    logs = logs_of()
    logs = replace(logs, actions=np.array(["left", "right"])[logs.actions], action_labels=None)
    x = logs.observations[logs.steps == 0, 0]
    pushes, total = 1 * (x < 0), 0
    for _ in range(STEPS):
        x, pushes, total = move(x, pushes), 1 - pushes, total - np.mean(x**2)
    report = evaluate(logs, alternating)
    assert "Chose simulated" in report.notes[0]
    assert report.value == pytest.approx(total, abs=1e-4)


def test_a_hidden_parameter_is_told_from_noise_and_widens_the_interval():
    names = ["auto", "drl-lagged:k=8"]
    auto, lagged = evaluate(
        logs_of(1000, hidden=0.2), centring, estimators=names
    ).estimates.values()
    assert "hide part of the state" in " ".join(auto.reasons)
    assert covers(auto.interval, lagged.value - lagged.influence.std() / 1000**0.5) and covers(
        auto.interval, lagged.value
    )
    assert "hide part" not in " ".join(evaluate(logs_of(noise=0.03), centring)["auto"].reasons)


def test_a_bonus_at_the_last_step_counts_without_final_observations():
    logs = replace(logs_of(), final_observations=None, has_final=np.zeros(300, bool))
    plain = evaluate(logs, centring)
    paid = evaluate(replace(logs, rewards=logs.rewards + (logs.steps == STEPS - 1)), centring)
    assert "Chose simulated" in plain.notes[0]
    assert paid.value == pytest.approx(plain.value + 1, abs=0.1)


def test_a_slight_drift_is_not_carried_past_the_logs():
    logs = logs_of()
    logs = replace(logs, rewards=logs.rewards + 0.0003 * logs.steps)
    assert evaluate(logs, centring, horizon=60).interval == (-math.inf, math.inf)


def test_rare_endings_by_chance_are_covered_beside_those_by_rule():
    rng, n, hazard = np.random.default_rng(0), 3000, 0.002
    seen, actions, _ = run(lambda x: np.full((len(x), 2), 0.5), rng.uniform(-0.1, 0.1, n), rng)
    ends = (seen[:, 1:] < -0.35) | (rng.random((n, STEPS)) < hazard)
    kept = ends.cumsum(axis=1) - ends == 0
    logs = opereg.Trajectories(
        observations=seen[:, :-1][kept][:, None],
        actions=actions[kept],
        rewards=np.ones(kept.sum()),
        offsets=np.append(0, kept.sum(axis=1).cumsum()),
        terminated=ends.any(axis=1),
    )
    report = evaluate(logs, centring, horizon=STEPS)
    assert "Chose simulated" in report.notes[0]
    assert covers(report.interval, np.sum((1 - hazard) ** np.arange(STEPS)))


def test_a_gusty_cartpole_gets_a_narrow_interval(monkeypatch):
    from opereg_plugins.environments.cartpole import Cart

    calm = Cart.advance

    def gusty(self, states, actions, steps, rng):
        return calm(
            self, states + rng.normal(0, [0, 0.05, 0, 0.05], states.shape), actions, steps, rng
        )

    def greedy(seen):
        return np.eye(2)[1 * (seen[:, 2] + 0.02 * seen[:, 3] > 0)]

    monkeypatch.setattr(Cart, "advance", gusty)
    task = component("environment", "cartpole:horizon=60")
    logs, truth = task.collect(500, 0), task.collect(4000, 1, greedy).returns().mean()
    report = evaluate(logs, greedy)
    assert covers(report.interval, truth) and np.ptp(report.interval) < 0.1 * truth


def test_a_target_near_the_logs_or_a_chosen_learner_is_not_simulated():
    assert "simulated" not in evaluate(logs_of(), [0.4, 0.6]).notes[0]
    assert "simulated" not in evaluate(logs_of(), centring, q="kernel").notes[0]


def test_dicts_and_fixed_columns_are_simulated_as_they_were_logged():
    logs = logs_of()
    ward = np.arange(logs.n_episodes) % 3
    seen, finals = (
        {"x": x, "ward": ward[episodes]}
        for x, episodes in (
            (logs.observations, logs.episodes),
            (logs.final_observations, slice(None)),
        )
    )

    def policy(seen):
        assert seen["ward"].dtype == ward.dtype
        return centring(seen["x"])

    report = evaluate(replace(logs, observations=seen, final_observations=finals), policy)
    assert "Chose simulated" in report.notes[0]
    assert report.value == pytest.approx(evaluate(logs, centring).value, abs=1e-4)


def test_features_alone_are_not_trusted_far_from_the_logs():
    names = ["auto", "drl-lagged:k=8"]
    auto, lagged = evaluate(logs_of(), centring, q="kernel", estimators=names).estimates.values()
    assert auto.verdict == "caution" and "no model could be simulated" in " ".join(auto.reasons)
    assert covers(auto.interval, lagged.value - lagged.stderr) and covers(
        auto.interval, lagged.value
    )


def test_a_target_that_knows_only_the_logged_states_is_not_simulated():
    logs = logs_of()
    known = np.vstack([logs.observations, logs.final_observations])
    table = dict(zip(known[:, 0], centring(known), strict=True))
    assert "simulated" not in evaluate(logs, lambda seen: [table[x] for x in seen[:, 0]]).notes[0]


def test_states_beyond_the_logs_get_no_bound():
    logs = component("environment", "cartpole:horizon=8").collect(300, 0)
    report = evaluate(
        logs, lambda seen: np.eye(2)[1 * (seen[:, 2] + seen[:, 3] > 0.2)], horizon=300
    )
    assert "Chose simulated" in report.notes[0]
    assert (report.verdict, report.interval) == ("unreliable", (-math.inf, math.inf))
    assert re.search(r"at steps \d+ to \d+, most of all in obs\[0\]", " ".join(report.reasons))


@pytest.mark.parametrize("lean", [-0.3, 0.02, 0.3])
def test_greedy_cartpole_controllers_are_told_apart(lean):
    task = component("environment", "cartpole:horizon=60")

    def greedy(seen):
        return np.eye(2)[1 * (seen[:, 2] + lean * seen[:, 3] > 0)]

    truth = task.collect(4000, 1, greedy).returns(0.99).mean()
    report = evaluate(task.collect(500, 0), greedy, gamma=0.99, level=0.99)
    assert report.interval[0] <= truth <= report.interval[1] < report.interval[0] + 0.15 * truth


def test_a_greedy_target_is_far_from_logs_that_follow_it_for_most_of_a_long_episode():
    def swinging(seen):
        return np.eye(3)[2 * (seen[:, 1] > 0)]

    task = component("environment", "mountain-car")
    logs = task.collect(100, 0, lambda seen: 0.85 * swinging(seen) + 0.05)
    truth = task.collect(500, 1, swinging).returns().mean()
    report = evaluate(logs, swinging, horizon=task.horizon)
    assert "Chose simulated" in report.notes[0]
    assert covers(report.interval, truth) and 1.2 * truth < report.interval[0]


def test_blocks_do_not_change_it(monkeypatch):
    monkeypatch.setattr(subsample, "STEPS", 2000)
    monkeypatch.setattr(subsample, "EPISODES", 100)
    whole = evaluate(logs_of(), centring)
    monkeypatch.setattr(blocks, "BLOCK_STEPS", 1000)
    assert evaluate(logs_of(), centring).interval == pytest.approx(whole.interval)
