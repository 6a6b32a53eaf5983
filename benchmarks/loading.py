"""How long each log adapter takes, and how much memory, beside the format's own library.

Run `python benchmarks/loading.py [FORMAT...]` on Linux, with every extra installed.
Each reader runs in a process of its own. The files are written once, to a temporary folder.
"""

import base64
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from usage import cost

EPISODES, LENGTH, WIDTH = 10_000, 100, 8
STEPS = EPISODES * LENGTH
RUNS = 3  # the least of each figure is kept
CACHE = Path(tempfile.gettempdir()) / f"opereg-loading-{EPISODES}x{LENGTH}x{WIDTH}"


def arrays():
    """D4RL's arrays for episodes of which every other one times out."""
    rng = np.random.default_rng(0)
    seen = rng.standard_normal((EPISODES, LENGTH + 1, WIDTH), np.float32)
    row = np.arange(STEPS) % (2 * LENGTH)
    return {
        "observations": seen[:, :-1].reshape(STEPS, WIDTH),
        "next_observations": seen[:, 1:].reshape(STEPS, WIDTH),
        "actions": rng.integers(4, size=STEPS),
        "rewards": rng.random(STEPS, np.float32),
        "terminals": row == LENGTH - 1,
        "timeouts": row == 2 * LENGTH - 1,
    }


def size(data, without=""):
    return sum(array.nbytes for key, array in data.items() if key != without)


def spaces():
    from gymnasium.spaces import Box, Discrete

    return {"observation_space": Box(-np.inf, np.inf, (WIDTH,)), "action_space": Discrete(4)}


# Each writer returns the bytes that the arrays in its file take in memory.


def write_d3rlpy(path, data):
    from opereg import load
    from opereg_adapters.d3rlpy.logs import to_d3rlpy

    with path.open("w+b") as file:
        to_d3rlpy(load(data)).dump(file)
    return size(data, without="next_observations")


def write_flat(path, data):
    import h5py

    if path.suffix == ".npz":
        np.savez(path, **data)
    else:
        with h5py.File(path, "w") as file:
            file.update(data)
    return size(data)


def write_sb3(path, data):
    from stable_baselines3.common.buffers import ReplayBuffer
    from stable_baselines3.common.save_util import save_to_pkl

    buffer = ReplayBuffer(STEPS, **spaces())
    stored = data | {"dones": data["terminals"] | data["timeouts"]}
    del stored["terminals"]
    for key, array in stored.items():
        getattr(buffer, key).flat = array
    buffer.full = True
    save_to_pkl(path, buffer)
    return size({key: getattr(buffer, key) for key in stored})


def write_rllib(path, data):
    import pyarrow as pa

    def encode(array):
        if array.ndim == 1:
            return array.tolist()
        return base64.b64encode(pa.compress(pickle.dumps(array, 5), "lz4")).decode()

    names = ["obs", "new_obs", "actions", "rewards", "terminateds", "truncateds", "eps_id", "t"]
    batch = dict(zip(names, [*data.values(), *np.divmod(np.arange(STEPS), LENGTH)], strict=True))
    with path.open("w") as file:
        for start in range(0, STEPS, 200):
            rows = {key: encode(array[start : start + 200]) for key, array in batch.items()}
            print(json.dumps({"type": "SampleBatch", **rows}), file=file)
    return size(batch)


def write_table(path, data):
    import polars as pl

    columns = dict(zip(["episode", "step"], np.divmod(np.arange(STEPS), LENGTH), strict=True))
    columns |= {f"obs_{i}": data["observations"][:, i].astype(float) for i in range(WIDTH)}
    columns |= {"action": data["actions"], "reward": data["rewards"].astype(float)}
    columns |= {"terminated": data["terminals"], "truncated": data["timeouts"]}
    if path.suffix == ".csv":
        pl.DataFrame(columns).write_csv(path, float_precision=6)
    else:
        pl.DataFrame(columns).write_parquet(path)
    return size(columns)


def write_minari(path, data):
    """Minari writes one episode and the rest are copies, since its own writing is quadratic."""
    import h5py
    import minari

    os.environ["MINARI_DATASETS_PATH"] = str(path.parent)
    shutil.rmtree(path, ignore_errors=True)
    episode = minari.data_collector.EpisodeBuffer(
        observations=data["observations"][: LENGTH + 1],
        actions=data["actions"][:LENGTH],
        rewards=data["rewards"][:LENGTH],
        terminations=data["terminals"][:LENGTH],
        truncations=data["timeouts"][:LENGTH],
    )
    data_format, folder = path.name.split("-")[0], path / "data"
    warnings.simplefilter("ignore")  # about the missing author and such
    dataset = minari.create_dataset_from_buffers(
        path.name, [episode], data_format=data_format, **spaces()
    )
    if data_format == "hdf5":
        with h5py.File(folder / "main_data.hdf5", "a") as file:
            for i in range(1, EPISODES):
                file.copy("episode_0", f"episode_{i}")
    else:
        for i in range(1, EPISODES):
            shutil.copytree(folder / "0", folder / str(i))
    dataset.storage.update_metadata({"total_episodes": EPISODES, "total_steps": STEPS})
    return size(data, without="next_observations")


