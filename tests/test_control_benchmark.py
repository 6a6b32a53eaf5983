"""benchmarks/control.py: its figures, its cache, its raw file and its baseline."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from opereg.components.registry import component

# Last on the path, since benchmarks/coverage.py has the name of a package.
sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

import control
import control_data
import control_tables


def trial(task="hopper", kind="replay"):
    """Three policies over a range of 10."""
    fields = "truth", "value", "fqe", "interval", "verdict"
    policies = {
        "a": (0, 1, 6, [-1, 3], "reliable"),
        "b": (4, 9, 4, [8, 10], "reliable"),
        "c": (10, 7, -2, [-np.inf, np.inf], "unreliable"),
    }
    return {
        "task": task,
        "kind": kind,
        "seed": 0,
        "policies": {name: dict(zip(fields, it, strict=True)) for name, it in policies.items()},
        "ranking": ["b", "c", "a"],
        "seconds": 15,
        "first_seconds": 10,
        "fqe_seconds": 30,
    }


def test_figures_of_one_log():
    found = control_tables.score(trial())
    assert found.ours == pytest.approx((0.3, 0.5, 0.6))
    assert found.fqe == pytest.approx((0.6, -1, 1))
    rows = control_tables.against_targets([found, found], [found])
    assert [row[1].removesuffix(" **miss**") for row in rows] == [
        *("0.50", "0.50", "0.50", "0.60"),
        *("67% (4 of 6)", "50% (2 of 4)", "50% (2 of 4)", "33% (2 of 6)", "33% (1 of 3)"),
        *("0.50", "0.25"),
    ]
    assert [i for i, row in enumerate(rows) if "miss" not in row[1]] == [0, 1, 9]


def test_a_raw_file_is_reported_by_set_with_nothing_run_again(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OPEREG_CONTROL_CACHE", str(tmp_path / "cache"))
    raw, refused = tmp_path / "raw.jsonl", trial("breakout") | {"refusal": "too few episodes"}
    raw.write_text("".join(json.dumps(it) + "\n" for it in (trial("walker"), trial(), refused)))
    control.main(["--raw", str(raw), "--report"])
    tuning, held_back = capsys.readouterr().out.split("### The held-back tasks")
    assert "`hopper`" in tuning and "too few episodes" in tuning and "`walker`" not in tuning
    assert "| `walker`, replay, 0 | 0.300 (0.600) | 0.50 |" in held_back
    control.main(["--raw", str(raw), "--tasks", "walker", "--kinds", "replay", "--seeds", "0"])
    assert capsys.readouterr().out.endswith(held_back)
    assert not (tmp_path / "cache").exists()


def test_logs_are_cached_by_task_kind_and_seed(tmp_path, monkeypatch):
    short = replace(control_data.environment("acrobot"), horizon=5)
    monkeypatch.setenv("OPEREG_CONTROL_CACHE", str(tmp_path))
    monkeypatch.setattr(control_data, "environment", lambda task: short)
    monkeypatch.setattr(control_data, "STEPS", 50)
    keys = ("single", 0), ("single", 1), ("replay", 0), ("single", 0)
    logs = [control_data.logs("acrobot", *key) for key in keys]
    assert [it.n_steps for it in logs] == [50] * 4
    assert [it.log_propensities is None for it in logs] == [False, False, True, False]
    assert len({it.observations.tobytes() for it in logs}) == len([*tmp_path.glob("*/*")]) == 3


@pytest.mark.parametrize("name", ["cartpole:horizon=4", "linear-quadratic:horizon=3,gamma=0.9"])
def test_the_baseline_finds_each_policys_value(name):
    pytest.importorskip("torch")
    from control_fqe import fqe

    task = component("environment", f"{name},rollouts=5000")
    policies = {"target": task.target, "behavior": task.behavior}
    found = fqe(task.collect(1000), policies, task.gamma, task.horizon, batches=300)
    expected = {name: task.value_of(policy).value for name, policy in policies.items()}
    assert found == pytest.approx(expected, rel=0.08)
