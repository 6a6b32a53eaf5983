import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import opereg
from opereg import InputError, Trajectories
from opereg.base.arrays import take
from opereg.io import storage
from same_logs import assert_same

VERSION_1 = Path(__file__).parent / "data" / "version-1.parquet"


def every_field():
    """The logs in the version 1 file."""
    observations = {
        "image": np.arange(5 * 12, dtype=np.uint8).reshape(5, 2, 2, 3),
        "parts": (np.linspace(0, 1, 5, dtype=np.float32), np.array(["a", "é", "01", "", "a"])),
    }
    return Trajectories(
        observations=observations,
        actions=np.array(["left", "right", "left", "left", "right"]),
        rewards=np.array([1, 0.1, -2, 3, 4]),
        offsets=np.array([0, 2, 3, 5]),
        terminated=np.array([True, False, False]),
        log_propensities=np.log([0.25, 0.75, 0.5, 0.5, 1]),
        final_observations=take(observations, np.array([4, 0])),
        has_final=np.array([True, False, True]),
        initial_observations=take(observations, np.arange(7) % 5),
        episode_ids=np.array(["01", "1", "NA"]),
        action_labels=np.array(["right", "left", "stay"]),
        target_probabilities=np.tile([0.5, 0.25, 0.25], (5, 1)),
        time_limit=2,
        notes=("Read with care.",),
    )


def with_optional_parts():
    """The logs in the second version 1 file: units, actions with parts, and named observations."""
    labels = np.array([[0, 5], [1, 5], [1, 6]], np.int32)
    return replace(
        every_field(),
        observations=np.arange(10.0).reshape(5, 2),
        final_observations=np.array([[0.5, 1.5], [2.5, 3.5]]),
        initial_observations=None,
        observation_names=("age", "dose in µg"),
        units=np.array(["b", "a", "b"]),
        actions=labels[[0, 2, 2, 1, 0]],
        action_labels=labels,
    )


def with_weights_and_a_missing_outcome():
    """The logs in the version 2 file."""
    return replace(
        with_optional_parts(),
        rewards=np.array([1, 0.1, 0, 3, 4]),
        weights=np.array([2.5, 1, 10]),
        unobserved=np.array([False, True, False]),
    )


def simple(observations, offsets, **more):
    size, n = offsets[-1], len(offsets) - 1
    usual = {"actions": np.arange(size) % 3, "terminated": np.arange(n) % 2 == 0}
    return Trajectories(
        observations=observations, rewards=np.arange(size), offsets=offsets, **usual | more
    )


def round_trip(logs, path):
    logs.save(path)
    assert_same(opereg.load(path), logs)


def test_every_field_round_trips_under_any_name(tmp_path):
    round_trip(every_field(), tmp_path / "logs.data")


def test_the_optional_parts_round_trip(tmp_path):
    round_trip(with_optional_parts(), tmp_path / "logs")


def test_version_1_with_the_optional_parts_still_opens():
    assert_same(opereg.load(VERSION_1.with_stem("version-1-optional")), with_optional_parts())


def test_version_1_still_opens():
    assert_same(opereg.load(VERSION_1), every_field())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.data())
def test_any_observations_round_trip(tmp_path_factory, data):
    lengths = data.draw(st.lists(st.integers(1, 3), min_size=1, max_size=3))
    offsets = np.cumsum([0, *lengths])
    dtypes = st.sampled_from(["?", "i1", "u8", ">i4", "f2", "f4", "f8", "U3", "S3"])
    shapes = hnp.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=2)
    nests = st.recursive(
        hnp.arrays(dtypes, shapes.map(lambda shape: (sum(lengths), *shape))),
        lambda part: (
            st.tuples(part, part)
            | st.dictionaries(st.text(max_size=2) | st.integers(), part, min_size=1, max_size=2)
        ),
        max_leaves=3,
    )
    observations = data.draw(nests)
    has_final = data.draw(hnp.arrays(bool, len(lengths)))
    finals = take(observations, offsets[:-1][has_final])
    logs = simple(observations, offsets, final_observations=finals, has_final=has_final)
    round_trip(logs, tmp_path_factory.mktemp("any") / "logs.parquet")


