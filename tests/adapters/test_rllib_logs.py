import base64
import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from opereg import InputError, load
from opereg_adapters.rllib.packed_arrays import unpack

PUBLIC = Path(__file__).parents[3] / "shared/public/rllib"
STEPS = {
    "eps_id": [7, 7, 3, 3, 7, 5],
    "t": [0, 1, 0, 1, 2, 0],
    "obs": [[0.5, 0], [1.5, 0], [0.5, 1], [1.5, 1], [2.5, 0], [0.5, 2]],
    "new_obs": [[1.5, 0], [2.5, 0], [1.5, 1], [2.5, 1], [3.5, 0], [1.5, 2]],
    "actions": [0, 1, 1, 0, 1, 0],
    "rewards": [1.0, 2.0, 10.0, 20.0, 3.0, 100.0],
    "dones": [False, False, False, True, True, False],
    "action_prob": [0.5, 0.25, 0.5, 0.5, 0.125, 1.0],
}


def pack(value, protocol=5):
    frame = pa.compress(pickle.dumps(value, protocol), "lz4", asbytes=True)
    return base64.b64encode(frame).decode()


def batches(**changes):
    """Two batches of three steps. Episodes 7 and 3 span both."""
    steps = {key: value for key, value in (STEPS | changes).items() if value is not None}
    return [
        {"type": "SampleBatch"} | {key: value[rows] for key, value in steps.items()}
        for rows in (slice(3), slice(3, 6))
    ]


def write(folder, lines):
    path = folder / "output.json"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.mark.parametrize("changes", [{}, {"t": None}])
def test_episodes_are_joined_across_batches(tmp_path, changes):
    logs = load(write(tmp_path, batches(**changes)))
    assert logs.episode_ids.tolist() == [7, 3, 5]
    assert logs.rewards.tolist() == [1, 2, 3, 10, 20, 100]
    assert logs.actions.tolist() == [0, 1, 1, 1, 0, 0]
    assert logs.terminated.tolist() == [True, True, False]
    assert logs.final_observations.tolist() == [[3.5, 0], [2.5, 1], [1.5, 2]]
    np.testing.assert_allclose(np.exp(logs.log_propensities), [0.5, 0.25, 0.125, 0.5, 0.5, 1])


def test_dones_at_the_time_limit_are_truncations(tmp_path):
    steps = {"eps_id": [1, 1, 2, 2, 3, 4], "dones": [False, True, False, True, True, True]}
    logs = load(write(tmp_path, batches(**steps, t=None, new_obs=None)))
    assert (logs.time_limit, logs.terminated.tolist()) == (2, [False, False, True, True])


def test_newer_flags_and_log_densities_win(tmp_path):
    flags = {"terminateds": [0, 0, 0, 1, 0, 0], "truncateds": [0, 0, 0, 0, 1, 0]}
    path = write(tmp_path, batches(**flags, actions=[[0.5]] * 6, action_logp=[-900.0] * 6))
    logs = load(path, {"action_bounds": "none"})
    assert logs.terminated.tolist() == [False, True, False]
    assert logs.actions.shape == (6, 1)
    assert logs.log_propensities.tolist() == [-900] * 6


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"action_logp": [0.0] * 6}, [0.5, 0.25, 0.125, 0.5, 0.5, 1]),
        ({"action_logp": [0.0] * 6, "action_prob": [1.0] * 6}, None),
        ({"action_logp": [0.0] * 6, "action_prob": None}, None),
        ({"action_prob": [1.0] * 6}, None),
        ({"action_logp": [0, 0, 0, 0, 0, np.log(0.5)], "action_prob": None}, [1] * 5 + [0.5]),
    ],
)
def test_a_placeholder_is_no_propensity(tmp_path, changes, expected):
    logs = load(write(tmp_path, batches(**changes)))
    if expected is None:
        assert logs.log_propensities is None and "is left out" in logs.notes[1]
    else:
        np.testing.assert_allclose(np.exp(logs.log_propensities), expected)


def test_a_density_is_rescaled_with_its_action(tmp_path):
    bounds, uniform = {"action_bounds": "-2:2,0:10"}, [0.25] * 6
    path = write(tmp_path, batches(actions=[[0.5, -0.5]] * 6, action_prob=uniform))
    logs = load(path, bounds)
    assert logs.actions.tolist() == [[1, 2.5]] * 6
    np.testing.assert_allclose(np.exp(logs.log_propensities), 1 / 40)
    for wrong in "2:-2", "2", "0:1,0:1,0:1", "0:inf", "low:high", "":
        with pytest.raises(InputError, match="gives no range for actions of size 2"):
            load(path, {"action_bounds": wrong})
    clipped = load(write(tmp_path, batches(actions=[[1.5, 0]] * 6, action_prob=uniform)), bounds)
    assert (clipped.actions[0].tolist(), clipped.log_propensities) == ([2, 5], None)


def test_packed_images_in_a_batch_of_one_policy(tmp_path):
    images = np.arange(36, dtype=np.uint8).reshape(6, 2, 3)
    lines = [
        {"type": "MultiAgentBatch", "policy_batches": {"p": batch | {"obs": pack(batch["obs"])}}}
        for batch in batches(obs=images, new_obs=None)
    ]
    seen = load(write(tmp_path, lines)).observations
    np.testing.assert_array_equal(seen, images[[0, 1, 4, 2, 3, 5]])


