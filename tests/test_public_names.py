"""Built-in plugins, and the example, use only what the manual offers to everyone."""

import ast
import pkgutil
import re
from pathlib import Path

import opereg

ROOT = Path(__file__).parents[1]
SECTION = (ROOT / "docs/plugins.md").read_text("utf-8").partition("## What a plugin may import")[2]
NAMES, MODULES = (
    set(re.findall(r"`([\w.]+)`", part)) for part in SECTION.split("| For | Modules |")
)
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


def test_what_the_manual_lists_exists():
    assert MODULES <= CORE
    assert NAMES - {"opereg"} <= set(opereg.__all__)
    assert all(getattr(opereg, name) for name in opereg.__all__)


def test_no_exported_name_is_a_module_too():
    """Importing such a module would replace the name."""
    assert not CORE & set(opereg.__all__)
