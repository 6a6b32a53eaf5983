import numpy as np
import pandas as pd
import pytest

from opereg import InputError, as_policy, evaluate

TABLE = [[0.25, 0.75], [1.0, 0.0]]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "policy.csv").write_text(text)
        return as_policy(str(tmp_path / "policy.csv"))

    return read


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("0.25,0.75\n1,0\n", None),
        ("2.5e-01 7.5e-01\n1.0e+00 0.0e+00\n", None),
        ("0,25;0,75\n1;0\n", None),
        ("0,1\n0.25,0.75\n1.0,0.0\n", [0, 1]),
        (",0,1\n1,1,0\n0,0.25,0.75\n", [0, 1]),
        ("action_0,action_1\n0.25,0.75\n1,0\n", [0, 1]),
        ("My policy\n\nprob_right,prob_left\n0.25,0.75\n1,0\n", ["right", "left"]),
        ("Prob_a,PROB_b,Remarks\n0.25,0.75,3\n1,0,ask Jo\n", ["a", "b"]),
        ("index,a,why,b,empty\n1,1,1st line,0,\n0,0.25,,0.75,\n", ["a", "b"]),
        ("Unnamed: 0,state,a,b\n7,0,0.25,0.75\n9,1,1,0\n", ["a", "b"]),
        ("No,state,yes,no\n1,0,0.25,0.75\n2,1,1,0\n", ["yes", "no"]),
        ("pass,p_shoot,State\n1,0,1\n0.25,0.75,0\n", ["pass", "p_shoot"]),
    ],
)
def test_layouts(read, text, labels):
    policy = read(text)
    assert policy(np.array([0, 1])).tolist() == TABLE
    assert np.array_equal(policy.action_labels, labels)


def test_states_as_labels(read):
    policy = read("obs,left,right\nlow,0.25,0.75\nhigh,1,0\n")
    assert policy(np.array(["high", "low"])).tolist() == TABLE[::-1]
    with pytest.raises(InputError, match="no row for state 'mid'"):
        policy(np.array(["low", "mid"]))


def test_headers_name_actions_in_any_case(read):
    logs = pd.DataFrame({"action": ["left", "Right"] * 3, "reward": [0, 4] * 3, "propensity": 0.5})
    policy = read("RIGHT,Left\n0.25,0.75\n")
    assert evaluate(logs, policy, estimators="is", folds=1).value == pytest.approx(1)


def test_a_lone_row_ignores_the_observation(read):
    assert read("a,b\n0.25,0.75\n")(np.ones((2, 3))).tolist() == [TABLE[0]] * 2


def test_frames_parquet_and_npy(tmp_path):
    frame = pd.DataFrame(TABLE)
    frame.to_parquet(tmp_path / "policy.parquet")
    np.save(tmp_path / "policy.npy", TABLE)
    for source in (frame, tmp_path / "policy.parquet", tmp_path / "policy.npy"):
        assert as_policy(source)(np.array([0, 1])).tolist() == TABLE


def test_an_index_names_the_states(tmp_path):
    frame = pd.DataFrame(TABLE, index=range(1, 3))
    frame.to_parquet(tmp_path / "policy.parquet")
    for source in (frame, tmp_path / "policy.parquet"):
        assert as_policy(source)(np.array([1, 2])).tolist() == TABLE


def test_npy_files_are_never_unpickled(tmp_path):
    np.save(tmp_path / "policy.npy", np.array([{}]))
    with pytest.raises(InputError, match="not a plain array"):
        as_policy(tmp_path / "policy.npy")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n1,0\n", "may name the actions or be state 0's"),
        ("a,b\n0.5,0.5\n0.5,0.25\n", "line 3: .* sum to 0.75"),
        ("a,b\n-0.5,1.5\n", "line 2, column 'a': '-0.5' is not a probability"),
        ("a,b,c\n0.5,0.5,0\n0.5,0.5,none\n", "line 3, column 'c': 'none' is not a number"),
        ("n/a,0.5\n0.5,0.5\n", "line 1, column 1: 'n/a' is not a number"),
        ("state,a,b\n0,1,0\n0,0,1\n", "line 3, column 'state': '0' has a row already"),
        ("state,action\n0,1\n1,1\n", "one column of probabilities for each action"),
    ],
)
def test_bad_tables(read, text, message):
    with pytest.raises(InputError, match=rf"policy\.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("index", "labels"), [(["wait", "treat"], ["wait", "treat"]), ([1, 0], [1, 0]), (None, None)]
)
def test_the_index_of_a_series_names_the_actions(index, labels):
    policy = as_policy(pd.Series([0.25, 0.75], index))
    assert policy(np.array([7])).tolist() == [[0.25, 0.75]]
    np.testing.assert_array_equal(policy.action_labels, labels)


def test_a_function_may_not_give_named_columns_out_of_order():
    frame = pd.DataFrame({"wait": [0.25], "treat": [0.75]})
    assert as_policy(lambda _: frame[["treat", "wait"]])(np.zeros(1)).tolist() == [[0.75, 0.25]]
    with pytest.raises(InputError, match="actions go in sorted order"):
        as_policy(lambda _: frame)(np.zeros(1))
