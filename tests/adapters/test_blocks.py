import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opereg import InputError, load
from opereg.data import subsets
from opereg.io import blocks, spans
from opereg.io.blocks import open_blocks
from opereg.plugin import NotInBlocks
from same_logs import assert_same

LENGTHS = [4, 2, 4, 1, 3, 4, 2, 1, 1, 2, 3]


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_STEPS", 5)
    monkeypatch.setattr(spans, "BATCH_ROWS", 7)


def table(lengths=LENGTHS):
    step = np.concatenate([np.arange(length) for length in lengths])
    rows = np.arange(len(step))
    done = np.append(step[1:] == 0, True)
    episode = np.repeat(range(len(lengths)), lengths)
    columns = {"obs": rows % 5, "action": rows % 3, "reward": rows / 2, "done": done}
    return pd.DataFrame({"episode": episode, "step": step, **columns})


def write(folder, frames):
    for i, frame in enumerate(frames):
        frame.to_parquet(folder / f"part-{i}.parquet", row_group_size=3)
    return folder


def cut(frame, *rows):
    return [frame.iloc[start:stop] for start, stop in pairwise([0, *rows, len(frame)])]


def agree(source, columns=None):
    found = pickle.loads(pickle.dumps(open_blocks(source, columns)))
    parts, whole = [block.read() for block in found], load(source, columns)
    assert_same(subsets.join(parts), whole, skip=["notes"])
    for block, part in zip(found, parts, strict=True):
        assert block.n_steps == part.n_steps
        assert part.n_steps <= 10 or part.n_episodes == 1
        assert_same((part.time_limit, part.action_labels), (whole.time_limit, whole.action_labels))
        assert (part.unobserved is None) == (whole.unobserved is None)
        assert part.episode_ids.dtype == whole.episode_ids.dtype
    return whole


CHANGES = {
    "plain": lambda it: it,
    "no step": lambda it: it.drop(columns="step"),
    "no id": lambda it: it.drop(columns="episode"),
    "no flags": lambda it: it.drop(columns="done"),
    "bandit": lambda it: it.drop(columns=["episode", "step", "done"]),
    "one text id": lambda it: it.assign(episode=it.episode.astype(str).replace("9", "last")),
    "ids as digits": lambda it: it.assign(episode=it.episode.astype(str).astype("category")),
    "signed actions": lambda it: it.assign(action=it.action - 1),
    "continuous at first": lambda it: it.assign(action=it.action + (it.index == 0) / 2),
    "late gaps": lambda it: it.assign(obs=it.obs.astype("Int64").where(it.index != 25)),
    "weights": lambda it: it.assign(weight=1 + it.episode),
    "a late missing outcome": lambda it: it.assign(reward=it.reward.where(it.index != 23)),
    "censored, with no steps": lambda it: it.drop(columns="step").assign(
        reward=it.reward.where(it.index != 23), censored=it.index.isin([5, 23])
    ),
    "units": lambda it: it.assign(unit=it.episode // 3),
    "actions with parts": lambda it: it.rename(columns={"action": "action_0"}).assign(action_1=1),
    "dates": lambda it: it.assign(step=pd.to_datetime(it.step, unit="D")),
    "ids as an index": lambda it: (
        it.drop(columns=["episode", "step"]).assign(done=True).rename_axis("episode")
    ),
    "next observations": lambda it: it.assign(next_obs=it.obs.shift(-1).where(it.episode > 4)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_episodes_straddle_files_and_row_groups(tmp_path, change):
    frame = CHANGES[change](table())
    assert_same(agree(write(tmp_path, cut(frame, 8, 8, 9, 15))), load(frame), skip=["notes"])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.lists(st.integers(1, 12), min_size=1, max_size=6), st.lists(st.integers(0, 30), max_size=3)
)
def test_any_cuts_give_the_same_logs(tmp_path_factory, lengths, rows):
    frame = table(lengths)
    folder = write(tmp_path_factory.mktemp("cuts"), cut(frame, *sorted(rows)))
    assert_same(agree(folder / "*.parquet"), load(frame))


def test_only_parquet_that_is_large_or_in_many_files_has_blocks(tmp_path):
    write(tmp_path, [table(), table([2, 2])])
    table().to_csv(tmp_path / "logs.csv")
    assert agree(tmp_path / "part-0.parquet").time_limit == 4
    for name in ("part-1.parquet", "logs.csv", "absent.parquet", "*.csv"):
        assert open_blocks(tmp_path / name) is None
    assert open_blocks(table()) is None


@pytest.mark.parametrize("without", [[], ["step"], ["step", "done"], ["step", "episode"]])
def test_files_that_each_count_from_0(tmp_path, without):
    frames = [table([2, 3]), table([1, 3, 2]), table([3])]
    logs = agree(write(tmp_path, [frame.drop(columns=without) for frame in frames]))
    assert logs.lengths.tolist() == [2, 3, 1, 3, 2, 3]
    assert logs.episode_ids.tolist() == list(range(6))
    assert ("same episode ids" in " ".join(logs.notes)) == ("episode" not in without)


@pytest.mark.parametrize("read", [load, lambda source: [it.read() for it in open_blocks(source)]])
@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([table([2])[["episode", "action", "reward"]]] * 2, "nothing shows whether"),
        (cut(table().drop(columns=["episode", "step"]), 2), "nothing shows whether"),
        ([table([1, 1]), table([1, 1])[1:]], "episode 1 has step 0 twice"),
        ([table(), table().assign(propensity=1)], "part-0.parquet and part-1.parquet .* propens"),
        ([table(), table().assign(obs="a")], "part-0.parquet and part-1.parquet .* 'obs'"),
        (cut(table().replace(10.0, np.inf), 18), r"part-1.parquet, row 2 .*'reward'"),
    ],
)
def test_files_that_do_not_fit_together(tmp_path, read, frames, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, frames))


