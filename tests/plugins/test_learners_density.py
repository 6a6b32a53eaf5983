"""The fitted density of continuous actions, against the one that drew them."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import opereg
from opereg.components.registry import component
from opereg.data.policies.distributions import Normal, Squashed

STEPS = 5


def linear(x):
    return 0.5 * x[:, :1] - 0.3 * x[:, 1:]


def drawn_from(distribution, rng):
    actions = distribution.draw(rng, 1)[:, 0]
    return actions, distribution.log_density(actions)


def mixed(first, second, share, rng, n):
    actions = np.where(
        rng.random((n, 1)) < share, first.rvs((n, 1), rng), second.rvs((n, 1), random_state=rng)
    )
    return actions, np.log(share * first.pdf(actions) + (1 - share) * second.pdf(actions))[:, 0]


def correlated(x, rng):
    noise = stats.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]])
    errors = noise.rvs(len(x), rng)
    return x + errors, noise.logpdf(errors)


def heavy(x, rng):
    errors = rng.standard_t(4, (len(x), 1))
    return linear(x) + errors, stats.t(4).logpdf(errors[:, 0])


BEHAVIORS = {
    "linear": lambda x, rng: drawn_from(Normal(linear(x), 0.7), rng),
    "tiny units": lambda x, rng: drawn_from(Normal(5 + linear(x) / 1e4, 1e-4), rng),
    "curved": lambda x, rng: drawn_from(Normal(np.sin(2 * x[:, :1]), 0.5), rng),
    "jumping": lambda x, rng: drawn_from(Normal(np.sign(x[:, :1]), 0.7), rng),
    "varying": lambda x, rng: drawn_from(Normal(linear(x), np.exp(0.4 * x[:, :1])), rng),
    "squashed": lambda x, rng: drawn_from(Squashed(Normal(linear(x), 0.8), -2, 2), rng),
    "uniform": lambda x, rng: (rng.uniform(-2, 2, x.shape), np.full(len(x), -np.log(16))),
    "exploring": lambda x, rng: mixed(
        stats.norm(linear(x), 0.2), stats.uniform(-3, 6), 0.7, rng, len(x)
    ),
    "two modes": lambda x, rng: mixed(
        stats.norm(linear(x) + 1, 0.4), stats.norm(-1.5, 0.5), 0.6, rng, len(x)
    ),
    "correlated": correlated,
    "heavy": heavy,
}


@dataclass(frozen=True)
class Keeper:
    """An estimator that keeps the held-out log densities."""

    kept: list

    def needs(self, sample):
        return ["behavior"]

    def estimate(self, sample, nuisances):
        self.kept.append(nuisances["behavior"].log_propensities)
        return opereg.Estimate(0.0, np.zeros(sample.n_episodes))


def log_errors(name, episodes=800, **settings):
    """The true log density less the fitted one, at each logged action."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(episodes * STEPS, 2))
    actions, truth = BEHAVIORS[name](x, rng)
    logs = opereg.Trajectories(
        observations=x,
        actions=actions,
        rewards=x[:, 0],
        offsets=np.arange(episodes + 1) * STEPS,
        terminated=np.ones(episodes, bool),
    )

    def target(seen):
        return Normal(np.zeros((len(seen), actions.shape[1])), 0.3)

    keeper = Keeper([])
    opereg.evaluate(logs, target, estimators=[keeper], **{"folds": 5} | settings)
    return truth - keeper.kept[0]


@pytest.mark.parametrize("name", BEHAVIORS)
def test_the_density_is_close_and_never_far_too_small(name):
    errors = log_errors(name)
    assert abs(errors.mean()) < 0.04  # the Kullback-Leibler divergence
    if name != "jumping":  # trees misplace a jump a little, and the few rows there are far off
        assert np.exp(errors).mean() == pytest.approx(1, abs=0.05)
        assert np.exp(errors).max() < 25


@pytest.mark.parametrize("episodes", [5, 15])
def test_tiny_logs_get_a_finite_density(episodes):
    assert np.isfinite(log_errors("correlated", episodes)).all()


def test_threads_give_the_same_density():
    assert np.array_equal(log_errors("jumping", 100), log_errors("jumping", 100, n_jobs=2))


def test_the_default_does_as_well_without_propensities():
    reports = []
    for name in "pendulum", "pendulum:propensities=false":
        task = component("environment", name)
        reports.append(opereg.evaluate(task.collect(200, 0), task.target, estimators=["drl"]))
    known, fitted = (report.estimates["drl"] for report in reports)
    assert abs(fitted.value - known.value) < known.stderr


def test_discrete_actions_are_refused():
    task = component("environment", "frozen-lake")
    with pytest.raises(opereg.InputError, match="Use the classifier"):
        opereg.evaluate(task.collect(20, 0), task.target, behavior="density", estimators=["is"])
