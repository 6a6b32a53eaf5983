"""Progress bars that stay out of the way of quick work and of pipes."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Literal, TypeAlias

DELAY_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class _Bar:
    description: str
    total: int | None
    started: float = field(default_factory=time.monotonic)


_Events: TypeAlias = SimpleQueue[tuple[Literal["start", "advance", "end"], _Bar] | None]
_display = ContextVar[_Events | None]("display", default=None)
"""What feeds the thread that draws the bars, while any may be drawn. None ends its queue."""


@contextmanager
def working(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Say what takes long, on a line under the bar of `evaluate` or `compare`, if that is shown.

    Yields `advance()`, which counts one more of `total` steps; None if nobody knows how many.
    """
    if (events := _display.get()) is None:
        yield lambda: None
        return
    bar = _Bar(description, total)
    events.put(("start", bar))
    try:
        yield lambda: events.put(("advance", bar))
    finally:
        events.put(("end", bar))


@contextmanager
def progress_bar(
    description: str, total: int | None, show: bool | None = None
) -> Iterator[Callable[[], None]]:
    """As `working`, on a transient display on stderr, which it opens unless one is open.

    With `show=None` it appears only on a terminal, once the work has lasted `DELAY_SECONDS`.
    `True` shows it at once, and `False` hides this work and all within it.
    """
    events, finished = _display.get(), threading.Event()
    with ExitStack() as stack:
        if not (show or (show is None and sys.stderr.isatty())):
            events = None
        elif events is None:
            events = SimpleQueue()
            # A thread rather than a check in `advance`, because the first step may be the slow one.
            drawing = threading.Thread(target=_draw, args=(events, finished, show), daemon=True)
            drawing.start()
            stack.callback(drawing.join)
            stack.callback(events.put, None)
            stack.callback(finished.set)
        stack.callback(_display.reset, _display.set(events))
        yield stack.enter_context(working(description, total))


def _draw(events: _Events, finished: threading.Event, at_once: bool | None) -> None:
    if not at_once and finished.wait(DELAY_SECONDS):
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as display:
        tasks = {}
        for event, bar in iter(events.get, None):
            if event == "start":
                tasks[bar] = display.add_task(bar.description, total=bar.total)
                display.tasks[-1].start_time = bar.started
            elif bar not in tasks:  # `advance` was kept, and called after its work had ended
                continue
            elif event == "advance":
                display.advance(tasks[bar])
            elif len(tasks) > 1:  # the outermost stays for the last frame
                display.remove_task(tasks.pop(bar))