def test_scattered_episodes_load_but_have_no_blocks(tmp_path):
    frame = table()
    write(tmp_path, [frame[frame.step == 0], frame[frame.step > 0]])
    assert_same(load(tmp_path), load(frame))
    with pytest.raises(NotInBlocks, match=r"scattered.*opereg convert"):
        open_blocks(tmp_path)


@pytest.mark.parametrize("last", [0.5, -1])
def test_a_block_that_reads_otherwise_is_refused(tmp_path, last):
    frame = table()
    write(tmp_path, [frame.assign(action=[*frame.action[:-1], last])])
    with pytest.raises(InputError, match=r"actions.*opereg convert"):
        open_blocks(tmp_path)[-1].read()


@pytest.mark.parametrize("column", ["day", "episode"])
def test_hive_partitions(tmp_path, column):
    frame = table().assign(day=lambda it: it.episode // 4)
    frame.to_parquet(tmp_path, partition_cols=[column])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".hidden.parquet").write_text("no table")
    mapping = {"obs": "obs,day"}
    assert_same(agree(tmp_path, mapping), load(frame, mapping))


def test_only_some_stored_files_need_a_missing_outcome(tmp_path):
    load(table([1, 2])).save(tmp_path / "a.parquet")
    load(table([1, 3]).assign(reward=[1, 1, 1, None])).save(tmp_path / "b.parquet")
    load(table([3, 2])).save(tmp_path / "c.parquet")
    assert agree(tmp_path).unobserved.tolist() == [0, 0, 0, 1, 0, 0]


def test_stored_files(tmp_path):
    frame = table().assign(next_obs=lambda it: it.obs.shift(-1))
    logs = replace(load(frame), units=np.array(list("aabbcdeeffg")))
    logs.save(tmp_path / "run-2.parquet")
    assert_same(agree(tmp_path / "run-2.parquet"), logs)
    bare = {"final_observations": None, "has_final": np.zeros(11, bool)}
    replace(logs, units=np.array(["longer"] * 11), **bare).save(tmp_path / "run-10.parquet")
    both = agree(tmp_path)
    assert both.episode_ids.tolist() == list(range(22))
    assert both.units.tolist() == [*logs.units, *["longer"] * 11]
    assert both.has_final.tolist() == [*logs.has_final, *[False] * 11]
    assert "same episode ids" in both.notes[-1]


@pytest.mark.parametrize(
    "change",
    [{"time_limit": 9}, {"log_propensities": np.zeros(27)}, {"observations": np.zeros((27, 2))}],
)
def test_stored_files_must_agree(tmp_path, change):
    load(table()).save(tmp_path / "a.parquet")
    replace(load(table()), **change).save(tmp_path / "b.parquet")
    for read in (load, open_blocks):
        with pytest.raises(InputError, match=f"a.parquet and b.parquet .* {next(iter(change))}"):
            read(tmp_path)
