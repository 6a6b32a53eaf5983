"""From a name such as "drl:clip=20" to a component, and back."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

from opereg.base.errors import InputError
from opereg.components.discovery import BUILT_IN, KINDS, Broken, Entry, discover, normalize
from opereg.components.options import format_value, json_value, options_of, parse_options


def specs(kind: str) -> list[Entry]:
    """The registered components of one kind: built-ins first, then by name."""
    if kind not in KINDS:
        raise InputError(f"unknown kind {kind!r}. The kinds are {', '.join(KINDS)}.")
    return [entry for entry in discover().entries if entry.kind == kind]


def matches(name: str, entries: Sequence[Entry], noun: str) -> list[Entry]:
    """Those of `entries` called "name" or "distribution/name". There is at least one."""
    distribution, _, bare = name.rpartition("/")
    found = [
        entry
        for entry in entries
        if entry.name == bare and normalize(distribution) in ("", entry.distribution)
    ]
    if not found:
        raise InputError(f"unknown {noun} {name!r}. {_advice(bare, entries)}")
    return found


def find(kind: str, name: str) -> Entry:
    """The entry that a name picks. A bare one means the built-in, else the only provider."""
    found = matches(name, specs(kind), kind)
    if len(found) > 1 and not found[0].built_in:
        candidates = ", ".join(entry.full_name for entry in found)
        raise InputError(f"several plugins provide the {kind} {name!r}. Pick one: {candidates}.")
    if not found[0].built_in and "/" not in name and (broken := _broken_built_ins(kind)):
        raise InputError(
            f"{name!r} may be one of opereg's own {kind}s, which failed to load ({broken.cause}). "
            f"Reinstall opereg, or ask for the plugin's by its full name, {found[0].full_name}."
        )
    return found[0]


def short_name(entry: Entry) -> str:
    """The shortest name that picks `entry`."""
    if entry.built_in:
        return entry.name
    providers = sum(other.name == entry.name for other in specs(entry.kind))
    return entry.name if providers == 1 and not _broken_built_ins(entry.kind) else entry.full_name


def component(kind: str, given: Any) -> Any:
    """An instance from "name:key=value,key=value" or from a class. Other objects pass through."""
    if isinstance(given, type):
        return _instantiate(given, "", f"the {kind} {given.__name__}")
    if not isinstance(given, str):
        return given
    name, _, text = given.partition(":")
    entry = find(kind, name.strip())
    return _instantiate(entry.load(), text, f"the {kind} {entry.name!r}")


def describe(kind: str, instance: Any) -> dict[str, Any]:
    """Name, options and provider, ready for JSON. An unregistered object has no provider."""
    entry = _entry_of(kind, instance)
    return {
        "name": _name(entry, instance),
        "options": {key: json_value(getattr(instance, key)) for key in options_of(type(instance))},
        "distribution": entry.distribution if entry else None,
        "version": entry.version if entry else None,
    }


def label(kind: str, instance: Any) -> str:
    """The instance as "name:key=value", with only the options that differ from their defaults."""
    changed = ",".join(
        f"{key}={text}"
        for key, option in options_of(type(instance)).items()
        # Compared as text, since an option may hold an array.
        if (text := format_value(getattr(instance, key))) != format_value(option.default)
    )
    name = _name(_entry_of(kind, instance), instance)
    return f"{name}:{changed}" if changed else name


def _broken_built_ins(kind: str) -> Broken | None:
    """The entry point whose failure leaves it unknown which names of this kind are opereg's."""
    if any(entry.built_in for entry in specs(kind)):
        return None
    return next((plugin for plugin in discover().broken if plugin.distribution == BUILT_IN), None)


def _instantiate(cls: type, text: str, owner: str) -> Any:
    options = parse_options(cls, text, owner)
    try:
        return cls(**options)
    except ValueError as error:
        raise InputError(f"{owner}: {error}") from error


def _name(entry: Entry | None, instance: Any) -> str:
    return short_name(entry) if entry else type(instance).__name__


def _entry_of(kind: str, instance: Any) -> Entry | None:
    for entry in specs(kind):
        # Looks only among imported modules: naming one component must not import the others.
        module, _, attribute = entry.target.partition(":")
        with suppress(AttributeError, KeyError):
            if attrgetter(attribute)(sys.modules[module]) is type(instance):
                return entry
    return None


def _advice(name: str, entries: Sequence[Entry]) -> str:
    import difflib

    close = difflib.get_close_matches(name.lower(), {entry.name.lower() for entry in entries})
    near = [short_name(entry) for hit in close for entry in entries if entry.name.lower() == hit]
    advice = [f"Did you mean {' or '.join(dict.fromkeys(near))}?"] if near else []
    advice.append("`opereg list` shows them all.")
    advice += [
        f"The plugin {plugin.distribution} might provide it, but is broken ({plugin.cause})."
        for plugin in discover().broken
    ]
    return " ".join(advice)
