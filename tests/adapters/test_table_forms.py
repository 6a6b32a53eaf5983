"""Many files, compressed files, gaps, nested cells, times, units, and writing tables."""

import bz2
import csv
import gzip
import json
import subprocess
import sys
import uuid
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from opereg import InputError, Trajectories, load
from opereg.cli import main
from opereg.io.blocks import open_blocks
from same_logs import assert_same

CSV = "episode,step,action,reward\n4,0,0,1\n4,1,1,2\n5,0,1,3\n"
JSON = '{"action": 0, "reward": 1}\n{"action": 1, "reward": 2}\n{"action": 1, "reward": 3}\n'
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


@pytest.fixture
def read(tmp_path):
    def read(text, **columns):
        (tmp_path / "logs.csv").write_text(text)
        return load(tmp_path / "logs.csv", columns)

    return read


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize(("suffix", "text"), [("csv", CSV), ("jsonl", JSON)])
def test_compressed_files(tmp_path, packer, suffix, text):
    path, packed = tmp_path / f"logs.{suffix}.{packer}", PACKERS[packer](text.encode())
    path.write_bytes(packed)
    assert load(path).rewards.tolist() == [1, 2, 3]
    path.write_bytes(packed[:-12])
    with pytest.raises(InputError, match=f"not a sound .{packer} file"):
        load(path)


def test_other_archives_get_advice(tmp_path):
    pd.DataFrame({"action": [0], "reward": [1]}).to_csv(tmp_path / "logs.csv.zip")
    with pytest.raises(InputError, match="Unpack it"):
        load(tmp_path / "logs.csv.zip")


def test_folders_and_patterns_of_text_files(tmp_path):
    (tmp_path / "day2.csv").write_text(CSV)
    (tmp_path / "day3.csv").write_text("episode,step,action,reward\n")
    (tmp_path / "day10.csv.gz").write_bytes(gzip.compress(b"Reward;Action;Step;Episode\n4;0;1;5\n"))
    for name in ("_SUCCESS", "README.txt", ".day2.csv.crc"):
        (tmp_path / name).write_text("no table")
    for source in (tmp_path, tmp_path / "day*", tmp_path / "**" / "*.csv*"):
        assert load(source).returns().tolist() == [3, 7]
    with pytest.raises(InputError, match="no file matches"):
        load(tmp_path / "*.tsv")
    (tmp_path / "day4.csv").write_text("episode,step,action,reward\n6,0,0,1\n6,1,0,x\n")
    with pytest.raises(InputError, match=r"day4\.csv, line 3, column 'reward'"):
        load(tmp_path)
    (tmp_path / "day5.jsonl").write_text(JSON)
    with pytest.raises(InputError, match=r"day2\.csv and day5\.jsonl"):
        load(tmp_path)


def test_missing_features(read):
    logs = read("obs_n,obs_word,action,reward\n1,NA,0,1\n,,0,1\nNA,SE,0,1\n2,SE,0,1\n")
    np.testing.assert_array_equal(logs.observations["obs_n"], [1, np.nan, np.nan, 2])
    assert logs.observations["obs_word"].tolist() == ["NA", "(missing)", "SE", "SE"]
    assert "Missing values in obs_n, obs_word" in " ".join(logs.notes)
    with pytest.raises(InputError, match=r"line 3, .*not finite"):
        read("obs,action,reward\n,0,1\ninf,0,1\n")


@pytest.mark.parametrize("form", ["arrow", "polars", "json"])
def test_structs_and_lists_with_gaps(tmp_path, form):
    first, second = {"at": [1.5, None], "who": {"name": "a"}}, {"at": None, "who": {"name": None}}
    action = {"x": 1, "y": 2}
    rows = [
        {"episode": 0, "obs": now, "next_obs": after, "action": action, "reward": 1}
        for now, after in [(first, second), (second, first)]
    ]
    polars = pl.from_arrow(pa.Table.from_pylist(rows))
    polars.write_ndjson(tmp_path / "logs.jsonl")
    forms = {"arrow": pa.Table.from_pylist(rows), "polars": polars, "json": tmp_path / "logs.jsonl"}
    logs = load(forms[form])
    np.testing.assert_array_equal(logs.observations["at"], [[1.5, np.nan], [np.nan, np.nan]])
    assert logs.observations["who"]["name"].tolist() == ["a", "(missing)"]
    assert logs.final_observations["who"]["name"].tolist() == ["a"]
    assert logs.actions.tolist() == [[1, 2], [1, 2]]


@pytest.mark.parametrize(
    ("header", "cells", "shape", "discrete"),
    [
        ("action", "2.0", (1,), True),
        ("action_0", "2.0", (1, 1), False),
        ("action_0,action_1", "2,0", (1, 2), True),
        ("action_0,action_1", "2.0,0.0", (1, 2), False),
        ("action_0,action_1", "2,0.5", (1, 2), False),
    ],
)
def test_which_actions_are_discrete(read, header, cells, shape, discrete):
    logs = read(f"{header},reward\n{cells},1\n")
    assert (logs.actions.shape, logs.discrete) == (shape, discrete)


