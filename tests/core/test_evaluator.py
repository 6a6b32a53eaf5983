"""An `Evaluator` gives what `evaluate` gives, does shared work once, and keeps no policy."""

import gc
import math
import weakref
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

import opereg
from drifting_walk import walk_logs
from opereg.engine import source, subsample
from opereg.plugin import Memo


class Training:
    """A policy that changes in place."""

    follow = 0.5

    def __call__(self, x):
        return np.where((x > 0)[:, None], [1 - self.follow, self.follow], 0.5)


def entries(held):
    """How many things these memos hold, at any depth."""
    if isinstance(held, Memo):
        return len(held._values) + entries(held._values)
    if isinstance(held, dict):
        return entries(tuple(held.values()))
    return sum(map(entries, held)) if isinstance(held, tuple) else 0


NETWORKS = {"estimators": "dr", "behavior": "neural:epochs=1", "q": "linear", "folds": 2}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("cells", {}),
        ("cells", {"extras": True, "repeats": 2}),
        ("line", {}),
        ("line", {"horizon": math.inf, "gamma": 0.8}),
        ("line", NETWORKS),
    ],
)
@pytest.mark.parametrize("propensities", [True, False])
def test_each_report_is_a_fresh_one_and_nothing_piles_up(kind, settings, propensities):
    if settings is NETWORKS:
        pytest.importorskip("torch")
    logs, policy, held = walk_logs(kind, 100), Training(), set()
    logs = logs if propensities else replace(logs, log_propensities=None)
    evaluator, values = opereg.Evaluator(logs, **settings), set()
    for policy.follow in 0.3, 0.8:
        report = evaluator.evaluate(policy)
        held.add(entries(evaluator._shared))
        values.add(report.value)
    assert report.to_dict() == opereg.evaluate(logs, policy, **settings).to_dict()
    assert (len(held), len(values)) == (1, 2)


@dataclass(frozen=True, eq=False)
class Costly:
    """A learner of q = 0 that notes each time that it does its shared work."""

    done: list = field(default_factory=list)
    tags = opereg.plugin.Tags(streams=True)

    def choose(self, role, sample):
        sample.of_block(Costly, lambda block: self.done.append(("block", block.n_episodes)))
        return self

    def fit_q(self, fold):
        fold.train.of_block(Costly, lambda _: self.done.append("again"))
        fold.sample.for_all_targets(Costly, lambda: self.done.append("all"))
        return lambda it: opereg.Values(np.zeros(it.n_steps), np.zeros(len(it.points)))


@pytest.mark.parametrize("repeats", [1, 2])
@pytest.mark.parametrize("length", ["short", "subsampled", "in blocks"])
def test_work_that_reads_no_target_is_done_once(length, repeats, monkeypatch):
    if length != "short":
        monkeypatch.setattr(subsample, "STEPS", 600)
        monkeypatch.setattr(subsample, "EPISODES", 100)
    if length == "in blocks":
        monkeypatch.setattr(source, "BLOCK_STEPS", 1000)
    logs, policy, learner = walk_logs("line", 300), Training(), Costly()
    settings = {"estimators": ["auto", "dr"], "repeats": repeats}
    evaluator = opereg.Evaluator(logs, q=learner, **settings)
    for policy.follow in 0.3, 0.8:
        report = evaluator.evaluate(policy)
    assert learner.done == [("block", 300 if length == "short" else 101), "all"]
    fresh = opereg.evaluate(logs, policy, q=Costly(), **settings)
    assert report.to_dict()["estimates"] == fresh.to_dict()["estimates"]
    opereg.compare(logs, [policy, "uniform"], q=(compared := Costly()), **settings)
    assert compared.done == learner.done


@pytest.mark.parametrize("kind", ["cells", "line"])
def test_neither_the_evaluator_nor_a_report_keeps_a_policy(kind):
    evaluator, policies = opereg.Evaluator(walk_logs(kind, 100)), [Training(), Training()]
    reports, alive = [*map(evaluator.evaluate, policies)], [*map(weakref.ref, policies)]
    policies.clear()
    gc.collect()
    assert [it() for it in alive] == [None] * len(reports)


def test_a_policy_that_is_refused_does_not_spoil_the_next():
    evaluator = opereg.Evaluator(logs := walk_logs("cells", 100))
    with pytest.raises(opereg.InputError):
        evaluator.evaluate([0.5, 0.9])
    assert evaluator.evaluate("uniform").to_dict() == opereg.evaluate(logs, "uniform").to_dict()


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"gama": 1}, "no setting gama"), ({"gamma": 2}, "gamma"), ({"estimators": "dlr"}, "dlr")],
)
def test_bad_settings_are_refused_at_once(settings, words):
    with pytest.raises(opereg.InputError, match=words):
        opereg.Evaluator(walk_logs("cells", 100), **settings)
