"""Missing outcomes, censoring and sampling weights."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from opereg import InputError, inspect, load
from opereg.cli import main
from same_logs import assert_same

STUDIES = Path(__file__).parents[3] / "shared/public/studies"
STUDY = """\
episode,step,obs,next_obs,action,reward,censored,weight
0,0,5,6,0,0,0,2
0,1,6,7,1,1,0,2
1,0,5,8,1,,1,0.5
2,0,4,9,0,0,1,1
"""
EVENT = {"terminated": "reward", "reward": "reward"}


@pytest.fixture
def read(tmp_path):
    def read(text, **columns):
        (tmp_path / "logs.csv").write_text(text)
        return load(tmp_path / "logs.csv", columns)

    return read


@pytest.mark.parametrize("blank", ["", " ", "NA", "nan", "."])
@pytest.mark.parametrize("columns", [{}, EVENT])
def test_censored_rows(read, blank, columns):
    logs = read(STUDY.replace(",,", f",{blank},"), **columns)
    assert logs.rewards.tolist() == [0, 1, 0, 0]
    assert logs.unobserved.tolist() == [False, True, False]
    assert logs.terminated.tolist() == [True, False, False]
    assert logs.final_observations.tolist() == [7, 9]
    assert logs.weights.tolist() == [2, 0.5, 1]


def test_a_one_step_study():
    frame = pd.DataFrame({"action": [0, 1, 1], "reward": [2.0, None, 4.0]})
    for logs in (load(frame), load(frame.assign(censored=[0, 1, 0]))):
        assert logs.unobserved.tolist() == (~logs.terminated).tolist() == [False, True, False]
        assert "count as censored there: 1." in logs.notes[-1]
    summary = inspect(frame)
    assert summary["unobserved"] == 1
    assert (summary["rewards"]["min"], summary["returns"]["mean"]) == (2, 3)
    assert load(frame.fillna(0)).unobserved is None


def test_flat_arrays():
    flat = {"observations": [0, 1, 2], "actions": [0, 1, 0], "terminals": [0, 1, 1]}
    logs = load(flat | {"rewards": [1, np.nan, 2], "weights": [3, 3, 1]})
    assert (logs.unobserved.tolist(), logs.terminated.tolist()) == ([True, False], [False, True])
    assert (logs.rewards.tolist(), logs.weights.tolist()) == ([1, 0, 2], [3, 1])
    with pytest.raises(InputError, match=r"weights\[1\] differs"):
        load(flat | {"rewards": [1, 1, 2], "weights": [3, 2, 1]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("episode,action,reward\n0,0,\n0,0,1\n", "line 2, .* more of the episode's steps follow"),
        ("action,reward\n0,\n1,\n", "every reward is missing"),
        ("action,reward\n0,1\n1,lost\n", "line 3, .* Leave a missing outcome blank"),
        (STUDY.replace(",,1", ",,0"), "line 4, .* not censored"),
        (STUDY.replace("0,0,0,2", "0,0,1,2"), "line 2, column 'censored'.* steps follow"),
        (STUDY.replace("0,0,0,2", "0,0,0,3"), "line 3, .* from 3 to 2 .*--column weight="),
        (STUDY.replace("0.5", "0"), "line 4, column 'weight': 0 is not a sampling weight"),
        (STUDY.replace("0.5", ""), "line 4, column 'weight'.*--column weight="),
    ],
)
def test_refusals_never_ask_for_an_outcome(read, text, message):
    with pytest.raises(InputError, match=message) as error:
        read(text)
    assert "fill" not in str(error.value).lower()


def test_a_weight_in_the_observation_is_no_sampling_weight(read):
    text = "age,Weight,action,reward\n30,70,0,1\n"
    assert read(text, obs="age, weight").weights is read(text, weight="").weights is None
    assert read(text, obs="age,weight", weight="weight").weights.tolist() == [70]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_every_table_and_file_keeps_them(read, tmp_path, name):
    logs, skip = read(STUDY), ["notes", "observation_names"]
    assert_same(load(logs.to_frame()), logs, skip)
    result = CliRunner().invoke(main, ["convert", str(tmp_path / "logs.csv"), str(tmp_path / name)])
    assert "Wrote 3 episodes" in result.output and "This format" not in result.output
    assert_same(load(tmp_path / name), logs, skip)


@pytest.mark.skipif(not STUDIES.exists(), reason="the public studies are absent")
def test_public_studies():
    columns = {"episode": "id", "step": "t0", "action": "A", "reward": "Y", "terminated": "Y"}
    basic = load(STUDIES / "gformula_basic.csv.gz", columns | {"obs": "L1,L2,L3"})
    assert basic.observations.shape == (13_170, 3)
    assert (basic.terminated == basic.returns()).all()
    censor = load(STUDIES / "gformula_censor.csv.gz", columns | {"obs": "L", "censored": "C"})
    assert (censor.terminated.sum(), censor.unobserved.sum()) == (7463, 7803)
    covariates = "sex,race,age,education,smoke*,exercise,active,wt71"
    nhefs = load(STUDIES / "nhefs.csv", {"action": "qsmk", "reward": "wt82_71", "obs": covariates})
    assert (nhefs.observations.shape, nhefs.unobserved.sum()) == ((1629, 9), 63)
