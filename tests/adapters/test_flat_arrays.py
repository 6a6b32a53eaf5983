import numpy as np
import pytest

from opereg import InputError, load


def arrays(**changes):
    usual = {
        "observations": np.array([0, 1, 2, 3, 4]),
        "actions": np.array([0, 1, 0, 1, 2]),
        "rewards": np.array([1, 2, 3, 4, 5]),
        "terminals": np.array([0, 1, 0, 0, 1]),
    }
    return {key: value for key, value in (usual | changes).items() if value is not None}


def test_columns_of_one_and_both_flags():
    source = arrays(timeouts=np.array([0, 1, 1, 0, 0]), propensities=np.full(5, 0.5))
    logs = load({key: value[:, None].astype(np.float32) for key, value in source.items()})
    assert logs.returns().tolist() == [3, 3, 9]
    assert logs.terminated.tolist() == [True, False, True]
    assert logs.discrete and logs.actions.tolist() == [0, 1, 0, 1, 2]
    assert "count as discrete" in logs.notes[0]
    assert logs.log_propensities.tolist() == [np.log(0.5)] * 5


def test_an_unflagged_tail_is_truncated():
    logs = load(arrays(terminals=[0, 1, 0, 0, 0]))
    assert logs.terminated.tolist() == [True, False]
    assert "last 3 steps" in logs.notes[0]


def test_kinds_of_action():
    assert load(arrays(actions=[0, 1, 0.5, 1, 2])).actions.shape == (5, 1)
    assert load(arrays(actions=np.ones((5, 2)))).actions.shape == (5, 2)
    assert load(arrays(actions=[0, -1, 1, 1, 0])).action_labels.tolist() == [-1, 0, 1]
    assert load(arrays(actions=np.array(list("abaab"), object))).actions.dtype == "U1"


def test_next_observations_give_finals_and_breaks():
    observations = {"x": np.arange(5) / 10, "y": (np.zeros((5, 2)),)}
    following = observations | {"x": np.array([0.1, 9, 0.3, 8, 7], np.float32)}
    logs = load(arrays(observations=observations, next_observations=following))
    assert logs.offsets.tolist() == [0, 2, 4, 5]
    assert logs.terminated.tolist() == [True, False, True]
    assert logs.final_observations["x"].tolist() == [9, 8, 7]
    assert "no flag" in logs.notes[0]


def test_loose_transitions():
    logs = load(arrays(next_observations=[3, np.nan, 0, 1, 2], initial_observations=[0, 0]))
    assert logs.lengths.tolist() == [1] * 5
    assert logs.terminated.tolist() == [False, True, False, False, True]
    assert logs.has_final.tolist() == [True, False, True, True, True]
    assert logs.initial_observations.tolist() == [0, 0]


def test_renamed_keys_in_an_npz_file(tmp_path):
    source = arrays(rewards=None, gain=np.ones(5), extra=np.ones(2))
    np.savez(tmp_path / "logs.npz", **source)
    logs = load(tmp_path / "logs.npz", columns={"rewards": "gain"})
    assert logs.returns().tolist() == [2, 3]
    assert logs.notes == ("Keys left unused: extra.",)


def test_npz_files_are_never_unpickled(tmp_path):
    np.savez(tmp_path / "logs.npz", **arrays(observations=np.array([{}] * 5)))
    with pytest.raises(InputError, match=r"logs\.npz: observations cannot be read"):
        load(tmp_path / "logs.npz")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": [0, 1]}, "actions has 2 rows and rewards has 5"),
        ({"terminals": None}, "missing terminals"),
        ({"timeout": np.zeros(5)}, "'timeout'. Did you mean 'timeouts'"),
        ({"truncations": np.zeros(5)}, "Did you mean 'timeouts'"),
        ({"propensity": np.ones(5)}, "Did you mean 'propensities'"),
        ({"propensities": [1, 1, 0, 1, 1]}, r"propensities\[2\] \(episode 1, step 0\)"),
        ({"propensities": np.ones(5), "log_propensities": np.zeros(5)}, "Keep one"),
        ({"rewards": [1, 2, np.nan, 4, 5]}, r"rewards\[2\]"),
        ({"rewards": np.ones((5, 2))}, "one value for each step"),
        ({"terminals": [0, np.nan, 0, 0, 1]}, r"terminals\[1\] is nan"),
        ({"actions": np.full((5, 2), "a")}, "2 labels"),
        ({"observations": [{"x": 1}] * 5}, "one dict of arrays"),
        ({"next_observations": np.ones((5, 2))}, "not shaped like"),
        ({"next_observations": [4, 3, 0, 1, 2]}, "not in the order of their episodes"),
        ({"initial_observations": [0]}, "row 0 is not terminal and has no next observation"),
    ],
)
def test_bad_arrays(changes, message):
    with pytest.raises(InputError, match=message):
        load(arrays(**changes))


def test_d4rls_log_probabilities_are_the_default_propensities(tmp_path):
    arrays = {key: np.zeros(2) for key in ("observations", "actions", "rewards", "terminals")}
    flat = arrays | {"infos/action_log_probs": [-1.0, -2.0]}
    np.savez(tmp_path / "logs.npz", **flat)
    nested = arrays | {"infos": {"action_log_probs": [-1.0, -2.0]}}
    for source in flat, nested, tmp_path / "logs.npz":
        assert load(source).log_propensities.tolist() == [-1, -2]
        assert load(source, {"log_propensities": ""}).log_propensities is None
    assert load(flat | {"propensities": [1, 1]}).log_propensities.tolist() == [0, 0]
