"""Work done once, also when threads ask for it together."""

from collections.abc import Callable, Hashable
from threading import RLock
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, RLock] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._values:
            with self._locks.setdefault(key, RLock()):
                if key not in self._values:
                    self._values[key] = make()
        return self._values[key]

    def forget(self, key: Hashable) -> None:
        self._values.pop(key, None)

    def clear(self) -> None:
        self._values.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process starts with an empty one."""
        return Memo, ()
