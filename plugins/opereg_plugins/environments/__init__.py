"""The built-in environments."""

from opereg import Spec, hookimpl


@hookimpl
def opereg_environments() -> list[Spec]:
    return []
