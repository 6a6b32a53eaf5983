"""Modules that import each of their names on first use."""

import ast
import inspect
import pkgutil
import sys
from collections.abc import Callable
from typing import Any


def lazy_exports(module: str) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """`__all__`, `__getattr__` and `__dir__`, from the module's imports under `TYPE_CHECKING`."""
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    (block,) = (it for it in tree.body if isinstance(it, ast.If))
    imports = (it for it in block.body if isinstance(it, ast.ImportFrom))
    homes = {alias.name: it.module for it in imports for alias in it.names}

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return pkgutil.resolve_name(f"{homes[name]}:{name}")

    return sorted(homes), load, lambda: sorted(homes)
