"""The manual's examples run and print what it says, its links resolve, and it omits no name."""

import inspect
import json
import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import click
import numpy as np
import pytest
from click.testing import CliRunner

import opereg
from opereg.cli import main
from opereg.components.registry import component

ROOT = Path(__file__).parents[1]
PAGES = [
    page.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/*.md", "examples/*/README.md")
    for page in sorted(ROOT.glob(pattern))
]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
USERS_FILE = re.compile(r"\b(logs\.parquet|visits\.csv|human-v2)\b")
"""Commands on these stand for a reader's own files, and are not run."""
NEEDS = {"docs/d3rlpy.md": "d3rlpy", "docs/training.md": "stable_baselines3"}


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def in_a_folder_with_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def run(arguments):
    result = CliRunner().invoke(main, shlex.split(arguments, comments=True))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if not page.startswith("examples")])
def test_examples_run_and_print_what_is_shown(page, capsys, monkeypatch):
    if page in NEEDS:
        pytest.importorskip(NEEDS[page])
    module = ModuleType("manual")  # a dataclass's options are looked up in its module
    monkeypatch.setitem(sys.modules, "manual", module)
    for language, code, expected in FENCED.findall(read(page)):
        if language == "python":
            exec(compile(code, page, "exec"), vars(module))
            printed = capsys.readouterr().out
            assert not expected or printed == expected
        elif language == "sh":
            for arguments in re.findall(r"^opereg (.*)", code.replace("\\\n", ""), re.MULTILINE):
                if not USERS_FILE.search(arguments):
                    run(arguments)
        elif session := re.match(r"\$ opereg (\w+ examples/.*?)\n(.*)", code, re.DOTALL):
            assert run(session[1]).split() == session[2].split()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_the_imports_of_scripts_too_slow_to_run_resolve(script):
    pytest.importorskip("d3rlpy")
    exec("\n".join(re.findall(r"^(?:from|import) .*", read(script), re.MULTILINE)), {})


def prose(name):
    return FENCED.sub("", read(name))


def anchors(name):
    headings = re.findall(r"^#+ (.*)", prose(name), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_and_their_anchors_resolve(page):
    broken = []
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
        path, _, anchor = link.partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    pages = [page for page in PAGES if page.startswith("docs/")]
    assert [page for page in pages if f"]({page}) |" not in read("README.md")] == []


def test_the_map_of_the_code_has_every_package_and_no_stale_path():
    paths = set(re.findall(r"`((?:opereg|plugins|adapters)/[\w/.]*)`", read("CONTRIBUTING.md")))
    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert {f"opereg/{it.parent.name}/" for it in ROOT.glob("opereg/*/__init__.py")} <= paths


@pytest.mark.parametrize("name", opereg.__all__)
def test_the_reference_has_each_name_with_its_true_signature(name):
    """A class may go without a signature; a function may not."""
    page, item = " ".join(read("docs/api.md").split()), getattr(opereg, name)
    if not inspect.isfunction(item) and f"| `{name}` |" in page:
        return
    parameters = inspect.signature(item).parameters.values()
    bare = inspect.Signature([it.replace(annotation=it.empty) for it in parameters])
    assert re.search(rf"[` ]{re.escape(f'{name}{bare}')}", page), f"{name}{bare}"


@pytest.mark.parametrize("name", main.list_commands(click.Context(main)))
def test_the_reference_has_each_command_with_its_options(name):
    page = read("docs/api.md")
    text = re.search(rf"^\| `opereg {name}\b.*", page, re.MULTILINE)[0]
    if "shared ones" in text:
        text += page.partition("| Shared by")[2]
    command = main.get_command(click.Context(main), name)
    options = {flag for it in command.params for flag in it.opts if flag.startswith("--")}
    assert set(re.findall(r"`(--[\w-]+)`", text)) == options


@pytest.mark.parametrize(
    ("kind", "page"),
    [("estimators", "estimators"), ("learners", "learners"), ("environments", "benchmarks")],
)
def test_every_built_in_component_is_on_its_page(kind, page):
    names = re.findall(r"^(\S+) .* built-in", run(f"list {kind}"), re.MULTILINE)
    assert names
    assert [name for name in names if not re.search(f"`{name}[`:]", read(f"docs/{page}.md"))] == []


def test_every_key_of_a_reports_json_is_explained():
    logs = "examples/frozen_lake.csv --policy examples/frozen_lake_policy.csv --horizon 100"
    report = json.loads(run(f"evaluate {logs} --json --width 0.1 --require-improvement"))
    parts = report, report["estimates"]["auto"], report["gate"], report["episodes_for"]
    page = read("docs/verdicts.md").partition("## In Python and JSON")[2]
    assert [key for part in parts for key in part if f"`{key}`" not in page] == []


def test_the_demo_covers_the_true_value():
    arguments = re.search(r"bin/opereg (.*)", read("Makefile").replace("\\\n", ""))[1]
    low, high = re.search(r"interval (\S+) to (\S+),", run(arguments)).groups()
    truth = component("environment", "frozen-lake").truth().value
    assert float(low) < truth < float(high)
    assert f"{truth:.4f}" in read("README.md")


def test_the_demo_files_come_from_the_frozen_lake_task():
    task, states = component("environment", "frozen-lake"), np.arange(16)
    made, stored = task.collect(300, seed=0), opereg.load("examples/frozen_lake.csv")
    for field in "observations", "actions", "rewards", "offsets", "log_propensities":
        np.testing.assert_allclose(getattr(stored, field), getattr(made, field))
    policy = opereg.as_policy("examples/frozen_lake_policy.csv")
    np.testing.assert_allclose(policy(states), task.target(states))
