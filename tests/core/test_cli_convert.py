from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import opereg
from opereg.api.inspection import summarize
from opereg.cli import main

CLICK = ("--column", "reward=click")


def run(*arguments):
    return CliRunner().invoke(main, ["convert", *arguments])


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def in_a_folder_with_logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    columns = {"action": ["a", "b"], "click": [1.0, 3.0], "extra": [7, 8]}
    pq.write_table(pa.table(columns), "logs.parquet")
    Path("link.parquet").symlink_to("logs.parquet")


@pytest.mark.parametrize(
    "command",
    [
        "convert @.csv @.parquet",
        "convert @.csv out@.csv",
        "convert @.csv out.parquet --column reward=absent",
        "convert @.csv out.parquet extra@",
        "convert absent@.csv out.parquet",
        "inspect @.csv",
        "evaluate @.csv --policy @.npy -e is --by obs_@ --html @.html",
        "compare @.csv --policy . -e is",
        "collect ring --out @.parquet --episodes 5",
    ],
)
def test_no_command_sends_the_terminal_codes_from_a_name(command):
    name = "a\x1b]0;title\x07\x9b2J\u202e"
    rows = "".join(f"{k % 2},{k % 3},0.5,x{name},1\n" for k in range(40))
    Path(f"{name}.csv").write_text(f"action,reward,propensity,obs_{name},{name}\n{rows}", "utf-8")
    np.save(f"{name}.npy", [0.5, 0.5])
    arguments = [it.replace("@", name) for it in command.split()]
    output = CliRunner().invoke(main, arguments, catch_exceptions=False).output
    assert "\\x1b" in output and not set(output) & set("\x1b\x07\x9b\u202e")


def test_the_stored_logs_need_no_mapping_and_unused_columns_are_named():
    before = files()
    result = run("logs.parquet", "out.parquet", *CLICK)
    assert "Wrote 2 episodes, 2 steps, to out.parquet." in result.stdout
    assert "extra" in result.stdout
    stored = opereg.load("out.parquet")
    assert np.array_equal(stored.rewards, [1, 3])
    assert summarize(stored) == summarize(opereg.load("logs.parquet", {"reward": "click"}))
    assert before.items() < files().items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["logs.parquet", "logs.parquet", *CLICK], "would replace the logs"),
        (["~/logs.parquet", "./logs.parquet", *CLICK], "would replace the logs"),
        (["link.parquet", "logs.parquet", *CLICK], "would replace the logs"),
        (["logs.parquet", "link.parquet", *CLICK], "would replace the logs"),
        ([".", "logs.parquet"], "would replace the logs"),
        (["logs.parquet", "out.xlsx", *CLICK], "no adapter writes .xlsx"),
        (["lo*.parquet", "logs.parquet", *CLICK], "would replace the logs"),
        (["logs.parquet", "absent/out.parquet", *CLICK], "does not exist"),
        (["absent.csv", "logs.parquet"], "no such file"),
        (["logs.parquet", "out.parquet"], "reward"),
        (["logs.parquet", "out.parquet", "--column", "click"], "write FIELD=NAME"),
    ],
)
def test_bad_input_exits_2_and_changes_no_file(arguments, message):
    before = files()
    result = run(*arguments)
    assert (result.exit_code, result.stdout, files()) == (2, "", before)
    assert message in result.stderr