@pytest.mark.parametrize(
    "times",
    [
        ["2024-01-10 09:00:00", "2024-01-09 10:00:00", "2024-01-09 10:00:00"],
        ["2024-01-10T09:00:00Z", "2024-01-10T10:00:00+02:00", "2024-01-01T00:00:00Z"],
        pd.to_datetime(["2024-01-10", "2024-01-09", "2024-01-01"]),
        pd.to_datetime(["2024-01-10", "2024-01-09", "2024-01-01"]).date,
    ],
)
def test_timestamps_as_steps(times):
    frame = pd.DataFrame({"episode": list("aab"), "step": times, "action": 0, "reward": [2, 1, 3]})
    assert load(frame).rewards.tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="episode a has this time twice"):
        load(frame.iloc[[0, 1, 0]])


def test_times_that_belie_the_order_are_asked_about(read):
    text = "episode,timestamp,action,reward\n1,8.5,0,2\n1,4,0,1\n"
    with pytest.raises(InputError, match=r"line 3.*--column time=timestamp"):
        read(text)
    assert read(text, time="timestamp").rewards.tolist() == [1, 2]
    assert read(text, time="").rewards.tolist() == [2, 1]


def test_times_let_episodes_lie_in_any_file(tmp_path):
    for day in (1, 2):
        rows = f"p1,2024-01-0{day},0,{day}\np2,2024-01-0{day},0,0\n"
        (tmp_path / f"{day}.csv").write_text("episode,step,action,reward\n" + rows)
    assert load(tmp_path).returns().tolist() == [3, 0]


