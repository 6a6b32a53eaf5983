"""Other people's estimators and learners, named in the default's options."""

from dataclasses import dataclass

import numpy as np
import pytest

import tiny_mdp as mdp
from covering import covers
from drifting_walk import target, walk_logs, walk_truth
from opereg import Estimate, InputError, evaluate
from opereg.components.registry import component
from opereg.plugin import Tags
from opereg_plugins.estimators.auto.estimator import Auto


@dataclass(frozen=True)
class Knows:
    """Gives `value`, with a standard error of about 0.01."""

    value: float
    tags: Tags

    def needs(self, sample):
        return []

    def estimate(self, sample, nuisances):
        noise = np.random.default_rng(0).normal(size=sample.n_episodes)
        return Estimate(self.value, 0.01 * np.sqrt(len(noise)) * noise)


POOLS = Tags(markov=True, fixed_dynamics=True)


def test_a_more_precise_peer_is_chosen():
    truth = walk_truth("cells")
    report = evaluate(walk_logs("cells"), target, estimators=Auto(Knows(truth, POOLS)))
    assert report.value == truth and "Chose Knows" in report.notes[0]


@pytest.mark.parametrize(
    ("name", "tags"), [("seasons", POOLS), ("hidden-state", Tags(markov=True))]
)
def test_it_is_held_to_the_assumptions_that_it_declares(name, tags):
    task = component("environment", name)
    joined = Auto(Knows(task.truth().value, tags))
    report = evaluate(task.collect(seed=0), task.target, estimators=joined)
    assert "Chose Knows" not in report.notes[0] and "Knows" in report.notes[0]


def test_one_that_assumes_less_can_overrule_the_built_ins():
    logs = walk_logs("cells")
    value = evaluate(logs, target).value + 4
    report = evaluate(logs, target, estimators=Auto(Knows(value, Tags())))
    assert report.value == value and covers(report.interval, walk_truth("cells"))


def test_the_learner_with_the_narrower_interval_wins():
    logs = walk_logs("line")
    poor = evaluate(logs, target, q="linear:ridge=1e9")
    joined = evaluate(logs, target, q="linear:ridge=1e9", estimators="auto:learners=linear")
    assert joined.interval == evaluate(logs, target, q="linear", ratio="linear").interval
    assert np.ptp(joined.interval) < np.ptp(poor.interval)
    assert "narrowest interval was with linear" in joined.notes[0]


def test_a_learner_that_loses_changes_nothing_but_is_shown():
    logs = mdp.sampled_logs()
    plain, joined = (
        evaluate(logs, mdp.TARGET, estimators=name)
        for name in ("auto", "auto:learners=linear:ridge=1000 linear:ridge=1e6")
    )
    assert joined.value == plain.value
    assert "value with linear:ridge=1000" in joined[joined.estimator].diagnostics


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("learners=counts", "cannot fill the role q"),
        ("estimators=mql", "unending return"),
        ("estimators=auto", "needs of its own"),
        ("learners=tabulr", "Did you mean tabular"),
    ],
)
def test_one_that_cannot_take_part_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(mdp.sampled_logs(), mdp.TARGET, estimators=f"auto:{options}")
