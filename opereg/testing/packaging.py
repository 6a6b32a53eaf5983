"""Checks for every kind of component: how it presents itself, and what listing it costs."""

import inspect
import os
import subprocess
import sys
from dataclasses import is_dataclass
from functools import cache, cached_property
from importlib.metadata import distribution
from typing import Any

from opereg.components import options, registry
from opereg.testing.subject import Subject, require, skip_unless

HEAVY = ("numpy", "scipy", "sklearn", "torch", "pandas", "pyarrow", "gymnasium")
_LISTING = """
import pkgutil, sys
for plugin in map(pkgutil.resolve_name, sys.argv[1:]):
    for hook in (getattr(plugin, name) for name in dir(plugin) if name.startswith("opereg_")):
        callable(hook) and list(hook())
print("", *sys.modules, sep="\\n")
"""


def docstring(subject: Subject) -> None:
    require(
        options.docstring(type(subject.component)),
        "Its class has no docstring, which `opereg show` prints. Say what it does and assumes.",
    )


def options_are_fields(subject: Subject) -> None:
    component = subject.component
    cls: Any = type(component)
    if subject.kind == "adapter":
        needed = [it for it in inspect.signature(cls).parameters.values() if it.default is it.empty]
        require(not needed, "An adapter is built without arguments. Give each a default.")
        return
    require(
        is_dataclass(component) and cls.__dataclass_params__.frozen,
        "It is not a frozen dataclass. Decorate its class with @dataclass(frozen=True).",
    )
    declared = cls.__dataclass_fields__  # class variables too
    loose = [
        name
        for name in {**inspect.get_annotations(cls), **vars(component)}
        if name not in declared
        and not name.startswith("_")
        and not isinstance(getattr(cls, name, None), cached_property)
    ]
    require(
        not loose,
        f"No command can set, and no report shows: {', '.join(loose)}. Declare each as an "
        "annotated field, and decorate this very class with @dataclass(frozen=True).",
    )


def light_import(subject: Subject) -> None:
    provider = registry.describe(subject.kind, subject.component)["distribution"]
    skip_unless(provider, "It is not registered.")
    hooks = tuple(it.value for it in distribution(provider).entry_points.select(group="opereg"))
    heavy = [name for name in HEAVY if name in _imported_by(hooks)]
    require(
        not heavy,
        f"Listing {', '.join(hooks)} imports {', '.join(heavy)}, which slows every command. Keep "
        "only hooks there, and name each class as text: Spec(name, 'module:Class').",
    )


@cache
def _imported_by(hooks: tuple[str, ...]) -> list[str]:
    """The modules that a fresh process holds once it has called these modules' hooks."""
    run = subprocess.run(
        [sys.executable, "-c", _LISTING, *hooks],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    require(run.returncode == 0, f"Its hooks fail in a fresh process:\n{run.stderr}")
    return run.stdout.splitlines()


CHECKS = docstring, options_are_fields, light_import
