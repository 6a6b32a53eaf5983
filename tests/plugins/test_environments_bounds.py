"""Exact values and bounds against an enumeration of every episode of a tiny process."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opereg_plugins.environments.mdp import MDP
from opereg_plugins.environments.ring import Ring
from opereg_plugins.environments.tabular import Tabular


@dataclass(frozen=True, kw_only=True)
class Tiny(Tabular):
    """Two states and actions. Next states repeat with other rewards, and some outcomes end."""

    table: dict
    behavior: np.ndarray = None
    target: np.ndarray = None

    @property
    def dynamics(self):
        return MDP.from_table(self.table, [0.3, 0.7])


def tiny(seed, **options):
    rng = np.random.default_rng(seed)

    def outcomes():
        columns = rng.dirichlet([2] * 3), rng.integers(2, size=3), rng.normal(size=3), [0, 0, 1]
        return list(zip(*columns, strict=True))

    table = {state: {action: outcomes() for action in range(2)} for state in range(2)}
    behavior, target = rng.dirichlet([2, 2], (2, 2))
    return Tiny(table=table, **{"behavior": behavior, "target": target, **options})


def episodes(env, policy):
    """Every (probability, steps) of `policy`; a step is (s, a, s', reward, ended)."""

    def onward(state, t):
        for action in range(2):
            for probability, following, reward, ended in env.table[state][action]:
                rests = [(1, [])] if ended or t + 1 == env.horizon else onward(following, t + 1)
                for rest_probability, rest in rests:
                    step = state, action, following, reward, ended
                    yield policy[state, action] * probability * rest_probability, [step, *rest]

    return [
        (p * probability, steps)
        for s, p in enumerate([0.3, 0.7])
        for probability, steps in onward(s, 0)
    ]


def visits(env, policy):
    totals = defaultdict(float)
    for probability, steps in episodes(env, policy):
        for t, (state, action, *_) in enumerate(steps):
            totals[t, state, action] += probability
    return totals


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 4), st.sampled_from([1.0, 0.9, 0.3]))
def test_bounds_are_the_variances_of_the_efficient_scores(seed, horizon, gamma):
    env = tiny(seed, horizon=horizon, gamma=gamma)
    value = sum(
        probability * sum(gamma**t * step[3] for t, step in enumerate(steps))
        for probability, steps in episodes(env, env.target)
    )
    wanted, logged = visits(env, env.target), visits(env, env.behavior)

    def v(t, state):
        return sum(env.target[state, a] * q(t, state, a) for a in range(2)) if t < horizon else 0

    @cache
    def q(t, state, action):
        return sum(
            probability * payoff(t, *outcome) for probability, *outcome in env.table[state][action]
        )

    def payoff(t, following, reward, ended):
        return reward + (0 if ended else gamma * v(t + 1, following))

    variances = np.zeros(3)
    for probability, steps in episodes(env, env.behavior):
        scores, cumulative_ratio = np.full(3, v(0, steps[0][0])), 1.0
        for t, (s, a, *outcome) in enumerate(steps):
            cumulative_ratio *= env.target[s, a] / env.behavior[s, a]
            residuals = [gamma**k * (payoff(k, *outcome) - q(k, s, a)) for k in range(horizon)]
            all_logged = sum(logged[k, s, a] for k in range(horizon))
            scores += [
                cumulative_ratio * residuals[t],
                wanted[t, s, a] / logged[t, s, a] * residuals[t],
                sum(wanted[k, s, a] * residuals[k] for k in range(horizon)) / all_logged,
            ]
        variances += probability * (scores - value) ** 2
    assert env.truth().value == pytest.approx(value, abs=1e-12)
    np.testing.assert_allclose(env.bounds(), variances, rtol=1e-10)


@pytest.mark.parametrize("horizon", [3, math.inf])
def test_no_bound_is_finite_where_the_target_takes_an_action_never_logged(horizon):
    one_sided = np.array([[1.0, 0.0], [0.5, 0.5]])
    options = {"horizon": horizon, "gamma": 0.9, "behavior": one_sided}
    assert tiny(0, **options).bounds() == (math.inf,) * 3
    assert math.isfinite(tiny(0, target=one_sided, **options).bounds().pooled)


def test_only_the_nmdp_bound_grows_exponentially_in_the_horizon():
    short, middle, long = (Ring(horizon=horizon).bounds() for horizon in (40, 80, 120))
    growth = (0.8**2 / 0.6 + 0.2**2 / 0.4) ** 40  # E[eta^2], the same in every state
    assert middle.nmdp / short.nmdp == pytest.approx(growth, rel=0.01)
    assert long.nmdp / middle.nmdp == pytest.approx(growth, rel=0.01)
    assert long.mdp - middle.mdp == pytest.approx(middle.mdp - short.mdp)
