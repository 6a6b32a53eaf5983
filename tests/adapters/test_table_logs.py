import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opereg import InputError, load

OPEN_BANDIT = Path(__file__).parents[3] / "shared/public/open-bandit/bts_men.csv"
CLEAN = """\
episode,step,obs_10,obs_2,action,reward,terminated,truncated,propensity
01,0,0.5,1,left,1.5,False,False,0.25
01,1,0.75,2,right,2.5,True,True,0.75
1,0,0.125,3,left,0.0,False,False,0.25
1,1,1.5,4,left,-1.25,False,True,0.5
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


@pytest.fixture
def read(tmp_path):
    def read(text, name="logs.csv", **columns):
        (tmp_path / name).write_bytes(text.encode())
        return load(tmp_path / name, columns)

    return read


def assert_clean(logs):
    assert logs.episode_ids.tolist() == ["01", "1"]
    assert logs.offsets.tolist() == [0, 2, 4]
    assert logs.observations.tolist() == [[1, 0.5], [2, 0.75], [3, 0.125], [4, 1.5]]
    assert logs.actions.tolist() == ["left", "right", "left", "left"]
    assert logs.rewards.tolist() == [1.5, 2.5, 0, -1.25]
    assert logs.terminated.tolist() == [True, False]
    assert logs.log_propensities.tolist() == np.log([0.25, 0.75, 0.25, 0.5]).tolist()


SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "padded": CLEAN.replace(",", " , "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "header case": HEADER.title().replace("_", " ") + "".join(ROWS),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,,,,,,\n"),
    "title": "Week 3, final\n\nExported,today\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "other flags": CLEAN.replace("True", "yes").replace("False", "0"),
    "out of order": HEADER + ROWS[1] + ROWS[3] + ROWS[2] + ROWS[0],
    "remarks of two lines": CLEAN.replace("\n", ',"a,\nb"\n'),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(read, form):
    assert_clean(read(SAVED_AS[form]))


def test_a_file_name_is_no_pattern(read):
    read("action,reward\n0,1\n", "run1.csv")
    assert_clean(read(CLEAN, "run[1].csv"))


def test_frames_parquet_and_json_lines(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"episode": str, "action": "category"})
    frame.to_parquet(tmp_path / "logs.parquet")
    frame.to_json(tmp_path / "logs.jsonl", orient="records", lines=True)
    polars = pl.from_pandas(frame)
    for source in (frame, frame.set_index(["episode", "step"]), polars, pa.table(frame)):
        assert_clean(load(source))
    assert_clean(load(tmp_path / "logs.parquet"))
    assert_clean(load(tmp_path / "logs.jsonl"))


def test_lists_as_observations_and_actions(read):
    line = '{"episode": %s, "obs": [[1, 2], [3, 4]], "action": [0.5, 1], "reward": 1}\n'
    logs = read(line % "1" + line % '"01"', "logs.jsonl")
    assert logs.observations.tolist() == [[[1, 2], [3, 4]]] * 2
    assert logs.actions.tolist() == [[0.5, 1]] * 2
    assert logs.episode_ids.tolist() == ["1", "01"]
    with pytest.raises(InputError, match=r"row 1 .*'obs'.* size"):
        load(pl.DataFrame({"obs": [[1], [1, 2]], "action": [0, 1], "reward": [0, 1]}))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=5), st.randoms(use_true_random=False))
def test_row_order_does_not_matter(lengths, random):
    rows = [
        {"episode": episode, "step": step + 1, "action": 0, "reward": 10 * episode + step}
        for episode, length in enumerate(lengths)
        for step in range(length)
    ]
    random.shuffle(rows)
    logs = load(pa.Table.from_pylist(rows))
    assert logs.lengths.tolist() == [lengths[episode] for episode in logs.episode_ids]
    assert (logs.rewards == 10 * logs.episode_ids[logs.episodes] + logs.steps).all()


def test_a_bandit(read):
    logs = read("timestamp,user_id,arm,click\n5,a,0,1\n6,b,2,0\n", action="arm", reward="Click")
    assert logs.lengths.tolist() == [1, 1] and logs.terminated.all()
    assert logs.observations.tolist() == [0, 0]
    for words in ("action from arm", "unused: timestamp, user_id", "constant 0", "bandit"):
        assert words in " ".join(logs.notes)


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("traj_id", "episode"),
        ("sessionId", "episode"),
        ("t", "step"),
        ("Time Step", "step"),
        ("is_terminal", "terminated"),
        ("trunacted", "truncated"),
        ("next_state", "next_obs"),
        ("state", "obs"),
    ],
)
def test_lookalike_columns_are_asked_about(read, name, role):
    text = f"{name},action,reward\n0,0,1\n0,1,1\n"
    with pytest.raises(InputError, match=f"--column '?{role}={name}"):
        read(text)
    assert read(text, **{role: ""}).n_episodes == 2


def episodes(lengths, **last_flags):
    frame = pd.DataFrame({"episode": np.repeat(range(len(lengths)), lengths)})
    for name, flags in last_flags.items():
        frame[name] = 0
        frame.loc[np.cumsum(lengths) - 1, name] = flags
    return frame.assign(action=0, reward=1.0)


@pytest.mark.parametrize(
    ("lengths", "flags", "terminated", "limit"),
    [
        ([3, 2, 3], {}, [0, 1, 0], 3),
        ([3, 2, 1], {}, [1, 1, 1], None),
        ([1, 1, 1], {}, [1, 1, 1], None),
        ([3, 2, 3, 1], {"done": [1, 1, 1, 0]}, [0, 1, 0, 0], 3),
        ([3, 2, 3], {"terminated": [1, 1, 0]}, [1, 1, 0], None),
        ([3, 2, 3], {"truncated": [1, 0, 0]}, [0, 1, 1], None),
        ([3, 2, 3], {"done": [1, 1, 1], "truncated": [1, 0, 0]}, [0, 1, 1], None),
    ],
)
def test_how_episodes_end(lengths, flags, terminated, limit):
    logs = load(episodes(lengths, **flags))
    assert logs.terminated.tolist() == terminated
    assert logs.time_limit == limit


@pytest.mark.parametrize(
    "text",
    [
        "step,action,reward\n0,0,1\n1,0,1\n0,0,1\n",
        "done,action,reward\n0,0,1\n1,0,1\n0,0,1\n",
        "obs,next_obs,action,reward\n0,1,0,1\n1,2,0,1\n0,1,0,1\n",
    ],
)
def test_episodes_without_ids(read, text):
    assert read(text).lengths.tolist() == [2, 1]


def test_mapped_and_mixed_observations(read):
    text = "x10,x9,colour,action,reward\n1,2,red,0,1\n3,4,blue,1,0\n"
    assert read(text, obs="x*").observations.tolist() == [[2, 1], [4, 3]]
    assert read(text, obs="x10,x9").observations.tolist() == [[1, 2], [3, 4]]
    assert read(text, obs="colour").observations.tolist() == ["red", "blue"]
    mixed = read(text, obs="colour, x9").observations
    assert {key: part.tolist() for key, part in mixed.items()} == {
        "colour": ["red", "blue"],
        "x9": [2, 4],
    }


def test_final_observations_may_be_partial(read):
    logs = read("episode,obs,next_obs,action,reward\n7,0,,0,1\n7,1,5.0,0,1\n8,0,,0,1\n")
    assert logs.episode_ids.tolist() == [7, 8]
    assert logs.has_final.tolist() == [True, False]
    assert logs.final_observations.tolist() == [5] and logs.final_observations.dtype.kind == "i"


@pytest.mark.parametrize(
    ("header", "action", "mapping", "labels"),
    [
        ("target_prob_10,target_prob_9", "9", {}, [9, 10]),
        ("TARGET_PROB_UP,TARGET_PROB_LEFT", "left", {}, ["left", "UP"]),
        ("pi_b,pi_a", "a", {"target_prob": "pi_*"}, ["a", "b"]),
        ("u,v", "a", {"target_prob_b": "u", "target_prob_a": "v"}, ["a", "b"]),
    ],
)
def test_target_probabilities(read, header, action, mapping, labels):
    logs = read(f"action,reward,{header}\n{action},1,0.25,0.75\n", **mapping)
    probabilities = dict(
        zip(logs.action_labels.tolist(), logs.target_probabilities[0], strict=True)
    )
    assert probabilities == dict(zip(labels, [0.75, 0.25], strict=True))


def test_continuous_actions_with_log_densities(read):
    logs = read("action_0,action_1,action_prob,reward,log_propensity\n0.5,1,9,1,2.5\n")
    assert logs.actions.tolist() == [[0.5, 1]]
    assert logs.log_propensities.tolist() == [2.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + ROWS[0], "line 6, column 'step': episode 01 has step 0 twice, here and at line 2"),
        (CLEAN.replace("\n1,1,", "\n1,2,"), "line 5, column 'step': episode 1 has no step 1"),
        (HEADER + "".join(ROWS[1:]), "episode 01 has no step 0"),
        (CLEAN.replace("2.5", "inf"), "line 3, column 'reward': inf is not a finite"),
        (SAVED_AS["title"].replace("0.0,", ","), "line 7, column 'reward': the reward is missing"),
        (SAVED_AS["blank rows"].replace("2.5", "-"), "line 10, column 'reward': '-' is not"),
        (SAVED_AS["out of order"].replace("True,0.5", "True,0"), "line 3, column 'propensity': 0 "),
        (CLEAN.replace("True,0.5", "True,-0.5"), "'propensity': -0.5 is not a positive"),
        (CLEAN.replace("True,0.5", "True,50"), "'propensity': 50 is a propensity above 1"),
        (CLEAN.replace("0.125", "oops"), "line 4, column 'obs_10': 'oops' is not a number"),
        (CLEAN.replace("0.0,False", "0.0,maybe"), "line 4, column 'terminated': 'maybe' is no"),
        (CLEAN.replace("0.0,False", "0.0,True"), "line 4, .* more of its steps follow"),
        (CLEAN.replace("2.5", "2,5"), "line 3 has more cells"),
        (CLEAN.replace("2.5,", ""), "line 3 has fewer cells"),
        (CLEAN.replace("4,left", "4,Left"), "line 5, .*'Left' looks like the action 'left'"),
        (CLEAN.replace("reward", "rewards"), "no column for reward. Did you mean 'rewards'"),
        (CLEAN.replace("propensity", "Reward"), "two columns are called 'reward'"),
        (CLEAN + HEADER, "line 6, column 'step'"),
        ('action,reward,remark\n0,1,"a\r\nb",\n\n0,x,c\n', "line 5, column 'reward'"),
        (HEADER, "no rows"),
        ('action,reward,remark\n0,1,"cut\n1,0,fine\n', "line 2 has a quote that is not closed"),
        ('action,reward\nb,1\n"a"b,0\n', "line 3 has a quote .* text after a closing one"),
        ('action,reward\nb,1\n,\n\n "a"b,0,\n', "line 5 has a quote"),
        ('action,reward\r\n0,"1"5\r\n', "line 2 has a quote"),
        ('obs,action,reward\n"[0.1, 0.2]",0,1\n', "one plain number in each cell"),
        ("action;reward\n0;1,234\n", "'1,234' is not a number"),
        ("action;reward\n0;0,5\n0;1.234\n", "'1.234' is not a number"),
        ("action,reward,target_prob_0,target_prob_1\n0,1,0.5,0.4\n", "line 2: .* sum to 0.9"),
        ("action,reward,target_prob_0,target_prob_1\n2,1,0.5,0.5\n", "line 2, .*unknown action"),
        ("obs_a,next_obs_b,action,reward\n0,0,0,1\n", "do not pair up"),
        ("episode,obs,next_obs,action,reward\n0,0,1,0,1\n0,2,3,0,1\n", "line 2: the next obs"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_tables(read, text, message):
    with pytest.raises(InputError, match=rf"logs\.csv: .*{message}"):
        read(text)


def test_bad_mappings(read):
    with pytest.raises(InputError, match=r"cannot map 'rewards'\. Did you mean 'reward'"):
        read(CLEAN, rewards="reward")
    with pytest.raises(InputError, match="no column 'gain' to use as reward"):
        read(CLEAN, reward="gain")


def test_true_and_false_read_as_in_a_frame(read):
    logs = read("obs,action,reward\nTrue,False,True\nFalse,True,False\n")
    assert logs.observations.tolist() == [True, False]
    assert (logs.actions.tolist(), logs.rewards.tolist()) == ([0, 1], [1, 0])


@pytest.mark.skipif(not OPEN_BANDIT.exists(), reason="the Open Bandit sample is absent")
def test_open_bandit():
    columns = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    logs = load(OPEN_BANDIT, columns)
    assert logs.n_episodes == logs.n_steps == 10_000
    assert np.mean(logs.rewards / 34 / np.exp(logs.log_propensities)) == pytest.approx(3e-3, 0.02)


@pytest.mark.parametrize(
    ("ids", "expected"), [(("3.0", "10.0"), [3, 10]), (("1", "1.0"), ["1", "1.0"])]
)
def test_ids_that_went_through_floats_keep_their_folds(read, ids, expected):
    logs = read("episode,action,reward\n" + "".join(f"{id_},0,1\n" for id_ in ids))
    assert logs.episode_ids.tolist() == expected


def test_sound_quotes_are_read(read):
    text = '"Trial" logs\n"action","reward"\n"a ""b""",1\n5" disc,"2"\n"c,d" ,3\n'
    assert read(text).actions.tolist() == ['a "b"', '5" disc', "c,d"]
