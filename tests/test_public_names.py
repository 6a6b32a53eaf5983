"""Built-in plugins, and the example, use only what the manual offers to everyone."""

import ast
import pkgutil
from pathlib import Path

import pytest

import opereg
import opereg.plugin

ROOT = Path(__file__).parents[1]
MODULES = {"plugin", "score", "testing", "components.registry"}
CORE = {it.name.partition(".")[2] for it in pkgutil.walk_packages(opereg.__path__, "opereg.")}


def imported(path):
    """The dotted name of everything that a file imports."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            home = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (home + alias.name for alias in node.names)


def is_public(name):
    package, *rest = name.split(".")
    homes = {".".join(rest[:size]) for size in (1, 2)}
    if package == "opereg" and rest and not homes & {*MODULES, *opereg.__all__}:
        return False
    return not (package.startswith("opereg") and any(part.startswith("_") for part in rest))


def test_plugins_and_adapters_import_only_public_names():
    folders = "plugins", "adapters", "examples/opereg-example/opereg_example"
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    used = [(path.name, name) for path in files for name in imported(path)]
    assert ("doubly_robust.py", "opereg.Estimate") in used
    assert [(file, name) for file, name in used if not is_public(name)] == []


@pytest.mark.parametrize("module", [opereg, opereg.plugin])
def test_type_checkers_see_the_names_that_load(module):
    declared = {name.rpartition(".")[2] for name in imported(Path(module.__file__))}
    assert declared - {"TYPE_CHECKING", "lazy_exports"} == set(module.__all__)
    assert all(getattr(module, name) is not None for name in module.__all__)


def test_no_exported_name_is_a_module_too():
    """Importing such a module would replace the name."""
    assert not CORE & set(opereg.__all__)
