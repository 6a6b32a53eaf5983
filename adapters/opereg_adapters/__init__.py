"""The built-in adapters."""

from opereg import Spec, hookimpl


@hookimpl
def opereg_adapters() -> list[Spec]:
    return []
