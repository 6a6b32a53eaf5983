"""The command group, `opereg list` and `opereg show`, each run as a user runs it."""

import json
import os
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from plugin_site import offering, temporary_site

OPEREG = Path(sys.executable).with_name("opereg")
MARKUP = "[/oops] [bold]x[t] :smile:"
LEARNER = f'''
    @dataclass(frozen=True)
    class Learner:
        """Fits {MARKUP}"""

        size: int
        tag: str = "[red]"

        def fit_q(self, fold): ...
        def fit_ratio(self, fold): ...

    @hookimpl
    def opereg_learners():
        return [Spec("mine", __name__ + ":Learner")]
'''


@pytest.fixture
def site(tmp_path):
    with temporary_site(tmp_path) as site:
        yield site


def opereg(site, *arguments, status=0, **variables):
    environment = site.environment | variables
    result = subprocess.run([OPEREG, *arguments], capture_output=True, text=True, env=environment)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_version_and_help(site):
    assert opereg(site, "--version").stdout == f"opereg {version('opereg')}\n"
    commands = opereg(site, "--help").stdout.partition("Commands:\n")[2]
    names = [line.split()[0] for line in commands.splitlines()]
    assert names == [
        "evaluate",
        "compare",
        "inspect",
        "convert",
        "collect",
        "benchmark",
        "list",
        "show",
        "check",
    ]


def test_list_shows_components_and_broken_plugins_verbatim(site):
    site.install("acme", offering("mine", summary=MARKUP))
    site.install("faulty", f"raise RuntimeError({MARKUP!r})")
    shown = lines(opereg(site, "list").stdout)
    assert f"mine {MARKUP} acme 1.2" in shown
    assert f"faulty_0 RuntimeError: {MARKUP} faulty 1.2" in shown


@pytest.mark.parametrize("kind", ["learner", "learners"])
def test_list_one_kind_as_json(site, kind):
    site.install("acme", offering("mine", kind="learner") + "print('noise')", "raise SystemExit(1)")
    listing = json.loads(opereg(site, "list", kind, "--json").stdout)
    assert {entry["kind"] for entry in listing["components"]} == {"learner"}
    assert listing["components"][-1] == {
        "kind": "learner",
        "name": "mine",
        "summary": "A test component.",
        "distribution": "acme",
        "version": "1.2",
        "target": "acme_0:Thing",
        "built_in": False,
    }
    assert [plugin["cause"] for plugin in listing["broken"]] == ["SystemExit: 1"]


@pytest.mark.parametrize("argument", ["list", "--help"])
def test_no_numerical_library_is_imported(site, argument):
    log = opereg(site, argument, PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "scipy", "sklearn", "torch", "gymnasium", "duckdb", "pyarrow"}
    assert "rich" not in imported


def test_list_works_on_an_ascii_terminal(site):
    site.install("acme", offering("mine", summary="Weighs by \N{GREEK SMALL LETTER MU}."))
    assert "mine" in opereg(site, "list", PYTHONIOENCODING="ascii").stdout


def test_show_describes_every_kind_with_the_name(site):
    site.install("acme", offering("mine"), LEARNER)
    assert {
        "mine: estimator from acme 1.2",
        "A test component.",
        "clip float | none none",
        "depth int 3",
        "mine: learner from acme 1.2",
        f"Fits {MARKUP}",
        "Roles: q, ratio",
        "size int (required)",
        "tag str [red]",
    } <= set(lines(opereg(site, "show", "mine").stdout))


def test_show_reflows_prose_and_attributes_but_not_formulas(site):
    docstring = (
        "One two\nthree four five six seven eight nine ten:\n    v = a  +  b\n    q = r\n\n"
        "- one\n- two\n\n"
        "Attributes:\n    size: one two\n        three four five six seven\n    tag: a word."
    )
    site.install("acme", offering("mine") + f"Thing.__doc__ = {docstring!r}")
    assert (
        "One two three four five six seven eight\nnine ten:\n    v = a  +  b\n    q = r\n\n"
        "- one\n- two\n\n"
        "Attributes:\n    size: one two three four five six\n        seven\n    tag: a word.\n"
    ) in opereg(site, "show", "mine", COLUMNS="40").stdout


def test_show_reports_a_failed_import_after_the_rest(site):
    site.install("acme", offering("mine"))
    site.install("faulty", offering("mine") + "del Thing")
    result = opereg(site, "show", "mine", status=2)
    assert "acme/mine: estimator" in result.stdout
    assert "plugin faulty 1.2 failed to import" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["list", "things"], "The kinds are estimator, learner"),
        (["show", "magik-trick"], "Did you mean magic-trick"),
        (["evaluat"], "No such command 'evaluat'"),
    ],
)
def test_bad_input_exits_2(site, arguments, message):
    site.install("acme", offering("magic-trick"))
    result = opereg(site, *arguments, status=2)
    assert message in result.stderr
    assert not result.stdout


def test_ctrl_c_exits_quietly(site):
    site.install("slow", "import time\nprint('ready', flush=True)\ntime.sleep(30)")
    with subprocess.Popen(
        [OPEREG, "list"],
        stderr=subprocess.PIPE,
        text=True,
        env=site.environment,
        # A test run started in the background would pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "Interrupted.\n"
    assert process.returncode == 130


@pytest.mark.parametrize("arguments", [["list"], ["list", "--json"], ["show", "mine"]])
def test_a_closed_pipe_exits_quietly(site, arguments):
    site.install("acme", offering("mine"))
    reader, writer = os.pipe()
    os.close(reader)
    environment = site.environment | {"PYTHONUNBUFFERED": ""}
    result = subprocess.run(
        [OPEREG, *arguments], stdout=writer, stderr=subprocess.PIPE, env=environment
    )
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")
