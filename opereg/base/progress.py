"""A progress bar that stays out of the way of quick work and of pipes."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

DELAY_SECONDS = 0.5


@contextmanager
def progress_bar(
    description: str, total: int | None, show: bool | None = None
) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`, which moves a transient bar on stderr.

    With `show=None` the bar appears only on a terminal, once the work has lasted `DELAY_SECONDS`.
    `True` shows it at once, and `False` never.
    """
    bar = _Bar(description, total)
    # A timer rather than a check in `advance`, because the first step may be the slow one.
    timer = threading.Timer(DELAY_SECONDS, bar.show)
    try:
        if show:
            bar.show()
        elif show is None and sys.stderr.isatty():
            timer.start()
        yield bar.advance
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        bar.close()


class _Bar:
    """Counts steps from the start, and draws them once shown."""

    def __init__(self, description: str, total: int | None) -> None:
        self._description, self._total = description, total
        self._started = time.monotonic()
        self._completed = 0
        self._display: Progress | None = None
        self._lock = threading.Lock()

    def advance(self, steps: int = 1) -> None:
        with self._lock:
            self._completed += steps
            if self._display is not None:
                self._display.advance(self._display.task_ids[0], steps)

    def show(self) -> None:
        from rich import progress
        from rich.console import Console

        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        with self._lock:
            display.add_task(self._description, total=self._total, completed=self._completed)
            display.tasks[0].start_time = self._started
            self._display = display
        display.start()

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()
