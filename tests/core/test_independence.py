"""A result depends on the logs, the policy, the settings and the seed, and on nothing else."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import opereg
import tiny_mdp as mdp
from drifting_walk import target, walk_logs
from opereg.components.registry import component
from opereg.engine import source, subsample
from opereg.plugin import Finding, Tags
from opereg.score import mean_score


@pytest.fixture
def long_logs(monkeypatch):
    """Makes logs of a few thousand steps long ones: subsampled, and scored in blocks."""
    monkeypatch.setattr(subsample, "STEPS", 600)
    monkeypatch.setattr(subsample, "EPISODES", 100)
    monkeypatch.setattr(source, "BLOCK_STEPS", 1000)


def headline(report):
    return report.to_dict()["estimates"][report.estimator]


def by_sign(observations):
    return np.eye(2)[(observations > 0) * 1]


def by_history(observations, history):
    return target(observations)


@pytest.mark.parametrize("kind", ["cells", "line"])
@pytest.mark.parametrize("propensities", [True, False])
def test_other_policies_change_nothing(kind, propensities):
    logs = walk_logs(kind, reward=lambda x, _: np.sin(2 * x))
    logs = logs if propensities else replace(logs, log_propensities=None)
    flipped = opereg.Policy(lambda x: target(x)[:, ::-1], "flipped", np.array([1, 0]))
    policies = {"history": by_history, "greedy": by_sign, "flipped": flipped, "target": target}
    together = opereg.compare(logs, policies)
    for name, policy in policies.items():
        assert headline(together[name]) == headline(opereg.evaluate(logs, policy))


def test_an_estimated_logger_is_fitted_with_each_target_as_a_hint():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 2))

    def inside(x):
        return 0.1 + 0.8 * np.eye(2)[(np.abs(x).sum(axis=1) < 1.5) * 1]

    actions = (rng.random(1500) < inside(x)[:, 1]) * 1
    logs = {"observations": x, "actions": actions, "rewards": x[:, 0] ** 2 * actions}
    logs["terminals"] = np.ones(1500, bool)
    together = opereg.compare(logs, {"uniform": "uniform", "inside": inside})
    assert headline(together["inside"]) == headline(opereg.evaluate(logs, inside))


def test_other_policies_change_nothing_with_continuous_actions():
    task = component("environment", "linear-quadratic:horizon=4")
    logs = task.collect(80)
    wild = opereg.uniform(np.full(logs.actions.shape[1], 3.0), 5.0)
    together = opereg.compare(logs, {"wild": wild, "target": task.target})
    assert headline(together["target"]) == headline(opereg.evaluate(logs, task.target))


@pytest.mark.parametrize(
    "company",
    [
        {"by": lambda first: first > 0},
        {"risk": True, "bounds": True, "sensitivity": True},
        {"estimators": ["auto", "magic", "dr"]},
    ],
    ids=["subgroups", "analyses", "estimators"],
)
def test_what_cannot_stream_does_not_move_the_headline_of_long_logs(long_logs, company):
    logs = walk_logs("line", 400)
    alone = opereg.evaluate(logs, target)
    assert headline(opereg.evaluate(logs, target, **company)) == headline(alone)


def test_another_estimators_propensities_do_not_move_a_verdict():
    logs = replace(mdp.sampled_logs(600), log_propensities=None)
    alone, both = (
        opereg.evaluate(logs, mdp.TARGET, estimators=names)
        for names in (["drl-pooled"], ["drl-pooled", "wdr"])
    )
    assert headline(both) == headline(alone) and alone.verdict == "reliable"
    assert [finding.code for finding in both["wdr"].findings] == ["estimated-propensities"]


@dataclass(frozen=True)
class DoubtsTheLastEpisode:
    field: str
    tags = Tags(streams=True)

    def needs(self, sample):
        return []

    def estimate(self, sample, nuisances):
        doubt = Finding("last", "caution", "Odd.") if self.field == "findings" else "Odd."
        doubts = {self.field: (doubt,) * (399 in sample.ids)}
        return replace(mean_score(sample, sample.rewards), **doubts)


@pytest.mark.parametrize(("field", "code"), [("findings", "last"), ("notes", "note")])
def test_a_doubt_about_the_last_block_is_kept(long_logs, field, code):
    report = opereg.evaluate(
        walk_logs("cells", 400), target, estimators=DoubtsTheLastEpisode(field)
    )
    assert report.verdict == "caution"
    assert report.to_dict()["findings"] == [
        {"code": code, "severity": "caution", "message": "Odd."}
    ]


def test_each_target_is_tested_for_confounding_on_its_own_ratios():
    task = component("environment", "confounded")
    logs, policies = task.collect(300), {"uniform": "uniform", "target": task.target}
    logs = replace(logs, log_propensities=np.log(np.where(logs.rewards > 1, 0.6, 0.4)))
    together = opereg.compare(logs, policies)
    found = [headline(together[name]) for name in policies]
    assert found == [headline(opereg.evaluate(logs, it)) for it in policies.values()]
    assert len({it["diagnostics"]["z of confounding"] for it in found}) == 2
