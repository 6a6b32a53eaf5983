"""Files that RLlib wrote, checked against the tasks' own dynamics."""

import json
import pickle
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import norm

from opereg import InputError, load
from opereg.io.blocks import open_blocks

DATA = Path(__file__).parent / "data/rllib"
BOUNDS = {"action_bounds": "-2:2"}


def fixture(name):
    if "episodes" in name:
        pytest.importorskip("msgpack")
    return DATA / name


def following(logs):
    seen = np.roll(logs.observations, -1, axis=0)
    seen[logs.offsets[1:] - 1] = logs.final_observations
    return seen


@pytest.mark.parametrize(
    "name",
    [
        *(f"cartpole_{it}.parquet" for it in ("episodes", "columns", "plain")),
        "dqn.parquet",
        "dqn.json",
    ],
)
def test_cartpole_replays(name):
    logs, env = load(fixture(name)), gymnasium.make("CartPole-v1").unwrapped
    assert logs.lengths.tolist() == ([18, 16, 26] if "dqn" in name else [31, 16, 14])
    assert logs.returns().tolist() == logs.lengths.tolist()
    fell = []
    for seen, action, expected in zip(
        logs.observations, logs.actions, following(logs), strict=True
    ):
        env.state, env.steps_beyond_terminated = seen, None
        reached, _, terminated, *_ = env.step(int(action))
        np.testing.assert_allclose(reached, expected, atol=1e-5)
        fell.append(terminated)
    assert np.array(fell)[logs.offsets[1:] - 1].tolist() == logs.terminated.tolist()
    if "dqn" not in name:
        columns = load(DATA / "cartpole_columns.parquet")
        np.testing.assert_allclose(logs.log_propensities, columns.log_propensities, rtol=1e-6)


@pytest.mark.parametrize("name", ["pendulum_episodes.parquet", "pendulum_columns.parquet"])
def test_pendulums_actions_are_the_torques_that_it_felt(name):
    with pytest.raises(InputError, match=r"normalised.*action_bounds=-2:2"):
        load(fixture(name))
    logs = load(fixture(name), BOUNDS)
    _, sine, spin = logs.observations.T
    torque = ((following(logs)[:, 2] - spin) / 0.05 - 15 * sine) / 3
    np.testing.assert_allclose(logs.actions[:, 0], torque, atol=1e-4)

    rows = pq.read_table(DATA / "pendulum_columns.parquet").to_pylist()
    rows = sorted(rows, key=lambda row: row["eps_id"] != rows[0]["eps_id"])
    mean, log_deviation = np.array([row["action_dist_inputs"] for row in rows]).T
    logger = norm(2 * mean, 2 * np.exp(log_deviation))
    clipped = [torque < -1.999, torque > 1.999]
    expected = np.select(clipped, [logger.logcdf(-2), logger.logsf(2)], logger.logpdf(torque))
    assert 0 < np.sum(clipped) < len(torque)
    np.testing.assert_allclose(logs.log_propensities, expected, atol=1e-3)


def test_n_step_logs_are_refused():
    with pytest.raises(InputError, match=r"line 1: new_obs skips .*n_step=1"):
        load(DATA / "dqn_3_step.json")


@pytest.mark.parametrize("layout", ["episodes", "columns"])
def test_a_folder_whose_writes_repeat_earlier_ones_counts_each_step_once(layout, tmp_path):
    table = pq.read_table(path := fixture(f"cartpole_{layout}.parquet"))
    for write, rows in enumerate([table.slice(0, 2), table], 1):
        (folder := tmp_path / f"cartpole-v1/run-000001-0000{write}").mkdir(parents=True)
        pq.write_table(rows.slice(0, 1), folder / "0_000000.parquet")
        pq.write_table(rows.slice(1), folder / "0_000001.parquet")
    np.testing.assert_array_equal(load(tmp_path).observations, load(path).observations)
    assert open_blocks(tmp_path) is None  # or `evaluate` would read it as a plain table


def test_columns_in_a_frame_or_in_json_are_unpacked_too(tmp_path):
    table = pq.read_table(path := DATA / "cartpole_columns.parquet")
    (tmp_path / "rows.json").write_text("\n".join(map(json.dumps, table.to_pylist())))
    for source in table, table.to_pandas(), tmp_path / "rows.json":
        np.testing.assert_array_equal(load(source).observations, load(path).observations)


def test_a_tensor_column_keeps_its_shape(tmp_path):
    table = pq.read_table(path := DATA / "cartpole_plain.parquet")
    fields = [
        it.with_metadata(it.metadata | {b"ARROW:extension:metadata": b"[2, 2]"})
        if it.name.endswith("obs")
        else it
        for it in table.schema
    ]
    pq.write_table(pa.table(table.columns, schema=pa.schema(fields)), tmp_path / "square.parquet")
    seen = load(tmp_path / "square.parquet").observations
    np.testing.assert_array_equal(seen, load(path).observations.reshape(-1, 2, 2))


def test_no_pickle_in_parquet_is_run(tmp_path):
    msgpack = pytest.importorskip("msgpack")

    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    state = pq.read_table(DATA / "cartpole_episodes.parquet")["item"][0].as_py()
    state, pickled = msgpack.unpackb(state), pickle.dumps(MakesAFile())
    objects = {b"nd": True, b"type": "|O", b"kind": b"O", b"shape": [1], b"data": pickled}
    state["actions"]["data"] = [objects] * len(state["actions"]["data"])
    for columns, message in [
        ({"item": [msgpack.packb(state)]}, "row 0: actions is not a list of numbers"),
        ({"item": [pickled]}, "row 0: not a single-agent RLlib episode"),
        ({"type": ["MultiAgentBatch"], "policy_batches": [pickled]}, "holds no batches"),
    ]:
        pq.write_table(pa.table(columns), tmp_path / "bad.parquet")
        with pytest.raises(InputError, match=message):
            load(tmp_path / "bad.parquet")
    assert not (tmp_path / "made").exists()


def test_a_damaged_file_among_others_is_an_error(tmp_path):
    shutil.copy(path := DATA / "cartpole_columns.parquet", tmp_path / "a.parquet")
    (tmp_path / "b.parquet").write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"b\.parquet"):
        load(tmp_path)