def test_units(read):
    text = "episode,patient,action,reward\n0,ann,0,1\n1,bo,0,1\n0,ann,0,1\n2,ann,0,1\n"
    assert read(text, unit="patient").units.tolist() == ["ann", "bo", "ann"]
    assert read(text, unit="patient", episode="").units.tolist() == ["ann", "bo", "ann", "ann"]
    assert read("unit,action,reward\n7,0,1\n7,0,1\n").units.tolist() == [7, 7]
    with pytest.raises(InputError, match=r"line 6, .* from ann to bo within episode 2"):
        read(text + "2,bo,0,1\n", unit="patient")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("action_0,action_1,reward\n" + "0,1,1\n1,0,1\n" * 10, "one-hot"),
        ("action_0,action_1,reward\nup,1,1\n", "one is text"),
        ("action_0,action_1,reward,target_prob_0\n0,2,1,1\n", "like target_prob_0_2"),
        ("step,action,reward\n2024-01-01,0,1\n", "Give an episode column"),
        ("episode,step,action,reward\n0,01/02/2024,0,1\n", "Write every time like 2024-01-31"),
        ("episode,step,action,reward\n0,0,0,1\n0,4,0,1\n", "--column time=step"),
        ("episode,time_limit,action,reward\n0,0,0,1\n0,1,0,1\n", "--column truncated=time_limit"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


LOGS = Trajectories(
    observations=np.array([[0.1, 1], [np.nan, 2], [0.3, 3]]),
    actions=np.array([[0, 1], [1, 1], [0, 1]]),
    action_labels=np.array([[0, 1], [1, 0], [1, 1]]),
    target_probabilities=np.tile([0.5, 0.125, 0.375], (3, 1)),
    rewards=np.array([1, 1 / 3, 2]),
    offsets=np.array([0, 2, 3]),
    terminated=np.array([False, True]),
    log_propensities=np.log([0.3, 0.7, 0.3]),
    final_observations=np.array([[0.4, 4]]),
    has_final=np.array([True, False]),
    episode_ids=np.array(["01", "b, c"]),
    units=np.array([3, 3]),
    time_limit=5,
)
PLAIN = {"action_labels": None, "target_probabilities": None}


def observing(observations, final):
    return replace(LOGS, observations=observations, final_observations=final)


FLAT = [
    LOGS,
    replace(LOGS, actions=np.array([[0.0], [1], [1]]), **PLAIN),
    replace(observing(np.arange(3), np.array([9])), actions=np.array(["up", "up", "no"]), **PLAIN),
]
IMAGES = np.arange(16, dtype=np.uint8).reshape(4, 2, 2)
NESTED = [
    observing(IMAGES[:3], IMAGES[3:]),
    observing(
        {"a": IMAGES[:3], "b": np.array(list("xyz"))}, {"a": IMAGES[3:], "b": np.array(["w"])}
    ),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("logs", FLAT + NESTED)
def test_a_frame_reads_back_whole(logs):
    assert_same(load(logs.to_frame()), logs, skip=["notes", "observation_names"])


def test_a_frame_says_what_it_cannot_hold():
    with pytest.warns(UserWarning, match="no place for action_labels"):
        replace(LOGS, target_probabilities=None).to_frame()
    with pytest.raises(InputError, match="initial_observations"):
        replace(LOGS, initial_observations=np.zeros((1, 2))).to_frame()


def convert(logs, out):
    logs.save(out.with_name("in.parquet"))
    result = CliRunner().invoke(main, ["convert", str(out.with_name("in.parquet")), str(out)])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
@pytest.mark.parametrize("logs", FLAT)
def test_converting_to_csv(tmp_path, logs, name):
    assert "This format" not in convert(logs, tmp_path / name)
    assert_same(load(tmp_path / name), logs, skip=["notes", "observation_names"])


FORMULAS = ["=1+1", "+a", "-b", "@c", "'=1+1", "''=1+1", "'d", "e=1", '=F("x",1)', "\uff1d2"]


@pytest.mark.parametrize("words", [FORMULAS, FORMULAS[:7]], ids=["quoted", "bare"])
def test_text_in_a_csv_is_no_formula_and_reads_back(tmp_path, words):
    words, n = np.array(words), len(words)
    logs = Trajectories(
        observations=words,
        final_observations=words[::-1],
        actions=words,
        action_labels=np.sort(words),
        target_probabilities=np.eye(n),
        rewards=np.full(n, -1.5),
        offsets=np.arange(n + 1),
        terminated=np.ones(n, bool),
        episode_ids=words,
        units=words,
    )
    assert "This format" not in convert(logs, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {cell for cell in cells if cell.startswith(tuple("=+-@\uff1d"))} == {"-1.5"}
    copy = load(tmp_path / "out.csv")
    assert_same(copy, logs, skip=["notes", "observation_names"])
    assert any("apostrophe" in note for note in copy.notes)
    assert logs.to_frame()["action"].tolist() == words.tolist()


def test_converting_says_what_changes(tmp_path):
    said = convert(NESTED[0], tmp_path / "out.csv")
    assert "holds observations, final_observations in another form" in said


def test_converting_for_d3rlpy(tmp_path):
    d3rlpy = pytest.importorskip("d3rlpy")
    said = convert(FLAT[2], tmp_path / "out.h5")
    assert "no place for log_propensities, final_observations, units" in said
    with (tmp_path / "out.h5").open("rb") as file:
        dataset = d3rlpy.dataset.ReplayBuffer.load(file, d3rlpy.dataset.InfiniteBuffer())
    assert [episode.actions.ravel().tolist() for episode in dataset.episodes] == [[1, 1], [0]]


CELLS = ["01", "0x1F", "1.10", "nan", "", "TRUE", "9" * 19, '"a,b"', ' "a"', '"a\nb"']


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("name", ["step", "obs", "reward", "done"])
def test_a_ragged_or_padded_table_reads_as_a_tidy_one_does(read, name, cell):
    """A spare comma sets the row aside, and a space takes each column off its short cut."""
    first = {"episode": 7, "step": 0, "obs": 1, "action": 0, "reward": 1, "done": 1}
    rows = [first, first.values(), (first | {"episode": 8, name: cell}).values()]
    head, row, last = (",".join(map(str, it)) for it in rows)

    def outcome(row):
        try:
            logs = read(f"Title\n\n{head}\n{row}\n{last}\n")
        except InputError as error:
            return str(error)
        kept = "episode_ids", "observations", "actions", "rewards", "terminated"
        return [repr(getattr(logs, it)) for it in kept]

    assert outcome(row) == outcome(row.replace(",", " ,") + " ,")


def test_loading_imports_no_scipy(tmp_path):
    (tmp_path / "logs.csv").write_text(CSV)
    code = "import sys, opereg; opereg.load('logs.csv'); assert 'scipy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_uuids_as_duckdb_writes_them(tmp_path):
    ids = [str(uuid.UUID(int=7**40 * i)) for i in (1, 1, 2)]
    table = pa.table({"episode": ids, "reward": [1, 2, 3]})
    query = "SELECT episode::UUID AS episode, uuid() AS request, 0 AS action, reward FROM steps"
    duckdb.from_arrow(table).query("steps", query).write_parquet(str(tmp_path / "logs.parquet"))
    for logs in (load(tmp_path / "logs.parquet"), open_blocks(tmp_path)[0].read()):
        assert (logs.episode_ids.tolist(), logs.returns().tolist()) == (ids[1:], [3, 3])


@pytest.mark.parametrize("nested", [False, True])
def test_json_objects_with_many_keys(tmp_path, nested):
    rows = [{f"obs_{key}": key + row / 2 for key in range(250)} for row in range(3)]
    rows = [({"obs": it} if nested else it) | {"action": 0, "reward": 1} for it in rows]
    (tmp_path / "logs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    seen = load(tmp_path / "logs.jsonl").observations
    assert (seen["obs_249"] if nested else seen[:, 249]).tolist() == [249, 249.5, 250]


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 2, 1)])
def test_tensor_columns(tmp_path, axes):
    images = np.arange(96, dtype=np.uint8).reshape(4, 2, 3, 4).transpose(axes)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(images)
    columns = {"obs": tensors[:3], "next_obs": tensors.take([1, None, 3]), "episode": [0, 0, 1]}
    table = pa.table(columns | {"action": [0, 1, 0], "reward": [1, 2, 3]})
    pq.write_table(table.drop_columns("next_obs"), tmp_path / "logs.parquet")
    for logs in (open_blocks(tmp_path)[0].read(), load(tmp_path / "logs.parquet"), load(table)):
        assert_same(logs.observations, images[:3])
    assert_same(logs.final_observations, images[3:])
