"""The adaptive learner and boosting."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from drifting_walk import assert_covers, target, walk_logs, walk_truth
from opereg import Estimate, Trajectories, compare, evaluate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@dataclass(frozen=True)
class Errors:
    """Its value is the root mean square of the held-out q less the reward."""

    def needs(self, sample):
        return ("q",)

    def estimate(self, sample, nuisances):
        errors = nuisances.q.q - sample.rewards
        return Estimate(np.sqrt(np.mean(errors**2)), 0 * errors)


def one_step(observations, rewards, actions=None):
    n = len(rewards)
    return Trajectories(
        observations=observations,
        actions=np.arange(n) % 2 if actions is None else actions,
        rewards=rewards,
        offsets=np.arange(n + 1),
        terminated=np.ones(n, bool),
    )


def error(observations, rewards, q="adaptive"):
    """As a share of the rewards' spread."""
    logs = one_step(observations, rewards)
    policy = lambda _: np.full((len(rewards), 2), 0.5)  # noqa: E731
    return evaluate(logs, policy, estimators=Errors(), q=q).value / rewards.std()


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("power", [1, 2])
def test_it_extrapolates_a_polynomial(power):
    """Action 1 is logged only below 0, and the target takes it everywhere."""
    x = normal(2000)
    rng = np.random.default_rng(1)
    actions = (x < 0) * rng.integers(2, size=2000)
    # Action 0 spans a wide range, since q is kept within the logged rewards.
    logs = one_step(
        x, np.where(actions, (x + 1) ** power, 6 * x) + rng.normal(0, 0.1, 2000), actions
    )
    always = lambda x: np.tile([0.0, 1.0], (len(x), 1))  # noqa: E731
    report = evaluate(logs, always, estimators="drl-pooled", q="adaptive")
    assert report.value == pytest.approx(np.mean((x + 1) ** power), rel=0.05)


def test_actions_that_alternate_by_episode():
    x = normal(2000)
    assert error(x, np.arange(2000) % 2 * x**2) < 0.1


def test_it_bends():
    x = normal(2000, 2)
    rewards = np.sin(3 * x[:, 0])
    assert error(x, rewards) < 0.2 < 0.9 < error(x, rewards, "linear")


def test_it_takes_labels_whole_numbers_and_constants_beside_real_numbers():
    x, rows = normal(1200), np.arange(1200)
    site, count = np.array(["a", "b", "c"])[rows // 2 % 3], rows // 7 % 4
    observations = {"x": x, "site": site, "count": count, "fixed": np.full(1200, 0.1)}
    assert error(observations, x + 2 * (site == "b") + count) < 0.01


def test_it_learns_a_slope_that_depends_on_a_flag():
    x, flag = normal(2000), np.arange(2000) // 2 % 2
    assert error(np.column_stack([x, flag]), x * (2 * flag - 1)) < 0.15


def test_it_is_indifferent_to_units_and_constant_columns():
    def bent(positions, steps):
        return np.sin(2 * positions)

    logs = walk_logs("line", reward=bent, ending="no finals")
    x = logs.observations
    plain = evaluate(logs, target)
    assert_covers(plain, walk_truth("line", bent), width=2)
    for observations in 1e6 * x + 1e8, 1e-8 * x, np.column_stack([x, np.full(len(x), 0.1)]):
        report = evaluate(replace(logs, observations=observations), target)
        assert report.value == pytest.approx(plain.value, abs=0.1 * plain.stderr)


def test_it_does_not_diverge_where_the_state_does():
    logs = walk_logs("line", 50, lambda x, _: np.tanh(x), length=30, ending="no finals")
    logs = replace(logs, observations=logs.observations * 1.5**logs.steps)
    report = evaluate(logs, target, estimators="drl-pooled", horizon=300)
    assert abs(report.value) <= 300 * 1.5  # the rewards, and room for their tails


def test_one_wild_reading_in_an_idle_column_does_not_move_the_value():
    logs = walk_logs("line", ending="no finals")
    observations = np.column_stack([logs.observations, normal(logs.n_steps)])
    observations[5, 1] = 1e6
    report = evaluate(replace(logs, observations=observations), target)
    assert report.value == pytest.approx(walk_truth("line"), abs=1.5)


def test_boosting_picks_out_the_columns_that_matter():
    x = normal(800, 12)
    rewards = 1.0 * (np.abs(x[:, 3]) > 0.7)
    assert error(x, rewards, "boosting:trees=15") < 0.4 < 0.9 < error(x, rewards, "linear")


def test_boosting_fits_few_rows():
    logs = walk_logs("line", 25, length=2)
    assert np.isfinite(evaluate(logs, target, estimators="dr", q="boosting").value)


def test_a_study_is_adjusted_for_a_curve_in_one_of_many_covariates():
    effects = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        seen = rng.normal(size=(1600, 9))
        curve = seen[:, 0] ** 2 - 1
        logs = Trajectories(
            observations=seen,
            actions=1 * (rng.logistic(size=1600) < 0.35 * curve - 1),
            rewards=0.18 * curve + rng.normal(size=1600),
            offsets=np.arange(1601),
            terminated=np.zeros(1600, bool),
        )
        comparison = compare(logs, {"treat": [0.0, 1.0], "wait": [1.0, 0.0]})
        effects.append(comparison.difference("treat", "wait").value)
    # There is no effect, and the mean's standard error is 0.03.
    assert abs(np.mean(effects)) < 0.06


def test_the_estimated_behaviour_follows_such_a_curve_too():
    rng = np.random.default_rng(0)
    seen = rng.normal(size=(3000, 14))
    curve = seen[:, :6] ** 2 @ np.full(6, 0.2) - 1.2
    actions = 1 * (rng.logistic(size=3000) < curve)
    logs = replace(one_step(seen, curve, actions), log_propensities=None)
    # The curve averages 0, and 0.2 among the treated.
    assert abs(evaluate(logs, [0.0, 1.0], estimators="wis").value) < 0.05