PLAIN_RLLIB = """
def decode(value):
    if isinstance(value, list):
        return np.asarray(value)
    frame = pa.BufferReader(base64.b64decode(value))
    return pickle.loads(pa.CompressedInputStream(frame, "lz4").read())
batches = [
    {key: decode(value) for key, value in json.loads(line).items() if key != "type"}
    for line in open(path)
]
joined = {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
"""
MINARI = ("Minari", "import minari", "list(minari.MinariDataset(path + '/data'))")
FORMATS = {  # file name, writer, and the other reader's name, imports and code
    "d3rlpy .h5": (
        "d3rlpy.h5",
        write_d3rlpy,
        "d3rlpy",
        "from d3rlpy.dataset import InfiniteBuffer, ReplayBuffer",
        "ReplayBuffer.load(open(path, 'rb'), InfiniteBuffer())",
    ),
    "D4RL HDF5": (
        "d4rl.hdf5",
        write_flat,
        "h5py",
        "import h5py",
        "{key: item[()] for key, item in h5py.File(path).items()}",
    ),
    "D4RL npz": ("d4rl.npz", write_flat, "numpy", "", "dict(np.load(path))"),
    "SB3 pickle": (
        "sb3.pkl",
        write_sb3,
        "SB3",
        "from stable_baselines3.common.save_util import load_from_pkl",
        "load_from_pkl(path)",
    ),
    "RLlib JSON": ("rllib.json", write_rllib, "json, numpy", "import pyarrow as pa", PLAIN_RLLIB),
    "CSV": ("table.csv", write_table, "pandas", "import pandas", "pandas.read_csv(path)"),
    "Parquet": (
        "table.parquet",
        write_table,
        "pandas",
        "import pandas, pyarrow.dataset, pyarrow.parquet",
        "pandas.read_parquet(path)",
    ),
    "Minari HDF5": ("hdf5-v0", write_minari, *MINARI),
    "Minari Arrow": ("arrow-v0", write_minari, *MINARI),
}
OURS = "opereg.load(path)"
# Neither side's imports are timed. pyarrow imports pandas on first use, where it is installed.
OUR_IMPORTS = """
import h5py, pandas, opereg.io.loading, opereg.io.stored_files, opereg_adapters.tables.logs
for entry in opereg.components.registry.specs("adapter"):
    entry.load()
"""


def measure_here(path, imports, code):
    """Print the CPU seconds of `code` alone and of the process, and the peak bytes it added."""
    names = {**globals(), "path": path}
    exec(imports, names)
    _, seconds, peak = cost(lambda: exec(code, names))
    print(json.dumps([seconds, time.process_time(), peak]))


def measure(path, imports, code):
    command = [sys.executable, __file__, "--measure", str(path), imports, code]
    runs = []
    for _ in range(RUNS):
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        runs.append(json.loads(done.stdout.splitlines()[-1]))
    return np.min(runs, axis=0)


def main(wanted):
    CACHE.mkdir(exist_ok=True)
    print(
        "| Format | Beside | CPU s | Its CPU s | Ratio | Ratio with imports | Data MB | Peak/data "
        "| Its peak/data |\n" + "|---" * 9 + "|"
    )
    for label, (name, write, other, imports, code) in FORMATS.items():
        if wanted and not any(word.lower() in label.lower() for word in wanted):
            continue
        path, record = CACHE / name, CACHE / f"{name}.bytes"
        if not record.exists():  # written last, so an interrupted file is written again
            with redirect_stdout(sys.stderr):
                record.write_text(str(write(path, arrays())))
        data = int(record.read_text())
        ours, _, peak = measure(path, OUR_IMPORTS, OURS)
        _, whole, _ = measure(path, "import opereg", OURS)
        theirs, their_whole, their_peak = measure(path, imports, code)
        print(
            f"| {label} | {other} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} "
            f"| {whole / their_whole:.2f} | {data / 1e6:.0f} | {peak / data:.1f} "
            f"| {their_peak / data:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure_here(*sys.argv[2:])
    else:
        main(sys.argv[1:])
