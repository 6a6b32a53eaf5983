"""A file that is included twice is refused, and chance resemblance is not."""

import shutil

import gymnasium
import numpy as np
import pandas as pd
import pytest

from opereg import InputError, Recorder, load
from opereg.io import spans
from opereg.io.blocks import open_blocks

TWICE = "a.* and b.* hold the same rows"


def steps(n=400, seed=0):
    """Episodes of three steps, whose rows take few values."""
    rng = np.random.default_rng(seed)
    episode, step = np.divmod(np.arange(3 * n), 3)
    columns = {name: rng.integers(2, size=3 * n) for name in ("obs", "action", "reward")}
    return pd.DataFrame({"episode": episode, "step": step, **columns})


LOGS = steps()
SECOND_FILES = {
    "a copy": LOGS,
    "other ids": LOGS.assign(episode=LOGS.episode + 1000),
    "the start": LOGS[:90],
    "the middle": LOGS[300:900],
    "a later period": pd.concat([LOGS[-90:], steps(seed=1).assign(episode=LOGS.episode + 400)]),
}
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "stored": lambda frame, path: load(frame).save(path),
}


@pytest.mark.parametrize("without", [[], ["episode", "step"]])
@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("second", SECOND_FILES)
def test_shared_rows(tmp_path, monkeypatch, second, kind, without):
    monkeypatch.setattr(spans, "BATCH_ROWS", 350)
    for name, frame in {"a": LOGS, "b": SECOND_FILES[second], "c": steps(seed=2)}.items():
        WRITERS[kind](frame.drop(columns=without), tmp_path / f"{name}.{kind}")
    for read in (load,) if kind == "csv" else (load, open_blocks):
        with pytest.raises(InputError, match=TWICE):
            read(tmp_path)
    assert load(tmp_path / "[ac].*").n_steps == 2400


@pytest.mark.parametrize(
    ("first", "second"),
    [
        [LOGS[:12]] * 2,
        [LOGS.assign(obs=0, action=np.arange(1200) // 600, reward=1)] * 2,
        [it := LOGS.assign(reward=np.arange(1200) / 7), it.sample(frac=1, random_state=0)],
    ],
    ids=["tiny", "sorted", "shuffled"],
)
def test_whole_copies(tmp_path, first, second):
    first.to_csv(tmp_path / "a.csv")
    second.to_csv(tmp_path / "b.csv")
    with pytest.raises(InputError, match=TWICE):
        load(tmp_path)


@pytest.mark.parametrize("read", [load, open_blocks])
def test_a_later_export_of_interleaved_episodes(tmp_path, read):
    frame = LOGS.sort_values("step", kind="stable")
    frame[frame.episode < 100].to_parquet(tmp_path / "a.parquet")
    frame.to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=TWICE):
        read(tmp_path)


def test_files_may_be_alike_by_chance(tmp_path):
    texts = [steps(1, seed).assign(obs=0).to_csv(index=False) for seed in range(60)]
    assert len(set(texts)) < len(texts)
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.csv").write_text(text)
    assert load(tmp_path).n_episodes == 60


def test_a_recording_and_its_copy(tmp_path):
    with Recorder(gymnasium.make("CartPole-v1"), tmp_path / "a.rec") as env:
        env.reset(seed=0)
        while not env.step(0)[2]:
            pass
    shutil.copy(tmp_path / "a.rec", tmp_path / "b.rec")
    with pytest.raises(InputError, match=TWICE):
        load(tmp_path)
