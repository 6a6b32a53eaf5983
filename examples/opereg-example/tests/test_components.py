from pathlib import Path

import pytest

import opereg
from opereg.components.registry import component
from opereg.testing import check_learner, parametrize_with_checks

WEEK = Path(__file__).with_name("week.diary")


@parametrize_with_checks(
    estimators=["blended-drl", "blended-drl:share=0.9", "ltmle"],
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


def test_lightgbm_does_what_it_claims():
    pytest.importorskip("lightgbm")
    assert ("learns", "passed", "") in check_learner("lightgbm:trees=5")


def test_ltmle_corrects_a_poor_q_as_wdr_does():
    logs = opereg.collect("machine", episodes=300)
    report = opereg.evaluate(
        logs, "uniform", estimators=["ltmle", "wdr"], q="shrunk-table:prior=99"
    )
    assert report.interval == pytest.approx(report["wdr"].interval, rel=0.1)


def test_both_take_part_in_auto():
    pytest.importorskip("lightgbm")
    logs, auto = opereg.collect("machine", episodes=300), "auto:learners=lightgbm,estimators=ltmle"
    report = opereg.evaluate(logs, "uniform", estimators=auto, level=0.999)
    assert "value with lightgbm" in (text := " ".join(str(report).split()))
    assert "value of ltmle" in text
    truth = component("environment", "machine").value_of("uniform").value
    assert truth - 0.2 < report.interval[0] < truth < report.interval[1] < truth + 0.2


def test_a_diary_keeps_its_episodes_and_how_they_end():
    logs = opereg.load(WEEK)
    assert logs.lengths.tolist() == [3] * 6 + [2]
    assert logs.terminated.tolist() == [False] * 6 + [True]
