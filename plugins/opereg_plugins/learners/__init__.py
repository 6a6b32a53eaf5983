"""The built-in learners."""

from opereg import Spec, hookimpl


@hookimpl
def opereg_learners() -> list[Spec]:
    return []
