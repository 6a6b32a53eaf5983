"""Where no polynomial fits, networks learn the numbers, flags, labels and endings of a process."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import opereg
from covering import covers
from opereg.plugin import interval, standard_error
from opereg.report.differences import subtract
from opereg_plugins.learners.simulation import neural
from opereg_plugins.learners.simulation.correction import Correction, _balance
from opereg_plugins.learners.simulation.endings import fit_flips
from opereg_plugins.learners.simulation.states import States
from opereg_plugins.learners.simulation.uncertainty import KnownAnswer, weigh

STEPS, WEATHER = 40, np.array(["calm", "gale", "rain"])


def walk(policy, n, seed):
    """A walk with a wind that the weather sets, and a brake that comes on at random past 0.5."""
    rng = np.random.default_rng(seed)
    x, brake, weather = rng.uniform(-1, 1, n), np.zeros(n, bool), rng.integers(3, size=n)
    steps, going = [], np.ones(n, bool)
    for _ in range(STEPS):
        seen = {"x": x, "brake": brake, "weather": WEATHER[weather]}
        actions = 1 * (rng.random(n) < policy(seen)[:, 1])
        push = np.where(brake, 0.1, 0.3) * (2 * actions - 1) + 0.05 * (weather - 1)
        following = rng.normal(0.9 * x + push, 0.03)
        steps.append((x, brake, seen["weather"], actions, 1 - np.abs(x - 0.6), going))
        going, brake = going & (following > -1.2), (x > 0.5) & (rng.random(n) < 0.7)
        x, weather = following, np.where(rng.random(n) < 0.3, (weather + 1) % 3, weather)
    *columns, kept = (np.transpose(it) for it in zip(*steps, strict=True))
    x, brake, weather, actions, rewards = (it[kept] for it in columns)
    return opereg.Trajectories(
        observations={"x": x, "brake": brake, "weather": weather},
        actions=actions,
        rewards=rewards,
        offsets=np.append(0, kept.sum(axis=1).cumsum()),
        terminated=~going,
    )


def towards(goal, epsilon=0.0):
    return lambda seen: epsilon / 2 + (1 - epsilon) * np.eye(2)[1 * (seen["x"] < goal)]


TARGETS = {"best": towards(0.6), "middling": towards(0.0), "falls": towards(-1.0, 0.2)}


@cache
def compared():
    """The comparison, and how many networks of the dynamics it trained."""
    fits, fit = [], neural.fit_network
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neural, "fit_network", lambda *given: fits.append(1) or fit(*given))
        return opereg.compare(walk(towards(0, 1.0), 400, 0), TARGETS, horizon=STEPS), len(fits)


@pytest.mark.parametrize("name", TARGETS)
def test_greedy_targets_are_valued_from_random_logs_without_propensities(name):
    report, truth = compared()[0][name], walk(TARGETS[name], 20_000, 1).returns().mean()
    assert "neural networks" in " ".join(report.reasons)
    assert covers(report.interval, truth) and np.ptp(report.interval) < 6
    assert report.value == pytest.approx(truth, abs=1)


def test_all_targets_share_one_network_for_each_fold():
    comparison, fits = compared()
    assert fits == 4 and list(comparison.ranking) == list(TARGETS)


def test_a_models_error_widens_an_interval_and_does_not_cancel_in_a_difference():
    exact = opereg.Estimate(1.0, np.zeros(50), model_error=0.3)
    assert interval(exact, 0.95) == pytest.approx((1 - 2.776 * 0.3, 1 + 2.776 * 0.3), abs=1e-3)
    other = replace(exact, value=2.0, model_error=0.4)
    assert standard_error(subtract(other, exact)) == pytest.approx(0.5)
    assert standard_error(subtract(exact, replace(exact))) == 0


def test_a_flag_never_flips_where_no_held_out_step_shows_it():
    logits = np.linspace(-8, 2, 1000)[:, None]
    steps = SimpleNamespace(moved=np.ones(1000, bool), events=logits > 0)
    calibrated = fit_flips(steps, 1, SimpleNamespace(logits=logits))
    assert calibrated(np.array([[-3.0, 0.5], [1.0, 0.5]])).tolist() == [
        [-np.inf, 0.5],
        [np.inf, 0.5],
    ]


@pytest.mark.parametrize(("shift", "reached"), [(0.8, True), (4.0, False)])
def test_weights_match_a_near_target_without_going_negative(shift, reached):
    logged = np.random.default_rng(0).normal(size=(20_000, 1))
    slopes, reach = _balance(logged - logged.mean(), np.array([shift]))
    weights = (slopes[0] + slopes[1] * (logged[:, 0] - logged.mean())).clip(0)
    assert weights.mean() == pytest.approx(1, abs=0.01) and np.mean(weights**2) < 4
    assert (weights @ logged[:, 0] / weights.sum() == pytest.approx(shift, abs=0.03)) == reached
    assert reach == 1 if reached else reach < 0.25


def test_a_correction_counts_as_far_as_its_weights_reach_and_the_rest_is_model_error():
    runs, known = SimpleNamespace(gaps=[np.zeros(9)] * 4), KnownAnswer(0.0, 0.0, 1.0)
    weighed = weigh(Correction(np.full(100, 8.0), reach=0.25), runs, known)
    assert (weighed.correction, weighed.model_error) == (2, 6)
    noisy = Correction(np.tile([-99.0, 101.0], 50), reach=1.0)
    assert weigh(noisy, runs, known).correction == 0


def test_numbers_that_mostly_rest_leave_their_rest_together_or_not_at_all():
    rng = np.random.default_rng(0)
    seen = rng.normal(size=(2000, 4))
    seen[:, 1:3] *= rng.random((2000, 1)) < 0.1
    sample = SimpleNamespace(timeless=seen, successors=np.append(np.arange(1, 2000), -1))
    states = States(sample)
    assert states.switches == 1 and np.abs(states.inputs(states.logged)).max() < 5
    assert np.array_equal(states.events(states.logged, states.logged)[:, 0], seen[:, 1] != 0)
    following = states.advance(states.logged, np.full(seen.shape, 0.1), np.zeros((2000, 1)), rng)
    moved = states.observations(following) != 0
    assert np.array_equal(moved[:, 1], moved[:, 2]) and moved[:, [0, 3]].all()
    assert moved[:, 1].mean() == pytest.approx(0.5, abs=0.05)
