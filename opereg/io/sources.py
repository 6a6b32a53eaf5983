"""Opening what a user names, and finding the adapter for it."""

import glob
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from opereg.base.errors import InputError
from opereg.base.files import is_pattern
from opereg.components import registry


class NotInBlocks(InputError):
    """Logs that `load` may read whole, but that cannot be read a block at a time."""

    @classmethod
    def because(cls, reason: str) -> Self:
        return cls(
            f"{reason}, so these logs cannot be read block by block. Store them first with "
            "opereg convert, in parts of whole episodes if they do not fit in memory."
        )


@contextmanager
def opening(source: Any, advice: str = "") -> Iterator[None]:
    """Check that a path can be read, and put its name on whatever goes wrong with it."""
    if not isinstance(source, Path):
        yield
        return
    try:
        if not (source.exists() or is_pattern(source)):
            # Libraries add an extension to the name that they are given.
            near = min(source.parent.glob(f"{glob.escape(source.name)}.*"), default=None)
            advice = f"Did you mean {near}?" if near else advice
            raise InputError(f"no such file. Check the path. {advice}".rstrip())
        if source.is_file() and source.stat().st_size == 0:
            raise InputError("the file is empty. Export it again.")
        yield
    except InputError as error:
        kind = NotInBlocks if isinstance(error, NotInBlocks) else InputError
        raise kind(f"{source}: {error}") from error
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror or error}") from error


def find_adapter(protocol: type, accepts: Callable[[Any], bool]) -> tuple[Any, str]:
    """The first adapter of a protocol that accepts, or None; and sentences on broken ones."""
    broken = ""
    # Stored logs may go under any name, while most adapters judge a file by its extension.
    for entry in sorted(registry.specs("adapter"), key=lambda it: it.name != "stored"):
        try:
            adapter = entry.load()()
        except (Exception, SystemExit) as error:  # one bad plugin must not stop the others
            broken += f" Adapter {entry.name} was skipped: {error}"
            continue
        if isinstance(adapter, protocol) and accepts(adapter):
            return adapter, broken
    return None, broken


def unknown_format(source: Any, wanted: str, advice: str) -> InputError:
    """The error for a source from which no adapter reads what is `wanted`."""
    if not isinstance(source, Path):
        return InputError(f"cannot read {wanted} from a {type(source).__name__}. {advice}")
    if source.is_dir():
        return InputError(f"this is a folder. Name a file in it. {advice}")
    kind = f"a {source.suffix} file of this kind" if source.suffix else "a file with no extension"
    return InputError(f"unknown format: no adapter reads {wanted} from {kind}. {advice}")
