import contextlib
import os
import pty
import subprocess
import sys

import pytest

WORK = """
import sys, time
from opereg.base.progress import DELAY_SECONDS, progress_bar

with progress_bar("[bold]Fitting", 3, show={show}) as advance:
    advance()
    time.sleep({delays} * DELAY_SECONDS)
    advance()
    print("result")
print("rich" in sys.modules)
"""


def run(show, delays, stderr):
    command = [sys.executable, "-c", WORK.format(show=show, delays=delays)]
    environment = {**os.environ, "TERM": "xterm"}
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=stderr, env=environment, text=True, check=True
    )


def run_on_terminal(show, delays):
    """What reached stdout, and what reached the terminal on stderr."""
    screen, terminal = pty.openpty()
    stdout = run(show, delays, terminal).stdout
    os.close(terminal)
    drawn = b""
    # Linux ends a terminal's output with an error.
    with contextlib.suppress(OSError):
        while chunk := os.read(screen, 4096):
            drawn += chunk
    os.close(screen)
    return stdout, drawn.decode()


@pytest.mark.parametrize(("show", "delays"), [(None, 2), (True, 0)])
def test_the_bar_is_drawn_on_stderr(show, delays):
    stdout, drawn = run_on_terminal(show, delays)
    assert stdout == "result\nTrue\n"
    assert "[bold]Fitting" in drawn
    assert "2/3" in drawn


@pytest.mark.parametrize(("show", "delays"), [(None, 0), (False, 1.5)])
def test_quick_or_silenced_work_draws_nothing_and_imports_no_rich(show, delays):
    assert run_on_terminal(show, delays) == ("result\nFalse\n", "")


def test_a_pipe_gets_no_bar():
    result = run(None, 1.5, subprocess.PIPE)
    assert (result.stdout, result.stderr) == ("result\nFalse\n", "")
