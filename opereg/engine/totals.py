"""Sums over episodes. Blocks of a log each give their own, and those add up to the whole's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")
_known: ContextVar[Iterator[Any] | None] = ContextVar("known", default=None)


@dataclass
class Pending(Exception):
    """A job stopped for a total that the other blocks have yet to add to."""

    share: Any


def overall(share: T) -> T:
    """The sum of `share` over all blocks of the logs. Every block must ask in the same order.

    With one block, that is `share`. With more, each call costs a pass over the logs: the job
    stops here, and runs again once the sum is known.
    """
    known = _known.get()
    if known is None:
        return share
    try:
        return next(known)
    except StopIteration:
        raise Pending(share) from None


def attempt(job: Callable[[], T], known: Sequence[Any] | None) -> T | Pending:
    """Run a job on one block, with the totals `known` so far; None if it is the only block."""
    token = _known.set(None if known is None else iter(known))
    try:
        return job()
    except Pending as pending:
        return Pending(pending.share)  # without the traceback, which holds the block's arrays
    finally:
        _known.reset(token)
