from pathlib import Path

import pytest

import opereg
from opereg.testing import parametrize_with_checks

WEEK = Path(__file__).with_name("week.diary")


@parametrize_with_checks(
    estimators=["blended-drl", "blended-drl:share=0.9"],
    learners=["shrunk-table", "shrunk-table:prior=1e-6"],
    environments=["machine", "machine:gamma=0.8"],
    adapters={"diary": [WEEK]},
)
def test_it_does_what_it_claims(check):
    check()


def test_the_ends_of_the_blend_are_drl_and_dr():
    names = ["blended-drl:share=1", "drl", "blended-drl:share=0", "dr"]
    report = opereg.evaluate(opereg.collect("machine", episodes=100), "uniform", estimators=names)
    values = [report[name].value for name in names]
    assert values[::2] == pytest.approx(values[1::2])


def test_a_diary_keeps_its_episodes_and_how_they_end():
    logs = opereg.load(WEEK)
    assert logs.lengths.tolist() == [3] * 6 + [2]
    assert logs.terminated.tolist() == [False] * 6 + [True]
