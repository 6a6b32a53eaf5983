"""The manual's examples run and print what it says, and the demo files are what it says."""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from click.testing import CliRunner

import opereg
from opereg.cli import main
from opereg.components.registry import component

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
NEEDS_A_TRAINED_MODEL = "opereg_adapters.d3rlpy.policy"


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def in_a_folder_with_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def run(arguments):
    result = CliRunner().invoke(main, shlex.split(arguments))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(read(page))])
def test_python_examples_run_and_print_the_text_below_them(page, capsys, monkeypatch):
    module = ModuleType("manual")  # a dataclass's options are looked up in its module
    monkeypatch.setitem(sys.modules, "manual", module)
    for code, expected in EXAMPLE.findall(read(page)):
        if NEEDS_A_TRAINED_MODEL not in code:
            exec(compile(code, page, "exec"), vars(module))
            printed = capsys.readouterr().out
            assert not expected or printed == expected


def test_the_demo_covers_the_true_value():
    arguments = re.search(r"bin/opereg (.*)", read("Makefile").replace("\\\n", ""))[1]
    low, high = re.search(r"interval (\S+) to (\S+),", run(arguments)).groups()
    truth = component("environment", "frozen-lake").truth().value
    assert float(low) < truth < float(high)
    assert f"{truth:.4f}" in read("README.md")


def test_the_report_in_the_manual_is_real():
    arguments, shown = re.search(
        r"\$ opereg (.*?)\n(.*?)```", read("docs/verdicts.md"), re.S
    ).groups()
    assert run(arguments).split() == shown.split()


def test_the_demo_files_come_from_the_frozen_lake_task():
    task, states = component("environment", "frozen-lake"), np.arange(16)
    made, stored = task.collect(300, seed=0), opereg.load("examples/frozen_lake.csv")
    for field in "observations", "actions", "rewards", "offsets", "log_propensities":
        np.testing.assert_allclose(getattr(stored, field), getattr(made, field))
    policy = opereg.as_policy("examples/frozen_lake_policy.csv")
    np.testing.assert_allclose(policy(states), task.target(states))
