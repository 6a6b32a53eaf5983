"""Continuous actions go through the same estimators as discrete ones."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.stats import norm

import opereg
import tiny_mdp as mdp
from covering import covers
from opereg import ContinuousPolicy, InputError, evaluate
from opereg.components.registry import component
from opereg.data.policies.distributions import Normal

TWELFTHS = np.array([[3, 9], [8, 4]]) / 12
QUADRATIC = "kernel:features=0,ridge=0"
GAIN, STEPS = -0.6, 5


@dataclass
class Coin:
    """The tiny MDP's two actions as the numbers 0 and 1, drawn in exact proportion."""

    probabilities: np.ndarray

    def draw(self, rng, count):
        return ((np.arange(count) + 0.5) / count > self.probabilities[:, :1])[..., None] * 1.0

    def log_density(self, actions):
        return np.log(self.probabilities[np.arange(len(actions)), actions[:, 0].astype(int)])


def as_numbers(logs):
    return replace(logs, actions=logs.actions.astype(float))


@pytest.mark.parametrize("estimator", [*mdp.ESTIMATORS, "drl-lagged", "drl-pooled", "auto"])
@pytest.mark.parametrize("cuts", ["none", "random"])
def test_every_estimator_is_exact_on_the_tiny_mdp(estimator, cuts):
    policy = ContinuousPolicy(lambda states: Coin(TWELFTHS[states]), "coin")
    learners = {"q": "linear:ridge=0", "ratio": "histogram"}
    logs = as_numbers(mdp.exact_logs(cuts))
    report = evaluate(logs, policy, gamma=0.9, estimators=estimator, folds=1, **learners)
    truth = (mdp.true_q(0.9, TWELFTHS)[0] * mdp.occupancy(TWELFTHS)[0]).sum()
    assert report.value == pytest.approx(truth, abs=1e-9)


@pytest.mark.parametrize("estimator", mdp.STATIONARY)
def test_stationary_estimators_agree_with_their_discrete_selves(estimator):
    settings = {"gamma": 0.8, "horizon": math.inf, "estimators": estimator, "folds": 1}
    logs, learners = mdp.exact_logs(ending=False), dict.fromkeys(("q", "ratio"), "linear:ridge=0")
    policy = ContinuousPolicy(lambda states: Coin(TWELFTHS[states]), "coin")
    continuous = evaluate(as_numbers(logs), policy, **settings, **learners)
    assert continuous.value == pytest.approx(evaluate(logs, TWELFTHS, **settings).value, abs=1e-8)


def line_logs(n=300, bound=np.inf, drift=0.0, seed=0):
    """s' = 0.8 s + a, and r = -s^2 - a^2 + drift t a, under unit Gaussian actions."""
    rng = np.random.default_rng(seed)
    states, actions = [rng.normal(size=n)], rng.normal(size=(STEPS, n)).clip(-bound, bound)
    for action in actions:
        states.append(0.8 * states[-1] + action)
    seen = np.array(states[:-1])
    rewards = -(seen**2) - actions**2 + drift * np.arange(STEPS)[:, None] * (actions + 1)
    flat = actions.T.reshape(-1, 1)
    return opereg.Trajectories(
        observations=seen.T.reshape(-1, 1),
        actions=flat,
        rewards=rewards.T.ravel(),
        offsets=np.arange(n + 1) * STEPS,
        terminated=np.zeros(n, bool),
        final_observations=states[-1][:, None],
        log_propensities=Normal(0 * flat, 1.0, -bound, bound).log_density(flat),
    )


def steer(observations):
    return GAIN * observations


def steered_value(logs, drift=0.0):
    states = logs.observations[logs.steps == 0] * (0.8 + GAIN) ** np.arange(STEPS)
    rewards = -(1 + GAIN**2) * states**2 + drift * np.arange(STEPS) * (GAIN * states + 1)
    return rewards.sum(axis=1).mean()


@pytest.mark.parametrize("estimator", ["auto", "drl-pooled", "drl", "dm"])
def test_a_deterministic_target_needs_no_ratio(estimator):
    logs = line_logs()
    report = evaluate(logs, steer, estimators=estimator, q=QUADRATIC)
    assert report.value == pytest.approx(steered_value(logs), abs=1e-6)
    assert any("target is deterministic" in note for note in report.notes)


def test_a_deterministic_target_is_not_pooled_over_steps_that_differ():
    logs = line_logs(1000, drift=1.0)
    report = evaluate(logs, steer)
    assert "Chose drl;" in report.notes[0]
    assert report.value == pytest.approx(steered_value(logs, 1.0), abs=0.01)


def test_balanced_weights_correct_a_wrong_q():
    logs = line_logs(4000)
    report = evaluate(logs, steer, estimators="drl", q=lambda s, a: a[:, 0], ratio="adaptive")
    assert abs(report.value - steered_value(logs)) < 2 * report.stderr < 1
    assert abs(steer(logs.observations[logs.steps == 0]).mean() - steered_value(logs)) > 1