def test_continuous_actions_and_object_text_round_trip(tmp_path):
    actions = np.ones((3, 1), np.float32)
    round_trip(simple(np.array(list("abc"), object), [0, 3], actions=actions), tmp_path / "a.pq")


def test_row_groups_hold_whole_episodes(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "GROUP_BYTES", 200)
    offsets = np.cumsum([0, 3, 1, 30, 2, 2, 5, 4, 1])
    has_final = np.arange(8) % 3 == 0
    logs = simple(np.arange(48), offsets, final_observations=np.arange(3), has_final=has_final)
    round_trip(logs, tmp_path / "logs.parquet")
    file = pq.ParquetFile(tmp_path / "logs.parquet")
    assert file.num_row_groups > 2
    assert all(file.read_row_group(i)["step"][0].as_py() == 0 for i in range(file.num_row_groups))


def test_the_columns_are_those_of_a_table_of_logs(tmp_path):
    logs = simple(np.ones((5, 2)), [0, 2, 5], final_observations=np.zeros((2, 2)))
    logs.save(tmp_path / "logs.parquet")
    as_table = opereg.load(pq.read_table(tmp_path / "logs.parquet"))
    assert_same(replace(as_table, notes=(), observation_names=()), logs)


def rewrite(path, change_header=dict, rows=range(5)):
    metadata = dict(pq.read_metadata(VERSION_1).metadata)
    metadata[b"opereg"] = json.dumps(change_header(json.loads(metadata[b"opereg"])))
    del metadata[b"ARROW:schema"]
    table = pq.read_table(VERSION_1).take(list(rows))
    pq.write_table(table.replace_schema_metadata(metadata), path)
    return path


def test_version_2_opens_and_is_written_only_where_needed(tmp_path):
    def version(logs):
        round_trip(logs, tmp_path / "logs")
        return json.loads(pq.read_metadata(tmp_path / "logs").metadata[b"opereg"])["version"]

    logs = with_weights_and_a_missing_outcome()
    assert_same(opereg.load(VERSION_1.with_name("version-2.parquet")), logs)
    assert version(replace(logs, weights=None)) == version(replace(logs, unobserved=None)) == 2
    assert version(every_field()) == 1


def test_a_newer_version_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"new\.parquet: .*version 3.*Upgrade"):
        opereg.load(rewrite(tmp_path / "new.parquet", lambda header: header | {"version": 3}))


def test_removed_rows_are_noticed(tmp_path):
    with pytest.raises(InputError, match="damaged"):
        opereg.load(rewrite(tmp_path / "cut.parquet", rows=[1, 2, 3, 4]))


def test_a_cut_file_and_a_changed_byte_are_noticed(tmp_path):
    content = bytearray(VERSION_1.read_bytes())
    (tmp_path / "cut.parquet").write_bytes(content[:-100])
    content[pq.read_metadata(VERSION_1).row_group(0).column(0).data_page_offset - 1] ^= 1
    (tmp_path / "changed.parquet").write_bytes(content)
    for name in ("cut.parquet", "changed.parquet"):
        with pytest.raises(InputError, match="damaged"):
            opereg.load(tmp_path / name)


def test_objects_are_refused_and_the_old_file_stays(tmp_path):
    (tmp_path / "logs.parquet").write_text("old")
    with pytest.raises(InputError, match="cannot save obs of type object"):
        simple(np.array([{1}, {2}]), [0, 2]).save(tmp_path / "logs.parquet")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_action_labels_may_be_bytes(tmp_path):
    labels = np.array([b"up", b"\xff"])
    logs = simple(np.arange(3), [0, 3], actions=labels[[0, 1, 0]], action_labels=labels)
    round_trip(logs, tmp_path / "logs")
