"""Which checks a component gets, and how each turns out."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from unittest import SkipTest

import numpy as np

from opereg.components import registry
from opereg.engine.source import steady
from opereg.testing import adapters, analyses, environments, estimators, learners, packaging
from opereg.testing.subject import Subject

_CHECKS = {
    "estimator": estimators.CHECKS,
    "learner": learners.CHECKS,
    "environment": environments.CHECKS,
    "adapter": adapters.CHECKS,
    "analysis": analyses.CHECKS,
}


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
        with steady(), np.errstate(over="ignore", invalid="ignore"):  # as in `evaluate`
            self.function(self.subject)

    def __str__(self) -> str:
        return f"{self.subject.kind}-{self.subject.label}-{self.name}"

    def outcome(self) -> Outcome:
        try:
            self()
        except SkipTest as reason:
            return Outcome(self.name, "skipped", str(reason))
        except Exception as error:  # the component's own code may raise anything
            return Outcome(self.name, "failed", _explained(error))
        return Outcome(self.name, "passed")


def checks_of(kind: str, given: Any, samples: Sequence[Any] = ()) -> list[Check]:
    """The checks of a name with options, a class or an instance. They share their work."""
    subject = Subject(kind, registry.component(kind, given), samples)
    return [Check(subject, function) for function in (*packaging.CHECKS, *_CHECKS[kind])]


def _explained(error: Exception) -> str:
    if isinstance(error, AssertionError) and str(error):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"It raised {type(error).__name__} ({frame.filename}, line {frame.lineno}): {error}"