def test_a_json_lines_table_is_still_a_table(tmp_path):
    assert load(write(tmp_path, [{"type": "click", "action": 0, "reward": 1}] * 2)).n_steps == 2


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("dtype", ["<f4", ">f8", "u1", "<i8", "?"])
def test_arrays_unpack_in_any_layout(protocol, dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    for view in (array, array.T, array[:, ::2], array.transpose(1, 2, 0)):
        np.testing.assert_array_equal(unpack(pack(view, protocol)), view)


def test_nothing_but_a_plain_array_unpacks(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    others = [MakesAFile(), np.array([{}]), np.zeros(2, "f4,f4"), [1.0], np.ma.zeros(2)]
    for text in [*map(pack, others), pack(np.arange(99.0))[:40], "", "no base64"]:
        with pytest.raises(InputError, match="not a packed array"):
            unpack(text)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": [1.0]}, "line 2: the rows are: .* rewards 1"),
        ({"rewards": [1.0, None, 1.0]}, "line 2: rewards is not a list of numbers"),
        ({"obs": [[1.0], [1.0, 2.0], []]}, "line 2: the rows of obs are not shaped alike"),
        ({"obs": [[1.0]] * 3}, r"line 2: each row of obs has shape \(1,\)"),
        ({"obs": "AAAA"}, "line 2: obs is not a packed array"),
        ({"truncateds": [0] * 3}, "line 2: only some batches have truncateds"),
        ({"agent_index": [0, 1, 0]}, "line 2: a second agent"),
        ({"policy_batches": {"a": {}, "b": {}}}, "line 2: 2 policies"),
        ({"policy_batches": {"default_policy": {}}}, "line 2: the batch has no obs"),
        ({"t": [1, 3, 0]}, "episode 7 has no step 2"),
        ({"action_prob": [0.5, 0.0, 0.5]}, "row 4.*action_prob"),
    ],
)
def test_bad_batches_are_explained(tmp_path, changes, message):
    first, second = batches()
    with pytest.raises(InputError, match=message):
        load(write(tmp_path, [first, second | changes]))


def test_a_cut_line_is_an_error(tmp_path):
    path = write(tmp_path, batches())
    path.write_text(path.read_text()[:-20])
    with pytest.raises(InputError, match="line 2: not JSON"):
        load(path)


@pytest.mark.skipif(not PUBLIC.exists(), reason="needs RLlib's sample files")
def test_rllibs_own_files():
    small, large = (load(PUBLIC / f"cartpole-{size}.json") for size in ("small", "large"))
    pendulum = load(PUBLIC / "pendulum.json", {"action_bounds": "-2:2"})
    assert (pendulum.actions.min(), pendulum.actions.max()) == (-2, 2)
    assert small.lengths.tolist() == [56, 26, 20]
    assert small.terminated.all()
    assert (large.n_episodes, large.n_steps, large.time_limit) == (21, 4137, 200)
    assert large.lengths[large.terminated].tolist() == [137]
    assert (pendulum.n_episodes, pendulum.n_steps, pendulum.discrete) == (30, 6000, False)
    assert not pendulum.terminated.any()
    assert pendulum.observations.shape == (6000, 3)
    assert all(logs.log_propensities is not None for logs in (small, large, pendulum))


@pytest.mark.parametrize("count", [256, 300])
def test_many_batches_keep_their_order(tmp_path, count):
    batch = {"type": "SampleBatch", "obs": [0], "actions": [0], "dones": [True]}
    lines = [json.dumps(batch | {"rewards": [i]}) for i in range(count)]
    (tmp_path / "many.json").write_text("\n".join(lines))
    assert load(tmp_path / "many.json").rewards.tolist() == list(range(count))


@pytest.mark.parametrize("pattern", ["", "*.json"])
def test_episodes_are_joined_across_the_files_of_a_folder(tmp_path, pattern):
    for number, batch in zip((9, 10), batches(t=None), strict=True):
        (tmp_path / f"output_{number}.json").write_text(json.dumps(batch))
    (tmp_path / "output_11.json").touch()
    logs = load(tmp_path / pattern)
    assert logs.rewards.tolist() == [1, 2, 3, 10, 20, 100]
    assert logs.notes[0] == "Read as RLlib batches."
    (tmp_path / "params.json").write_text('{"lr": 0.1}')
    with pytest.raises(InputError, match=r"params\.json, line 1: the batch has no obs"):
        load(tmp_path / pattern)


@pytest.mark.parametrize("suffix", ["json", "parquet"])
@pytest.mark.parametrize("second", [0, 100])
def test_files_that_hold_the_same_steps_are_refused(tmp_path, suffix, second):
    seen = np.random.default_rng(0).normal(size=(400, 2))

    def save(name, first):
        rows = np.arange(first, first + 200)
        steps = {"obs": seen[rows], "actions": rows % 2, "rewards": seen[rows, 0]}
        steps |= {"dones": rows % 5 == 4, "unroll_id": rows // 5}
        steps = {key: value.tolist() for key, value in steps.items()}
        if suffix == "json":
            (tmp_path / f"{name}.json").write_text(json.dumps({"type": "SampleBatch"} | steps))
        else:
            pq.write_table(pa.table(steps), tmp_path / f"{name}.parquet")

    save("a", 0)
    save("b", 200)
    assert load(tmp_path).rewards.tolist() == seen[:, 0].tolist()
    save("b", second)
    with pytest.raises(InputError, match=rf"a\.{suffix} and b\.{suffix} hold the same rows"):
        load(tmp_path)
