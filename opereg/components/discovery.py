"""Finds the installed plugins. Each loads alone, so that a broken one harms no other."""

import contextlib
import functools
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution, EntryPoint, entry_points
from typing import Any, NamedTuple

import pluggy

from opereg.base import hooks
from opereg.base.errors import InputError

BUILT_IN = "opereg"
PLURALS = {it: f"{it}s" for it in ("estimator", "learner", "environment", "adapter")}
PLURALS["analysis"] = "analyses"
KINDS = tuple(PLURALS)
_HOOKS = {f"opereg_{plural}": kind for kind, plural in PLURALS.items()}
_NAME = re.compile(r"\w[\w.+-]*")
_TARGET = re.compile(r"[\w.]+:[\w.]+")


class Entry(NamedTuple):
    """A registered component, not yet imported."""

    kind: str
    name: str
    summary: str
    distribution: str
    version: str
    target: str

    @property
    def built_in(self) -> bool:
        return self.distribution == BUILT_IN

    @property
    def full_name(self) -> str:
        return f"{self.distribution}/{self.name}"

    def load(self) -> Any:
        """Import the component's class."""
        try:
            return pkgutil.resolve_name(self.target)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"the {self.kind} {self.name!r} of the plugin {self.distribution} {self.version} "
                f"failed to import from {self.target} ({_cause(error)}). "
                f"Install what it needs, or upgrade {self.distribution}."
            ) from error


class Broken(NamedTuple):
    """An entry point none of whose components are available, and why."""

    entry_point: str
    distribution: str
    version: str
    cause: str


class Catalogue(NamedTuple):
    entries: tuple[Entry, ...]
    broken: tuple[Broken, ...]


class _PluginError(Exception):
    """A plugin imports, but breaks a rule of the hooks."""


@functools.cache
def discover() -> Catalogue:
    """Every component, built-ins first and then by name, and every broken plugin."""
    entries: list[Entry] = []
    broken: list[Broken] = []
    for point in sorted(entry_points(group="opereg"), key=lambda point: point.name):
        distribution, version = _provider(point.dist)
        try:
            # What a plugin prints must not end up in a command's JSON.
            with contextlib.redirect_stdout(sys.stderr):
                offered = [
                    Entry(kind, spec.name, spec.summary, distribution, version, spec.target)
                    for kind, spec in _offers(point)
                ]
            _check_unique([*entries, *offered])
        except (Exception, SystemExit) as error:
            broken.append(Broken(point.name, distribution, version, _cause(error)))
        else:
            entries += offered
    entries.sort(key=lambda entry: (not entry.built_in, entry.name, entry.distribution))
    return Catalogue(tuple(entries), tuple(sorted(broken)))


def normalize(distribution: str) -> str:
    """A distribution's name as pip compares it."""
    return re.sub(r"[-_.]+", "-", distribution).lower()


@functools.cache
def _provider(distribution: Distribution) -> tuple[str, str]:
    metadata = distribution.metadata
    return normalize(metadata["Name"] or "unknown"), metadata["Version"] or "unknown"


def _offers(point: EntryPoint) -> Iterator[tuple[str, hooks.Spec]]:
    # One manager per plugin: a shared one skips repeated entry-point names, and lets one raising
    # hook abort the call for all.
    manager = pluggy.PluginManager("opereg")
    plugin = point.load()
    manager.register(plugin, name=point.name)
    _check_hooks(manager, plugin)
    for hook, kind in _HOOKS.items():
        if caller := getattr(manager.hook, hook, None):
            returned = next(iter(caller()), None)
            if isinstance(returned, hooks.Spec) or not isinstance(returned, Iterable):
                raise _PluginError(f"{hook} must return a list of opereg.Spec, not {returned!r}")
            yield from ((kind, _checked(hook, item)) for item in returned)


def _check_hooks(manager: pluggy.PluginManager, plugin: object) -> None:
    """Refuse the mistakes on which pluggy is silent."""
    known = ", ".join(_HOOKS)
    marked = {caller.name for caller in manager.get_hookcallers(plugin) or ()}
    lookalikes = {
        name
        for name in dir(plugin)
        if name.startswith("opereg_") and inspect.isroutine(getattr(plugin, name))
    }
    for name in sorted(marked | lookalikes):
        if name not in _HOOKS:
            raise _PluginError(f"{name} is not a hook. The hooks are {known}")
        if name not in marked:
            raise _PluginError(f"{name} lacks the @opereg.hookimpl decorator")
    if not marked:
        raise _PluginError(f"it implements no hook. The hooks are {known}")


def _checked(hook: str, item: object) -> hooks.Spec:
    if not isinstance(item, hooks.Spec):
        raise _PluginError(f"{hook} returned {item!r}, which is not an opereg.Spec")
    if not all(isinstance(field, str) for field in item):
        raise _PluginError(f"{hook} returned {item!r}: name, target and summary must be strings")
    if not _NAME.fullmatch(item.name):
        raise _PluginError(f"the name {item.name!r} may hold only letters, digits and _ . + -")
    if not _TARGET.fullmatch(item.target):
        raise _PluginError(f'the target {item.target!r} must have the form "module:attribute"')
    return item


def _check_unique(entries: list[Entry]) -> None:
    seen = set()
    for entry in entries:
        if (entry.kind, entry.full_name) in seen:
            raise _PluginError(f"the {entry.kind} {entry.name!r} is registered twice")
        seen.add((entry.kind, entry.full_name))


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, _PluginError) else f"{type(error).__name__}: {error}"
