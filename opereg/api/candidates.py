"""From a dict, a list, a folder or a pattern to named policies."""

from __future__ import annotations

import glob
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from opereg.base.errors import InputError
from opereg.base.files import is_pattern
from opereg.io.files import files_of
from opereg.io.policies import as_policy, policy_adapter
from opereg.io.rules import is_rule

SHOWN = 3
"""The most files that a note names, apart from tables that could not be read as policies."""


class Candidate(NamedTuple):
    """A policy's source. With no `name`, it goes by the policy's own."""

    name: str | None
    source: Any


class Candidates(NamedTuple):
    """What there is to compare, and `notes` on files that were passed over."""

    found: list[Candidate]
    notes: list[str]


def gather(policies: Any) -> Candidates:
    if isinstance(policies, Candidates):
        return policies
    if isinstance(policies, Mapping):
        return expand(Candidate(str(name), source) for name, source in policies.items())
    if isinstance(policies, str | os.PathLike):
        policies = [policies]
    if not isinstance(policies, Iterable) or hasattr(policies, "__array__"):
        raise InputError(
            f"policies is a {type(policies).__name__}. Give a dict of policies by name, a list of "
            "them, or a folder or pattern of their files."
        )
    return expand(Candidate(None, source) for source in policies)


def expand(given: Iterable[Candidate]) -> Candidates:
    """Each folder or pattern replaced by the policies in it, and each file named."""
    found, notes = [], []
    for name, source in given:
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        rule = isinstance(source, str) and is_rule(source)
        if path is None or rule or source in ("uniform", "logged"):
            found.append(Candidate(name, source))
        elif path.is_dir() or is_pattern(path):
            files, passed = _policy_files(path)
            found += [Candidate(f"{name}/{it}" if name else it, file) for it, file in files]
            if passed:
                notes.append(f"In {source}, not taken as policies: {'; '.join(passed)}.")
        else:
            found.append(Candidate(name or (path.stem if path.is_file() else None), source))
    if not found:
        raise InputError("there are no policies to compare. Give at least one.")
    return Candidates(found, notes)


def distinct(names: Sequence[str]) -> list[str]:
    """Names that repeat are numbered in order, as `table 1` and `table 2`."""
    counts, taken, chosen = Counter(names), set(names), []
    for name in names:
        if counts[name] > 1:
            name = next(it for k in range(len(taken) + 1) if (it := f"{name} {k + 1}") not in taken)
        taken.add(name)
        chosen.append(name)
    return chosen


def _policy_files(place: Path) -> tuple[list[tuple[str, str]], list[str]]:
    """The (name, path) of each model, or with none of each table, and what was passed over."""
    adapters = {file: policy_adapter(file.path) for file in files_of(place)}
    # Loading a model can run any code, so the user must have asked for its kind of file.
    asked = place.suffix if is_pattern(place) and place.suffix else None
    unopened = [
        file
        for file, adapter in adapters.items()
        if adapter and not getattr(adapter, "runs_no_code", False) and file.path.suffix != asked
    ]
    adapters = {file: adapter for file, adapter in adapters.items() if file not in unopened}
    files, faults = [file for file, adapter in adapters.items() if hasattr(adapter, "forms")], {}
    if not files:
        faults = {file: _fault(file.path) for file, adapter in adapters.items() if adapter}
        files = [file for file, fault in faults.items() if not fault]
    others = [file.name for file in adapters if file not in files and file not in faults]
    passed = [*filter(None, faults.values()), *([_some(others)] if others else [])]
    for suffix in dict.fromkeys(file.path.suffix for file in unopened):
        alike = [file for file in unopened if file.path.suffix == suffix]
        passed.append(
            f"{_some([file.name for file in alike])}, left unopened since loading a model can run "
            f"code (if you trust them, give '{_pattern([file.path for file in alike])}')"
        )
    if not files:
        held = f" It has: {'; '.join(passed)}" if passed else ""
        raise InputError(
            f"{place} holds no policy table. Give a folder of those, or a pattern that ends in "
            f"the extension of model files.{held}"
        )
    return [(file.name.removesuffix(file.path.suffix), str(file.path)) for file in files], passed


def _some(names: list[str]) -> str:
    more = f" and {len(names) - SHOWN:,} more" if len(names) > SHOWN else ""
    return ", ".join(names[:SHOWN]) + more


def _pattern(paths: list[Path]) -> Path:
    """A pattern that matches these files, which share an extension."""
    folders = {path.parent for path in paths}
    root = glob.escape(os.path.commonpath(list(folders)))
    return Path(root, "**" if len(folders) > 1 else "", f"*{paths[0].suffix}")


def _fault(table: Path) -> str:
    """Why a table is no policy, if it is none."""
    try:
        as_policy(table)
    except InputError as error:
        return str(error).partition(". ")[0]
    return ""
