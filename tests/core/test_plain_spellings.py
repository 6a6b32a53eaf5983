"""What a user types first either works, or is refused with the fix."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import opereg
from opereg import InputError, evaluate
from opereg.data.policies.distributions import Normal, Squashed

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 1000))


def bandit(actions, rewards):
    return opereg.load(pd.DataFrame({"obs": X, "action": actions, "reward": rewards}))


LOGS = bandit(X + NOISE, -(NOISE**2))


def test_one_number_for_each_observation_needs_no_second_axis():
    spread = np.abs(X) + 1
    flat, actions = Normal(X, spread, low=X - 50), NOISE[:, None]
    assert flat.draw(RNG, 3).shape == (1000, 3, 1)
    assert np.allclose(flat.log_density(actions), norm.logpdf(NOISE, X, spread))
    drawn = Squashed(Normal(X, 1), X, X + 1).draw(RNG, 3)[..., 0] - X[:, None]
    assert ((drawn >= 0) & (drawn <= 1)).all()


class NoGenerator:
    def sample(self, observations):
        return observations


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda seen: Normal(0.0, 1), "a finite mean for each observation"),
        (lambda seen: Normal(seen * np.nan, 1), "mean is nan"),
        (lambda seen: Normal(seen, 0), "deviation is 0.0"),
        (lambda seen: Normal(seen, np.ones((len(seen), 2))), r"deviation has shape \(\d+, 2\)"),
        (lambda seen: norm(seen, 1), "opereg.Normal or opereg.Squashed"),
        (NoGenerator(), r"sample\(observations, rng\)"),
        ("uniform", r"opereg\.uniform\(low, high\)"),
        (lambda seen, history: seen, "--noise.*history always needs them"),
    ],
)
def test_continuous_policies_that_cannot_work_name_the_fix(policy, message):
    with pytest.raises(InputError, match=message):
        evaluate(LOGS, policy)


def test_uniform_is_a_target_and_a_behaviour():
    actions = np.linspace(-2, 2, 1001)[:-1] + 0.002
    logs, wide = bandit(actions, actions), opereg.uniform(-2, 2)
    report = evaluate(logs, opereg.uniform(0, 2), behavior=wide, estimators="is")
    assert report.value == pytest.approx(1)


def test_whole_amounts_can_be_evaluated_as_the_message_says():
    doses = np.round(50 + 10 * NOISE)
    logs = bandit(doses, doses)
    for policy in lambda seen: 0 * seen + 52.5, lambda seen: Normal(0 * seen + 52.5, 1):
        with pytest.raises(InputError, match=r"actions\.astype\(float\)"):
            evaluate(logs, policy)
        amounts = replace(logs, actions=logs.actions.astype(float), action_labels=None)
        assert evaluate(amounts, policy).value == pytest.approx(52.5, abs=0.1)


def test_uniform_invents_no_0_for_parts_numbered_from_1():
    first, second = 1 + np.arange(600) % 2, np.arange(600) % 3
    table = pd.DataFrame({"action_0": first, "action_1": second, "reward": first + second})
    for policy, value in (
        ("uniform", 2.5),
        (np.eye(9)[8], 4),
        (lambda seen: (np.eye(3)[seen + 2], np.eye(3)[seen]), 2),
    ):
        report = evaluate(table.assign(propensity=1 / 6), policy, estimators="is")
        assert report.value == pytest.approx(value)


def test_actions_numbered_from_1_name_the_fix():
    with pytest.raises(InputError, match="column numbers, from 0"):
        evaluate(bandit(1 + (X > 0), X), [0.5, 0.5])


def test_model_files_under_other_names(tmp_path):
    for name in "dqn.zip", "cql.pt":
        (tmp_path / name).write_text("weights")
    with pytest.raises(InputError, match=r"Did you mean .*dqn\.zip"):
        opereg.as_policy(tmp_path / "dqn")
    with pytest.raises(InputError, match=r"algo\.save"):
        opereg.as_policy(tmp_path / "cql.pt")


@pytest.mark.parametrize("deviation", [0, 0.05])
def test_a_deterministic_target_is_trusted_only_near_the_actions_logged_in_its_state(deviation):
    logs = bandit(X + deviation * NOISE, np.exp(-((deviation * NOISE) ** 2)) + 0.3 * X)
    assert evaluate(logs, lambda seen: seen).verdict == "caution"
    for stray in lambda seen: -seen, lambda seen: seen + 10:
        report = evaluate(logs, stray)
        assert (report.verdict, report.interval) == ("unreliable", (-np.inf, np.inf))


def test_so_it_is_on_loose_transitions():
    states = {"observations": X, "next_observations": X[::-1], "initial_observations": X}
    logs = states | {"actions": X + 0.05 * NOISE, "rewards": 1 + 0.3 * X, "terminals": 0 * X}
    assert evaluate(logs, lambda seen: seen, gamma=0.8).verdict != "unreliable"
    assert evaluate(logs, lambda seen: -seen, gamma=0.8).interval == (-np.inf, np.inf)
