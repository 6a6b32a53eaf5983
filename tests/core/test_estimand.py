"""Where the horizon comes from."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from opereg import InputError, Trajectories, evaluate
from tiny_mdp import TARGET, exact_logs

STOP, GO_ON = 0, 1


def stopping_logs(lengths, terminated, **more):
    """One state, which pays 1 a step until a fair coin picks the action that stops."""
    offsets = np.append(0, np.cumsum(lengths))
    terminated = np.broadcast_to(terminated, len(lengths))
    actions = np.full(offsets[-1], GO_ON)
    actions[offsets[1:][terminated] - 1] = STOP
    return Trajectories(
        observations=np.zeros(len(actions), int),
        actions=actions,
        rewards=np.ones(len(actions)),
        offsets=offsets,
        terminated=terminated,
        log_propensities=np.full(len(actions), np.log(0.5)),
        **more,
    )


def run(logs, going_on=0.5, **settings):
    return evaluate(logs, [1 - going_on, going_on], estimators="wpdis", **settings)


GEOMETRIC = np.random.default_rng(0).geometric(0.5, 1000)


def test_a_given_horizon_beats_the_time_limit_which_beats_the_lengths():
    logs = stopping_logs(GEOMETRIC, True, time_limit=50)
    assert (run(logs).horizon, run(logs).horizon_origin) == (50, "the logs' time limit")
    assert run(logs, horizon=4.0).horizon == 4
    assert "horizon 4 (given)" in str(run(logs, horizon=4))


def test_the_longest_truncated_episode_sets_the_horizon():
    report = evaluate(exact_logs("random"), TARGET, estimators="pdis")
    assert (report.horizon, report.horizon_origin) == (3, "the longest truncated episode")
    assert any("censored" in note for note in report.notes)
    assert not evaluate(exact_logs(), TARGET, estimators="pdis").notes


def test_a_cut_that_other_episodes_outlast_is_no_time_limit():
    logs = stopping_logs(np.append(GEOMETRIC, 1), np.arange(1001) < 1000)
    assert run(logs).horizon == GEOMETRIC.max()


@pytest.mark.parametrize("going_on", [0.0, 0.3, 0.5])
def test_the_longest_episode_serves_a_target_that_has_ended_by_then(going_on):
    report = run(stopping_logs(GEOMETRIC, True), going_on)
    assert (report.horizon, report.horizon_origin) == (GEOMETRIC.max(), "the longest episode")
    assert report.value == pytest.approx(1 / (1 - going_on), abs=0.1)


@pytest.mark.parametrize("going_on", [0.8, 0.95, 1.0])
def test_a_target_that_outlasts_the_logs_needs_a_horizon_or_a_steep_discount(going_on):
    logs = stopping_logs(GEOMETRIC, True)
    with pytest.raises(InputError, match="Give a horizon"):
        run(logs, going_on)
    assert run(logs, going_on, horizon=3).horizon == 3
    assert run(logs, going_on, gamma=0.3).horizon == GEOMETRIC.max()


def ending_logs(early, late):
    """Uniform episodes. An action ends one with its hazard: `early` for 3 steps, then `late`."""
    rng = np.random.default_rng(0)
    actions = rng.integers(3, size=(500, 400))
    hazards = np.where(np.arange(400) < 3, np.take(early, actions), np.take(late, actions))
    lengths = (rng.random(actions.shape) < hazards).argmax(axis=1) + 1
    return Trajectories(
        observations=np.zeros(lengths.sum(), int),
        actions=actions[np.arange(400) < lengths[:, None]],
        rewards=np.ones(lengths.sum()),
        offsets=np.append(0, lengths.cumsum()),
        terminated=np.ones(500, bool),
        log_propensities=np.full(lengths.sum(), -np.log(3)),
    )


@pytest.mark.parametrize("target", [[0.1, 0.1, 0.8], [0.0, 0.0, 1.0]])
def test_a_target_that_ends_sooner_needs_no_horizon_however_noisy_its_weights(target):
    hazards = np.array([0.05, 0.05, 0.2])
    report = evaluate(ending_logs(hazards, hazards), target)
    assert report.value == pytest.approx(1 / (hazards @ target), rel=0.15)


def test_a_target_that_ends_sooner_only_at_first_needs_a_horizon():
    with pytest.raises(InputError, match="Give a horizon"):
        evaluate(ending_logs([0.05, 0.05, 0.3], [0.15, 0.15, 0.0]), [0.0, 0.0, 1.0])


def test_a_target_that_ends_sooner_but_is_stuck_in_some_states_needs_a_horizon():
    parts = []
    for state, hazards in enumerate([[0.15, 0.15, 0.0], *[[0.05, 0.05, 0.5]] * 3]):
        frame = ending_logs(hazards, hazards).to_frame()
        parts.append(frame.assign(obs=state, episode=frame.episode + 500 * state))
    with pytest.raises(InputError, match="Give a horizon"):
        evaluate(pd.concat(parts), [0.0, 0.0, 1.0])


def test_episodes_that_all_end_at_one_step_need_no_horizon():
    assert run(stopping_logs(np.full(50, 4), True), 0.9).horizon == 4


def test_a_horizon_that_the_logs_do_not_reach_is_refused():
    with pytest.raises(InputError, match=r"stop at step 3.*horizon of 3 or less"):
        evaluate(exact_logs(), TARGET, horizon=10, estimators="drl")


@pytest.mark.parametrize("horizon", [0, -1, 2.5, math.nan, -math.inf, 1e12, "3"])
def test_a_horizon_is_a_whole_number(horizon):
    with pytest.raises(InputError, match="Give a whole number"):
        run(exact_logs(), horizon=horizon)


@pytest.mark.parametrize("gamma", [-0.1, 1.1, math.nan, "0.9", None])
def test_gamma_lies_from_zero_to_one(gamma):
    with pytest.raises(InputError, match="from 0 to 1"):
        run(exact_logs(), gamma=gamma)


def test_an_infinite_horizon_needs_a_discount():
    with pytest.raises(InputError, match="gamma below 1"):
        run(exact_logs(), horizon=math.inf)


@pytest.mark.parametrize("settings", [{}, {"gamma": 0.9, "horizon": 3}])
def test_loose_transitions_have_only_an_infinite_horizon(settings):
    with pytest.raises(InputError, match="loose transitions have no steps"):
        run(replace(exact_logs(), initial_observations=np.array([0, 1])), **settings)
