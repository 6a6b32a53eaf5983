"""The component under test, and the comparisons that checks of several kinds make."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any
from unittest import SkipTest

import numpy as np

from opereg.base.arrays import Array, leaves
from opereg.base.memo import Memo
from opereg.components import registry
from opereg.contracts.tags import Claims
from opereg.data.trajectories import Trajectories

ROUNDING = 1e-6
"""How far two runs that add in different orders may lie apart."""


@dataclass(frozen=True, eq=False)
class Subject:
    """`samples` are what an adapter should read, and `memo` holds work that checks share."""

    kind: str
    component: Any
    samples: Sequence[Any] = ()
    memo: Memo = field(default_factory=Memo)

    @property
    def label(self) -> str:
        return registry.label(self.kind, self.component)

    @property
    def claims(self) -> Claims:
        claims = getattr(self.component, "claims", Claims())
        require(isinstance(claims, Claims), f"Its claims are {claims!r}. Give an opereg.Claims.")
        return claims


def require(holds: Any, otherwise: str) -> None:
    """Like `assert`, which `python -O` would drop."""
    if not holds:
        raise AssertionError(otherwise)


def skip_unless(applies: Any, reason: str) -> None:
    if not applies:
        raise SkipTest(reason)


@contextmanager
def on(logs: str) -> Iterator[None]:
    """Say on which logs the component's own code raised an error."""
    try:
        yield
    except Exception as error:
        error.add_note(f"That was on {logs}.")
        raise


def differing(
    first: Mapping[str, Array], second: Mapping[str, Array], tolerance: float = 0.0
) -> str:
    """The names of the arrays that differ, on one line."""

    def same(one: Array, other: Array) -> bool:
        if one.dtype.kind != "f" or one.shape != other.shape:
            return np.array_equal(one, other)
        return np.allclose(one, other, tolerance, tolerance, equal_nan=True)

    return ", ".join(name for name in first if not same(first[name], second[name]))


def arrays_of(holder: Any) -> dict[str, Array]:
    """Copies of an object's public arrays, those that it works out on demand included."""
    public = {name: getattr(holder, name) for name in dir(holder) if not name.startswith("_")}
    return {name: value.copy() for name, value in public.items() if isinstance(value, np.ndarray)}


def contents(logs: Trajectories) -> dict[str, Array]:
    """Every array of the logs, with nested observations as one for each leaf."""
    return {
        f"{item.name}[{index}]" if index else item.name: leaf
        for item in fields(logs)
        for index, leaf in enumerate(leaves(getattr(logs, item.name)))
        if isinstance(leaf, np.ndarray)
    }


@contextmanager
def untouched(holders: Mapping[str, Any]) -> Iterator[None]:
    """Fail if the block writes to an array of one of these objects."""

    def snapshot() -> dict[str, Array]:
        each = {owner: arrays_of(holder) for owner, holder in holders.items()}
        return {f"{owner}.{name}": each[owner][name] for owner in each for name in each[owner]}

    advice = "Other components read the same arrays, so work on a copy: x = x * y, not x *= y."
    before = snapshot()
    try:
        yield
    except ValueError as error:
        require("read-only" not in str(error), f"It writes to an input. {advice}")
        raise
    changed = differing(before, snapshot())
    require(not changed, f"It changed {changed}. {advice}")
