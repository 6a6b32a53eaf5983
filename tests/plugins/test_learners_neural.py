"""The neural learner, on the tiny MDP with its states drawn as noisy images and wide vectors."""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

import opereg
import tiny_mdp
from opereg.data.policies.distributions import Normal
from opereg_plugins.learners.neural.learner import Neural
from tiny_mdp import TARGET, assert_all_equal, exact_logs, sampled_logs, values

torch = pytest.importorskip("torch")
QUICK = Neural(width=8, epochs=4)


def images(states, rng, side=12):
    """A bright patch on the left or the right, with channels last."""
    pixels = rng.integers(0, 100, (len(states), side, side, 3), np.uint8)
    pixels[states == 0, 2:8, :4] += 150
    pixels[states == 1, 2:8, -4:] += 150
    return pixels


def on_images(pixels):
    return TARGET[(pixels[:, 2, 0, 0] < 150).astype(int)]


def vectors(states, rng):
    signs = np.resize([1, -1], 2100)
    return (np.outer(2 * states - 1, 4 * signs) + rng.uniform(-3, 3, (len(states), 2100))).astype(
        np.float32
    )


def on_vectors(seen):
    return TARGET[(seen[:, 0] > 0).astype(int)]


def shown(logs, draw):
    rng = np.random.default_rng(0)
    return replace(
        logs,
        observations=draw(logs.observations, rng),
        final_observations=draw(logs.final_observations, rng),
    )


def run(logs, target, learner=QUICK, **settings):
    return opereg.evaluate(logs, target, q=learner, ratio=learner, **{"folds": 2} | settings)


def test_noisy_images_give_the_exact_logs_value():
    estimators = ["dm", "mis", "drl", "drl-pooled"]
    report = run(shown(exact_logs(), images), on_images, estimators=estimators, folds=1)
    assert_all_equal(report, tiny_mdp.truth(), 0.05)


def test_mql_and_mwl_find_the_stationary_value():
    logs = shown(exact_logs(ending=False), images)
    settings = {"gamma": 0.7, "horizon": np.inf, "estimators": tiny_mdp.STATIONARY, "folds": 1}
    assert_all_equal(run(logs, on_images, **settings), tiny_mdp.stationary(0.7, False)[0], 0.1)


@pytest.mark.parametrize("propensities", [True, False])
def test_the_default_is_neural_for_wide_vectors(propensities):
    logs = sampled_logs(300)
    tabular = opereg.evaluate(logs, TARGET, folds=2).estimates["auto"]
    logs = logs if propensities else replace(logs, log_propensities=None)
    report = opereg.evaluate(shown(logs, vectors), on_vectors, folds=2)
    assert "neural" in str(report.to_dict())
    assert abs(values(report)["auto"] - tabular.value) < 1.5 * tabular.stderr


def test_channels_first_dicts_and_encoders_give_the_same_and_leave_torch_alone():
    logs = sampled_logs(60)
    before = torch.get_rng_state(), torch.get_num_threads()
    last = run(shown(logs, images), on_images, estimators=["drl"])
    first = run(
        shown(logs, lambda *given: {"camera": (np.moveaxis(images(*given), 3, 1),)}),
        lambda seen: on_images(np.moveaxis(seen["camera"][0], 1, 3)),
        estimators=["drl"],
        n_jobs=2,
    )
    encoded = run(
        shown(logs, lambda *given: images(*given).reshape(-1, 432)),
        lambda seen: on_images(seen.reshape(-1, 12, 12, 3)),
        replace(QUICK, encoder=lambda seen: seen.reshape(-1, 12, 12, 3)),
        estimators=["drl"],
    )
    assert values(last) == values(encoded) == pytest.approx(values(first), abs=1e-4)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]


@dataclass(frozen=True)
class Keeper:
    """An estimator that keeps the held-out q."""

    kept: list

    def needs(self, sample):
        return ["q"]

    def estimate(self, sample, nuisances):
        self.kept.append(nuisances.q.q)
        return opereg.Estimate(0.0, np.zeros(sample.n_episodes))


def test_an_episodes_rewards_do_not_reach_its_own_q():
    logs, keeper = shown(sampled_logs(60), images), Keeper([])
    own = np.arange(logs.n_steps) < logs.offsets[1]
    for rewards in logs.rewards, np.where(own, 0.7, logs.rewards):
        run(
            replace(logs, rewards=rewards),
            on_images,
            replace(QUICK, pool=True),
            estimators=[keeper],
        )
    assert np.array_equal(keeper.kept[0][own], keeper.kept[1][own])
    assert not np.array_equal(*keeper.kept)


@pytest.mark.parametrize("target", [lambda x: Normal(x[0] / 2, 0.5), lambda x: x[0] / 2])
def test_continuous_actions(target):
    rng, n = np.random.default_rng(0), 1500
    x, actions = rng.normal(size=(2, n, 1))
    logs = opereg.Trajectories(
        observations=(x, rng.choice(["a", "b"], n)),
        actions=actions,
        rewards=(x * actions)[:, 0],
        offsets=np.arange(0, n + 1, 2),
        terminated=np.ones(n // 2, bool),
    )
    assert_all_equal(run(logs, target, estimators=["dm", "drl"]), 1.0, 0.15)


def test_bad_options_and_a_missing_torch_say_what_to_do(monkeypatch):
    logs = shown(sampled_logs(20), vectors)
    with pytest.raises(opereg.InputError, match="cannot use device 'abacus'"):
        run(logs, on_vectors, "neural:device=abacus")
    with pytest.raises(opereg.InputError, match="width"):
        Neural(width=0)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(opereg.InputError, match=r"pip install .*torch"):
        opereg.evaluate(logs, on_vectors)
