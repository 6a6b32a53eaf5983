"""Every built-in passes the checks that third parties are given."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

from opereg.components.registry import specs
from opereg.plugin import count
from opereg.testing import check_adapter, check_environment, check_estimator, check_learner
from opereg_plugins.learners.given import Given
from tiny_mdp import TARGET, sampled_logs

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = {"boosting": ":trees=3", "neural": ":epochs=1,width=4"}
EXTRAS = {"neural": "torch", "icu-sepsis": "icu_sepsis"}
WITH_OPTIONS = [
    *(f"{name}:clip=1.1" for name in ("pdis", "dr", "drl", "mis", "mrdr", "magic")),
    *("wdr:shrink=2", "drl:switch=1.2", "dm:markov=false", "drl-lagged:k=1"),
]


def built_in(kind):
    def needs_extra(name):
        missing = name in EXTRAS and importlib.util.find_spec(EXTRAS[name]) is None
        return pytest.mark.skipif(missing, reason="needs an extra")

    # The control tasks are slow to simulate: test_environments_control.py checks shorter ones.
    entries = [it for it in specs(kind) if it.built_in and ".control." not in it.target]
    return [pytest.param(it.name, marks=needs_extra(it.name)) for it in entries]


def known(states, actions=None):
    return np.tile([0.5, 1.5], (count(states), 1)) if actions is None else 1 + actions[:, 0] ** 2


def passed(outcomes):
    return {outcome.check for outcome in outcomes if outcome.status == "passed"}


@pytest.mark.parametrize("name", [*built_in("estimator"), *WITH_OPTIONS])
def test_estimators(name):
    assert {"influence", "light-import"} <= passed(check_estimator(name))


@pytest.mark.parametrize("name", [*built_in("learner"), "tabular:pool=true", "tabular:history=1"])
def test_learners(name):
    learner = Given(known) if name == "given" else name + QUICK.get(name, "")
    assert "predictions" in passed(check_learner(learner))


@pytest.mark.parametrize("name", built_in("environment"))
def test_environments(name):
    assert "truth" in passed(check_environment(f"{name}:rollouts=500"))


def test_an_environment_with_cuts_and_no_horizon():
    check_environment("ring:horizon=inf,gamma=0.8,cuts=0.1,propensities=false")


@pytest.mark.parametrize("name", built_in("adapter"))
def test_adapters(name, tmp_path):
    logs = sampled_logs(20)
    ends = np.diff(logs.episodes, append=-1) != 0
    flat = {key: getattr(logs, key) for key in ("observations", "actions", "rewards")}
    np.savez(tmp_path / "logs.npz", **flat, terminals=ends)
    np.save(tmp_path / "policy.npy", TARGET)
    samples = {
        "arrays": [tmp_path / "logs.npz", {**flat, "terminals": ends}],
        "table": [EXAMPLES / "frozen_lake.csv", logs.to_frame()],
        "policy-table": [EXAMPLES / "frozen_lake_policy.csv", tmp_path / "policy.npy"],
    }
    outcomes = check_adapter(name, samples.get(name, ()))
    assert ("refuses-damaged-files" in passed(outcomes)) == (name in samples)
