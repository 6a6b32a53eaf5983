"""Tables with one row for each person."""

import itertools

import numpy as np
import pandas as pd
import pytest

from opereg import InputError, evaluate, load

NAN = np.nan
NUMBERED = {"obs": "age,L_{t},M_{t}", "action": "A_{t}", "reward": "Y"}
STUDY = "id,age,L_1,A_1,L_2,M_2,A_2,L_3,Y\n7,60,1,0,2,5,1,9,10\n8,50,3,1,4.5,6,0,9,20\n"
EVENTS = "A1,Y1,A2,Y2\n0,0,1,1\n1,1,NA,NA\n1,0,0,NA\n1,0,NA,NA\n"
BY_STAGE = {"action": "A{t}", "reward": "Y{t}"}


@pytest.fixture
def read(tmp_path):
    def read(text, columns):
        (tmp_path / "study.csv").write_text(text)
        return load(tmp_path / "study.csv", columns)

    return read


def test_each_stage_sees_its_past_and_nothing_later(read):
    logs = read(STUDY, NUMBERED | {"episode": "id"})
    assert logs.observation_names == ("L", "age", "L_1", "L_2", "M_2", "A_1")
    seen = [[1, 60, 1, NAN, NAN, NAN], [2, 60, 1, 2, 5, 0]]
    np.testing.assert_array_equal(logs.observations[:2], seen)
    assert logs.actions.tolist() == [0, 1, 1, 0]
    assert logs.rewards.tolist() == [0, 10, 0, 20]
    assert logs.episode_ids.tolist() == [7, 8]
    assert logs.terminated.all() and logs.available is None


def test_lags_forget_all_but_the_baseline(read):
    logs = read(STUDY, NUMBERED | {"lags": "0"})
    np.testing.assert_array_equal(logs.observations[1], [2, 60, NAN, 2, 5])


def test_stages_may_differ_in_actions_and_people_in_stages(read):
    text = "x,first,second,y\n1,a,None,3\n2,b,c,4\n3,a,,5\n4,b,,\n"
    columns = {"obs": "x;", "action": "first;second", "reward": "y"}
    logs = read(text, columns)
    assert logs.lengths.tolist() == [2, 2, 1, 1]
    assert logs.rewards.tolist() == [0, 3, 0, 4, 5, 0]
    assert logs.terminated.tolist() == [True, True, True, False]
    assert logs.unobserved.tolist() == [False, False, False, True]
    offered = [logs.action_labels[mask].tolist() for mask in logs.available[:2]]
    assert offered == [["a", "b"], ["None", "c"]]
    assert read(text, columns | {"available": ""}).available is None


def test_flags_tell_an_event_from_drop_out(read):
    logs = read(EVENTS, BY_STAGE | {"terminated": "Y{t}"})
    assert logs.rewards.tolist() == [0, 1, 1, 0, 0, 0]
    assert logs.terminated.tolist() == [True, True, False, False]
    assert logs.unobserved.tolist() == [False, False, True, False]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (STUDY.replace("3,1,4.5", "3,,4.5"), NUMBERED, "line 3, column 'A_1': '' is no action"),
        (STUDY.replace("20", "2o"), NUMBERED, "line 3, column 'Y': '2o' is not a number"),
        (STUDY.replace("4.5", "4.5%"), NUMBERED, "line 3, stage 2, column 'L': '4.5%'"),
        (STUDY, NUMBERED | {"obs": "K_{t}"}, "no column matches 'K_{t}'"),
        (STUDY, NUMBERED | {"obs": "age;L_1;L_2"}, "obs lists 3 stages, but there are 2"),
        (STUDY, NUMBERED | {"obs": "age,Y"}, "obs names Y, which has another role"),
        (STUDY, NUMBERED | {"propensity": "M_{t}"}, "stage 1 has no propensity"),
        (STUDY, NUMBERED | {"reward": "L_{t}"}, "'L_3' is not the one reward of a stage"),
        (STUDY, NUMBERED | {"step": "id"}, "cannot map step"),
        (EVENTS, BY_STAGE, "line 3: the actions stop before the last stage"),
        (EVENTS.replace("1,NA,NA", "1,NA,1"), BY_STAGE, "line 3, column 'Y2': '1' is a reward at"),
    ],
)
def test_bad_input(read, text, columns, message):
    with pytest.raises(InputError, match=message):
        read(text, columns)


@pytest.fixture
def trial():
    """Every history equally often. The outcome depends on the first stage as well."""
    rows = list(itertools.product([0, 1], repeat=4)) * 5
    frame = pd.DataFrame(rows, columns=["L_1", "A_1", "L_2", "A_2"]).assign(p_1=0.5, p_2=0.5)
    return frame.assign(Y=4 * frame.A_1 * frame.L_1 + frame.A_2 * (2 * frame.L_2 - 1))


@pytest.mark.parametrize("estimator", ["pdis", "dm"])
def test_the_value_of_a_regime_is_exact(trial, tmp_path, estimator):
    def treat_if_ill(observations):
        return np.eye(2)[observations["L"].astype(int)]

    trial.to_parquet(tmp_path / "trial.parquet")
    columns = NUMBERED | {"obs": "L_{t}", "propensity": "p_{t}"}
    options = {"columns": columns, "estimators": estimator, "q": "tabular", "folds": 1}
    assert evaluate(tmp_path / "trial.parquet", treat_if_ill, **options).value == pytest.approx(2.5)


def test_many_files(tmp_path):
    header, *rows = STUDY.splitlines()
    for number, row in enumerate(rows):
        (tmp_path / f"{number}.csv").write_text(f"{header}\n{row}\n")
    assert load(tmp_path, NUMBERED).returns().tolist() == [10, 20]
