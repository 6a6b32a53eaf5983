"""examples/opereg-example, installed by pip beside opereg's wheel in a fresh environment."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "opereg-example"
OFFERED = {"blended-drl", "ltmle", "shrunk-table", "lightgbm", "machine", "diary"}


def fresh_environment(folder):
    """A virtual environment that is lent every package of this one but opereg."""
    venv.create(folder / "venv", symlinks=True)
    (lent := folder / "lent").mkdir()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "opereg" not in package.name:
            (lent / package.name).symlink_to(package)
    (next(folder.glob("venv/lib/*/site-packages")) / "lent.pth").write_text(str(lent))
    return folder / "venv" / "bin"


@pytest.mark.parametrize("name", ["estimator.py", "boosting.py"])
def test_an_estimator_and_a_learner_take_25_lines_at_most(name):
    assert len((EXAMPLE / "opereg_example" / name).read_text().splitlines()) <= 25


def test_it_installs_runs_with_the_built_ins_and_uninstalls(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    programs = fresh_environment(tmp_path)
    python, opereg = programs / "python", programs / "opereg"

    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def third_party():
        listing = json.loads(run(opereg, "list", "--json"))
        assert listing["broken"] == []
        assert any(it["built_in"] for it in listing["components"])
        return {it["name"] for it in listing["components"] if not it["built_in"]}

    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    offline = "--no-index", "--no-build-isolation", "--no-compile", "--disable-pip-version-check"
    offline += ("--no-deps",)  # they are lent, and lightgbm may be absent
    run(python, "-m", "pip", "install", *offline, *tmp_path.glob("opereg-*.whl"), EXAMPLE)
    assert run(python, "-c", "import opereg; print(opereg.__file__)").startswith(str(tmp_path))
    assert third_party() == OFFERED

    run(opereg, "collect", "machine", "--episodes", "300", "--out", "logs.parquet")
    evaluate = opereg, "evaluate", "logs.parquet", "--policy", "uniform", "--json"
    mixes = [("blended-drl", "tabular"), ("drl", "shrunk-table")]
    reports = [json.loads(run(*evaluate, "-e", name, "--q", q)) for name, q in mixes]
    for names, report in zip(mixes, reports, strict=True):
        assert set(names) <= {it["name"] for it in report["components"]}
    assert reports[0]["value"] == pytest.approx(reports[1]["value"], abs=0.3)

    sample = EXAMPLE / "tests" / "week.diary"
    assert "9 passed" in run(opereg, "check", "diary", "--sample", sample)
    run(python, "-B", "-m", "pytest", "-p", "no:cacheprovider", EXAMPLE)

    run(python, "-m", "pip", "uninstall", "--yes", "opereg-example")
    assert third_party() == set()
