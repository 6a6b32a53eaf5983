import contextlib
import os
import pty
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import opereg
import tiny_mdp as mdp
from opereg.base.progress import progress_bar
from opereg.plugin import working

HIDE_CURSOR = "\x1b[?25l"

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


@dataclass(frozen=True)
class Slow:
    """A learner that says what it does, before cross-fitting and in each fold."""

    def choose(self, role, sample):
        with working("[b]choosing"):
            return self

    def fit_q(self, fold):
        with working(f"fold {fold.index}", 2) as advance:
            advance()
        advance()  # too late to count
        return lambda sample: opereg.Values(np.zeros(sample.n_steps), np.zeros(len(sample.points)))


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("progress", [True, False])
@pytest.mark.parametrize("run", [opereg.evaluate, opereg.compare])
def test_a_learner_says_what_it_does_if_the_user_wants_a_bar(run, progress, n_jobs, terminal):
    policy = mdp.TARGET if run is opereg.evaluate else [mdp.TARGET, mdp.BEHAVIOR]
    settings = {"estimators": "dm", "q": Slow(), "folds": 2, "n_jobs": n_jobs}
    run(mdp.sampled_logs(50), policy, progress=progress, **settings)
    drawn = terminal()
    for words in "Preparing", "[b]choosing", "Fitting", "fold 0", "fold 1":
        assert (words in drawn) == progress


def test_bars_within_a_bar_share_it_unless_they_are_silenced(terminal):
    with working("alone") as advance:
        advance()
    with progress_bar("outer", 1, True):
        with progress_bar("quiet", 1, False), working("hidden"):
            pass
        with pytest.raises(KeyError), progress_bar("inner", 1, True), working("innermost"):
            raise KeyError
    drawn = terminal()
    assert [it for it in ("alone", "quiet", "hidden", "innermost") if it in drawn] == ["innermost"]
    assert drawn.count(HIDE_CURSOR) == 1


@pytest.fixture
def terminal(monkeypatch, capsys):
    """Gives what was drawn so far, on a stderr that rich takes for a terminal."""
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    return lambda: capsys.readouterr().err
