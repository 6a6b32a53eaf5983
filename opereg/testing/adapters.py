"""Checks of an adapter. Every source is offered to it, so it must leave other people's alone."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from opereg.base.errors import InputError
from opereg.components import registry
from opereg.contracts.adapters import LogAdapter, LogWriter, PolicyAdapter, ValuesAdapter
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import Policy
from opereg.data.trajectories import Trajectories
from opereg.io.sources import find_adapter
from opereg.testing.subject import Subject, contents, differing, require, skip_unless

NOISE = np.random.default_rng(0).bytes(512)
FOREIGN_FILES = {
    "empty": b"",
    "noise.foreign": NOISE,
    "picture.png": b"\x89PNG\r\n\x1a\n" + NOISE,
    "paper.pdf": b"%PDF-1.7\n" + NOISE,
    "page.html": "<!doctype html><p>Ünrelated</p>\n".encode("utf-16"),
}
FOREIGN_OBJECTS = None, 7, 0.5, b"\xff", {1, 2}, object(), len, int
OWN_ONLY = "Test for your own suffix, header or type."


class _Side(NamedTuple):
    """One protocol: the method that recognises a source, and the one that opens it."""

    protocol: type
    asks: str
    opens: str

    def claims(self, adapter: Any, source: Any) -> bool:
        try:
            return bool(getattr(adapter, self.asks)(source))
        except Exception as error:  # the adapter's own code may raise anything
            raise AssertionError(
                f"{self.asks}({_shown(source)}) raised {type(error).__name__}: {error}. That would "
                "stop the adapters after it. Return False for whatever is not yours."
            ) from error

    def open(self, adapter: Any, source: Any) -> Any:
        if self.protocol is LogAdapter:
            return adapter.read(source, {})
        return getattr(adapter, self.opens)(source)


_SIDES = (
    _Side(LogAdapter, "reads", "read"),
    _Side(PolicyAdapter, "wraps", "wrap"),
    _Side(ValuesAdapter, "has_values", "values"),
)


def protocol(subject: Subject) -> None:
    require(
        _sides(subject) or isinstance(subject.component, LogWriter),
        "It is not an adapter. Give it reads and read, wraps and wrap, or writes and write.",
    )


def claims_nothing_foreign(subject: Subject) -> None:
    adapter = subject.component
    with _folder() as folder:
        for name, content in FOREIGN_FILES.items():
            (folder / name).write_bytes(content)
        (folder / "folder").mkdir()
        paths = [*sorted(folder.iterdir()), folder / "missing"]
        offers = [(side, [*paths, *FOREIGN_OBJECTS]) for side in _sides(subject)]
        if isinstance(adapter, LogWriter):
            offers.append((_Side(LogWriter, "writes", "write"), list(paths)))
        for side, sources in offers:
            claimed = [_shown(source) for source in sources if side.claims(adapter, source)]
            require(
                not claimed,
                f"{side.asks} claims {', '.join(claimed)}. {OWN_ONLY}",
            )


def leaves_other_logs(subject: Subject) -> None:
    """It may claim a common format's logs only if it can read them."""
    adapter, steps = subject.component, range(4)
    flat = {"observations": [0, 1] * 2, "actions": [1, 0] * 2, "rewards": [*steps]}
    flat["terminals"] = [0, 1] * 2
    names = "episode", "obs", "action", "reward", "terminated"
    rows = [dict(zip(names, (k // 2, k % 2, 0, k, k % 2), strict=True)) for k in steps]
    lines = [",".join(map(str, line)) for line in (names, *map(dict.values, rows))]
    with _folder() as folder:
        np.savez(folder / "logs.npz", **flat)  # type: ignore[arg-type]
        (folder / "logs.csv").write_text("\n".join(lines))
        (folder / "logs.jsonl").write_text("\n".join(map(json.dumps, rows)))
        for source in *sorted(folder.iterdir()), flat:
            for side in _sides(subject):
                if side.claims(adapter, source) and side.protocol is LogAdapter:
                    rewards = None
                    with suppress(Exception):
                        rewards = side.open(adapter, source).rewards.tolist()
                    require(
                        rewards == [*steps],
                        f"reads claims {_shown(source)}, which is in another format, and read "
                        f"does not get it right. {OWN_ONLY}",
                    )


def reads_its_samples(subject: Subject) -> None:
    adapter = subject.component
    for source, side in _samples(subject):
        opened, shown = side.open(adapter, source), _shown(source)
        if side.protocol is LogAdapter:
            require(isinstance(opened, Trajectories), "read must return an opereg.Trajectories.")
            changed = differing(contents(opened), contents(side.open(adapter, source)))
            require(not changed, f"Reading {shown} twice gives other {changed}. Leave it as it is.")
        elif side.protocol is PolicyAdapter:
            require(
                isinstance(opened, Policy | ContinuousPolicy),
                "wrap must return an opereg.Policy or an opereg.ContinuousPolicy.",
            )


def is_asked_first(subject: Subject) -> None:
    registered = registry.describe("adapter", subject.component)["distribution"]
    skip_unless(registered, "It is not registered.")
    for source, side in _samples(subject):
        first = _first_to_claim(side, source)
        require(
            type(first) is type(subject.component),
            f"The adapter {registry.label('adapter', first)} is asked earlier, and takes "
            f"{_shown(source)}. Give your format a suffix or a type of its own.",
        )


def refuses_damaged_files(subject: Subject) -> None:
    adapter = subject.component
    files = [it for it in _samples(subject) if isinstance(it[0], Path) and it[0].is_file()]
    skip_unless(files, "None of its samples is a file.")
    with _folder() as folder:
        for source, side in files:
            content, copy = source.read_bytes(), folder / source.name
            for damage, damaged in {
                "cut short": content[: len(content) // 2],
                "overwritten": NOISE,
            }.items():
                copy.write_bytes(damaged)
                if side.claims(adapter, copy):
                    try:
                        with suppress(InputError, OSError):  # `load` words an OSError itself
                            side.open(adapter, copy)
                    except Exception as error:  # the adapter's own code may raise anything
                        raise AssertionError(
                            f"On a copy of {source.name} that was {damage}, {side.opens} raised "
                            f"{type(error).__name__}: {error}. Raise opereg.InputError, with the "
                            "place and the fix."
                        ) from error


def _sides(subject: Subject) -> list[_Side]:
    return [side for side in _SIDES if isinstance(subject.component, side.protocol)]


def _samples(subject: Subject) -> list[tuple[Any, _Side]]:
    """Each sample as `load` would offer it, with the side that claims it."""
    skip_unless(subject.samples, "No samples were given (samples=[...], or --sample FILE).")
    found = []
    for sample in subject.samples:
        source = Path(sample) if isinstance(sample, str | os.PathLike) else sample
        sides = [side for side in _sides(subject) if side.claims(subject.component, source)]
        require(sides, f"It does not claim the sample {_shown(source)}. Check reads or wraps.")
        found.append((source, sides[0]))
    return found


def _first_to_claim(side: _Side, source: Any) -> Any:
    return find_adapter(side.protocol, lambda adapter: side.claims(adapter, source))[0]


def _shown(source: Any) -> str:
    return source.name if isinstance(source, Path) else f"a {type(source).__name__}"


@contextmanager
def _folder() -> Iterator[Path]:
    with TemporaryDirectory() as name:
        yield Path(name)


CHECKS = (
    protocol,
    claims_nothing_foreign,
    leaves_other_logs,
    reads_its_samples,
    is_asked_first,
    refuses_damaged_files,
)