@pytest.mark.parametrize("estimator", [*mdp.NON_MARKOV, "drl-lagged"])
def test_weighting_refuses_a_deterministic_target_and_names_the_way_out(estimator):
    with pytest.raises(InputError, match=r"cannot run.*deterministic.*with_noise"):
        evaluate(line_logs(20), steer, estimators=estimator)


def test_a_smoothed_target_is_weighed_by_its_kernel():
    logs = line_logs()
    log_ratios = norm.logpdf(logs.actions, steer(logs.observations), 0.7) - norm.logpdf(
        logs.actions
    )
    weights = np.exp(log_ratios.reshape(-1, STEPS).cumsum(axis=1))
    report = evaluate(logs, opereg.with_noise(steer, 0.7), estimators="pdis")
    assert report.value == pytest.approx(weights.ravel() @ logs.rewards / logs.n_episodes)


class Clipped:
    """Clips its samples, and as most libraries do, gives the density from before clipping."""

    def sample(self, observations, rng):
        return rng.normal(steer(observations)).clip(-1, 1)

    def log_prob(self, observations, actions):
        return norm.logpdf(actions, steer(observations)).sum(axis=1)


def test_point_masses_are_weighed_as_masses():
    policy = ContinuousPolicy(lambda seen: Normal(steer(seen), 1.0, -1, 1), "clipped")
    report = evaluate(line_logs(2000, bound=1), policy, estimators=["auto", "wpdis"])
    assert report.overlap.mean_ratio == pytest.approx(1, abs=0.02)
    assert abs(report.value - report["wpdis"].value) < 3 * report["wpdis"].stderr


@pytest.mark.parametrize("bound", [1, np.inf])
def test_a_density_is_never_taken_for_a_point_mass(bound):
    logs = line_logs(2000, bound=bound)
    with pytest.raises(InputError, match="pile up on a bound"):
        evaluate(logs, Clipped(), estimators="pdis")
    rng, states, truth = np.random.default_rng(0), logs.observations[logs.steps == 0], 0.0
    states = np.repeat(states, 20, axis=0)
    for _ in range(STEPS):
        actions = Clipped().sample(states, rng)
        truth, states = truth - np.mean(states**2 + actions**2), 0.8 * states + actions
    assert evaluate(logs, Clipped()).value == pytest.approx(truth, abs=0.15)


@pytest.mark.parametrize("q", [None, "adaptive"])
def test_actions_far_outside_the_logs_get_no_bound(q):
    report = evaluate(line_logs(), lambda seen: 0 * seen + 8, q=q)
    assert (report.verdict, report.interval) == ("unreliable", (-math.inf, math.inf))


def test_a_policy_is_called_once_for_each_observation():
    logs, seen = line_logs(50), []

    def counted(observations):
        seen.append(len(observations))
        return Normal(steer(observations), 0.8)

    evaluate(logs, counted, q="adaptive")
    *probes, whole = seen  # small batches first show that it does not draw at random
    assert whole == logs.n_steps + logs.n_episodes and sum(probes) <= whole


def test_the_kinds_of_action_must_match():
    with pytest.raises(InputError, match="discrete actions, but the logged actions are continuous"):
        evaluate(line_logs(20), opereg.as_policy([0.5, 0.5]))
    with pytest.raises(InputError, match="continuous actions, but the logged actions are discrete"):
        evaluate(mdp.sampled_logs(), Clipped())


@pytest.mark.parametrize("q", [None, "sklearn"])
def test_the_linear_quadratic_task_is_covered(q):
    task = component("environment", "linear-quadratic:horizon=5")
    report = evaluate(task.collect(400, 0), task.target, q=q, level=0.999)
    assert report.interval[0] < task.truth().value < report.interval[1] < report.interval[0] + 6


def test_predictions_for_each_logged_step_fill_the_q_role():
    logs = mdp.exact_logs()
    predictions = mdp.true_q()[logs.steps, logs.observations]
    report = evaluate(logs, mdp.TARGET, estimators="dm", q=predictions)
    assert report.value == pytest.approx(mdp.truth(), abs=1e-12)


@pytest.mark.parametrize("propensities", [True, False])
def test_a_kink_that_features_miss_is_in_a_bandit_s_interval(propensities):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 1))
    a = rng.normal(0.5 * x)
    arrays = {"observations": x, "actions": a, "terminals": np.ones(len(x), bool)}
    arrays["rewards"] = (np.sin(2 * a) + np.abs(a - x))[:, 0] - 2 * np.abs(a[:, 0] - 0.5)
    if propensities:
        arrays["propensities"] = norm.pdf(a, 0.5 * x)[:, 0]
    report = evaluate(arrays, lambda seen: 0 * seen + 0.5)
    assert report.verdict == "caution"
    assert report.value == pytest.approx(np.sin(1) + np.abs(0.5 - x).mean(), abs=0.1)
    assert covers(report.interval, np.sin(1) + np.abs(0.5 - x).mean())
