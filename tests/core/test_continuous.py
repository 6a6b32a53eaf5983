import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from opereg import ContinuousPolicy, InputError, Policy, as_policy, with_noise
from opereg.data.policies.distributions import Normal, Squashed

SEEN = np.array([0.0, 1.0, 2.0])


def density(distribution, action):
    return np.exp(distribution.log_density(np.array([[action]])))[0]


def test_a_clipped_normal_has_its_tails_on_the_bounds():
    actions = np.array([[-1, 0.5], [0.2, 3], [-1, 3], [1.1, 0]])
    normal = Normal(np.full((4, 2), 0.5), np.array([1.0, 2.0]), -1, np.array([1, 3]))
    one, two = stats.norm(0.5, 1), stats.norm(0.5, 2)
    expected = [one.cdf(-1) * two.pdf(0.5), one.pdf(0.2) * two.sf(3), one.cdf(-1) * two.sf(3), 0]
    assert np.allclose(np.exp(normal.log_density(actions)), expected, rtol=1e-12)


def test_a_bound_in_single_precision_is_the_bound():
    normal = Normal(np.array([[1000.0]]), 1.0, 999.9, 1000.1)
    assert density(normal, float(np.float32(1000.1))) == pytest.approx(stats.norm.sf(0.1), 1e-3)


@pytest.mark.parametrize("mean", [0.3, 7.0])
def test_a_squashed_density_and_its_saturated_mass_sum_to_1(mean):
    squashed = Squashed(Normal(np.array([[mean]]), 1.5), -2, 2)
    limit = np.arctanh(1 - 1e-6)
    inside, _ = integrate.quad(
        lambda raw: density(squashed, 2 * np.tanh(raw)) * 2 / np.cosh(raw) ** 2, -limit, limit
    )
    assert inside + density(squashed, -2) + density(squashed, 2) == pytest.approx(1, abs=1e-6)
    assert density(squashed, 2) == pytest.approx(stats.norm(mean, 1.5).sf(limit))
    assert density(squashed, 2.001) == 0


def test_draws_take_each_slice_once_and_parts_are_independent():
    draws = Normal(np.zeros((3, 2)), 1.0).draw(np.random.default_rng(0), 1000)
    slices = np.sort((stats.norm.cdf(draws) * 1000).astype(int), axis=1)
    assert (slices == np.arange(1000)[:, None]).all()
    assert abs(np.corrcoef(draws[0].T)[0, 1]) < 0.1


@pytest.mark.parametrize("wrap", [lambda normal: normal, Squashed])
def test_actions_of_another_width_are_refused(wrap):
    with pytest.raises(InputError, match=r"\(3, 2\).*\(3, 1\)"):
        wrap(Normal(np.zeros((3, 2)), 1.0)).log_density(np.zeros((3, 1)))


class Shaky:
    """Gives (n,) actions, in one array that it reuses."""

    out = np.zeros(3)

    def sample(self, seen, rng, step):
        self.out[:] = rng.normal(seen + step)
        return self.out

    def log_prob(self, seen, actions, step):
        return stats.norm.logpdf(actions, seen + step)


def test_a_users_sampler():
    policy = as_policy(Shaky())
    distribution = policy(SEEN, np.ones(3))
    assert policy.depends_on == "step"
    assert np.allclose(distribution.draw(np.random.default_rng(0), 999).std(axis=1), 1, atol=0.1)
    assert np.allclose(distribution.log_density(SEEN[:, None]), stats.norm.logpdf(1))
    with pytest.raises(InputError, match="random already"):
        with_noise(policy, 0.1)(SEEN, np.ones(3))


def test_noise_gives_a_density_and_the_function_runs_once():
    calls = []
    policy = with_noise(lambda seen: calls.append(1) or 2 * seen, 0.5, high=4)
    distribution = policy(SEEN)
    assert distribution.draw(np.random.default_rng(0), 50).shape == (3, 50, 1)
    peak = stats.norm.pdf(0, scale=0.5)
    assert np.allclose(np.exp(distribution.log_density(2 * SEEN[:, None])), [peak, peak, 0.5])
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda seen: seen[:1], "one action"), (lambda seen: seen * np.nan, "finite")],
)
def test_bad_actions_are_refused(function, message):
    with pytest.raises(InputError, match=message):
        ContinuousPolicy(function, "mine")(SEEN)


def test_a_data_frame_is_no_sampler():
    assert isinstance(as_policy(pd.DataFrame({"state": [0], "0": [0.5], "1": [0.5]})), Policy)
