"""Checks that hold a component to the contracts and to its `opereg.Claims`.

Each function takes a registered name with any options, a class or an instance.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from opereg.testing.suite import Outcome, checks_of, outcomes_of

__all__ = [
    "check_adapter",
    "check_analysis",
    "check_environment",
    "check_estimator",
    "check_learner",
    "parametrize_with_checks",
]


def check_estimator(estimator: Any) -> list[Outcome]:
    """Run every check of an estimator. Raises one `AssertionError` for all that fail."""
    return _check("estimator", estimator)


def check_learner(learner: Any) -> list[Outcome]:
    """Run every check of a learner, in each role that it fills."""
    return _check("learner", learner)


def check_environment(environment: Any) -> list[Outcome]:
    """Run every check of an environment."""
    return _check("environment", environment)


def check_adapter(adapter: Any, samples: Sequence[Any] = ()) -> list[Outcome]:
    """Run every check of an adapter. `samples` are files or objects that it should read."""
    return _check("adapter", adapter, samples)


def check_analysis(analysis: Any) -> list[Outcome]:
    """Run every check of an analysis."""
    return _check("analysis", analysis)


def parametrize_with_checks(
    *,
    estimators: Iterable[Any] = (),
    learners: Iterable[Any] = (),
    environments: Iterable[Any] = (),
    analyses: Iterable[Any] = (),
    adapters: Iterable[Any] | Mapping[Any, Sequence[Any]] = (),
) -> Any:
    """Make `def test_it(check): check()` one pytest case for each check of each component.

    `adapters` may be a dict, from each adapter to its samples.
    """
    import pytest

    kinds = {"estimator": estimators, "learner": learners, "environment": environments}
    kinds["analysis"] = analyses
    checks = [it for kind, given in kinds.items() for each in given for it in checks_of(kind, each)]
    for adapter in adapters:
        samples = adapters[adapter] if isinstance(adapters, Mapping) else ()
        checks += checks_of("adapter", adapter, samples)
    return pytest.mark.parametrize("check", checks, ids=str)


def _check(kind: str, given: Any, samples: Sequence[Any] = ()) -> list[Outcome]:
    checks = checks_of(kind, given, samples)
    outcomes = outcomes_of(checks)
    if failed := [f"- {it.check}: {it.detail}" for it in outcomes if it.status == "failed"]:
        title = f"the {kind} {checks[0].subject.label} fails {len(failed)} of {len(checks)} checks:"
        raise AssertionError("\n".join([title, *failed]))
    return outcomes
