"""The built-in estimators."""

from opereg import Spec, hookimpl


@hookimpl
def opereg_estimators() -> list[Spec]:
    return []
