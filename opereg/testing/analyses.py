"""Checks of an analysis."""

import json
from typing import Any

from opereg.api.evaluation import evaluate
from opereg.base.errors import InputError
from opereg.testing.scenarios import GAMMA, scenarios
from opereg.testing.subject import Subject, require, skip_unless


def adds_to_the_report(subject: Subject) -> None:
    """It adds what can be shown and stored, the same each time, and moves no estimate."""
    for scenario in scenarios():
        given = scenario.draw(0), scenario.target
        settings: dict[str, Any] = {"gamma": GAMMA, "horizon": scenario.horizon, "folds": 2}
        try:
            reports = [evaluate(*given, analyses=subject.component, **settings) for _ in range(2)]
        except InputError:
            continue
        plain, (first, second) = evaluate(*given, **settings), (it.to_dict() for it in reports)
        require(
            first["estimates"] == plain.to_dict()["estimates"],
            "It changes the estimates. Add a section only: report.with_section(name, section).",
        )
        require(str(reports[0]) != str(plain), "It adds nothing. Return report.with_section(...).")
        require(json.dumps(first) == json.dumps(second), "Two runs differ. Seed with report.seed.")
        return
    skip_unless(False, "It refuses all the logs of these checks.")


CHECKS = (adds_to_the_report,)
