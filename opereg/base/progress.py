"""A progress bar that stays out of the way of quick work and of pipes."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

DELAY_SECONDS = 0.5


@contextmanager
def progress_bar(
    description: str, total: int | None, show: bool | None = None
) -> Iterator[Callable[[], None]]:
    """Yield `advance()`, which moves a transient bar on stderr by one step.

    With `show=None` the bar appears only on a terminal, once the work has lasted `DELAY_SECONDS`.
    `True` shows it at once, and `False` never.
    """
    started, finished = time.monotonic(), threading.Event()
    steps = SimpleQueue[bool]()  # True for each step, and False at the end

    def draw() -> None:
        if not show and finished.wait(DELAY_SECONDS):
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
        ) as bar:
            task = bar.add_task(description, total=total)
            bar.tasks[0].start_time = started
            while steps.get():
                bar.advance(task)

    # A thread rather than a check in `advance`, because the first step may be the slow one.
    drawing = threading.Thread(target=draw)
    try:
        if show or (show is None and sys.stderr.isatty()):
            drawing.start()
        yield lambda: steps.put(True)
    finally:
        finished.set()
        steps.put(False)
        if drawing.is_alive():
            drawing.join()
