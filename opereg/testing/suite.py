"""Which checks a component gets, and how each turns out."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from unittest import SkipTest

import numpy as np

from opereg.components import registry
from opereg.engine.source import one_blas_thread
from opereg.testing import adapters, analyses, environments, estimators, learners, packaging
from opereg.testing.subject import Subject

_CHECKS = {
    "estimator": estimators.CHECKS,
    "learner": learners.CHECKS,
    "environment": environments.CHECKS,
    "adapter": adapters.CHECKS,
    "analysis": analyses.CHECKS,
}
_BASIC = ("runs", "predictions")
"""A component that fails one of these would fail all later checks for the same cause."""


class Outcome(NamedTuple):
    """`detail` says what went wrong and what to do, or why the check was skipped."""

    check: str
    status: Literal["passed", "failed", "skipped"]
    detail: str = ""


@dataclass(frozen=True)
class Check:
    """One check of one component. Calling it raises `AssertionError` or `SkipTest`, or passes."""

    subject: Subject
    function: Callable[[Subject], None]

    @property
    def name(self) -> str:
        return self.function.__name__.replace("_", "-")

    def __call__(self) -> None:
        with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):  # as in `evaluate`
            self.function(self.subject)

    def __str__(self) -> str:
        return f"{self.subject.kind}-{self.subject.label}-{self.name}"

    def outcome(self) -> Outcome:
        try:
            self()
        except SkipTest as reason:
            return Outcome(self.name, "skipped", str(reason))
        except Exception as error:  # the component's own code may raise anything
            return Outcome(self.name, "failed", _explained(error, self.subject.component))
        return Outcome(self.name, "passed")


def checks_of(kind: str, given: Any, samples: Sequence[Any] = ()) -> list[Check]:
    """The checks of a name with options, a class or an instance. They share their work."""
    subject = Subject(kind, registry.component(kind, given), samples)
    return [Check(subject, function) for function in (*packaging.CHECKS, *_CHECKS[kind])]


def outcomes_of(checks: Sequence[Check]) -> list[Outcome]:
    """Each check's outcome, with each cause given once."""
    outcomes: list[Outcome] = []
    for check in checks:
        if any(it.status == "failed" and it.check in _BASIC for it in outcomes):
            outcomes.append(Outcome(check.name, "skipped"))
            continue
        outcome = check.outcome()
        if same := [it for it in outcomes if it.detail and it.detail == outcome.detail]:
            outcome = outcome._replace(detail=f"As for {same[0].check}.")
        outcomes.append(outcome)
    return outcomes


def _explained(error: Exception, component: Any) -> str:
    if isinstance(error, AssertionError) and str(error):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    home = getattr(inspect.getmodule(type(component)), "__file__", None)
    frame = ([it for it in frames if it.filename == home] or frames)[-1]
    cause = f"It raised {type(error).__name__} ({frame.filename}, line {frame.lineno}): {error}"
    return " ".join([cause, *getattr(error, "__notes__", ())])
