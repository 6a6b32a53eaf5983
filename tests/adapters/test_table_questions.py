"""Unused columns are asked about for what they hold, and only with cause."""

import ast
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from opereg import InputError, load
from opereg.io import blocks
from same_logs import assert_same

OPEN_BANDIT = Path(__file__).parents[3] / "shared/public/open-bandit"


def chain(n=400, horizon=5):
    """The logger prefers the action that pays in each state, and actions move the state."""
    rng, rows = np.random.default_rng(0), []
    state = rng.integers(4, size=n)
    for step in range(horizon):
        chance = np.where(state % 2, 0.8, 0.3)
        action = (rng.random(n) < chance) * 1
        columns = {"episode": range(n), "step": step, "obs": state, "action": action}
        columns["reward"] = (state % 2) + action + rng.normal(size=n)
        rows.append(pd.DataFrame(columns).assign(propensity=np.where(action, chance, 1 - chance)))
        state = (state + 2 * action + (rng.random(n) < 0.2)) % 4
    return pd.concat(rows, ignore_index=True)


def clicks():
    """Every click, and a tenth of the other rows."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"action": rng.integers(2, size=9000), "reward": rng.random(9000) < 0.03})
    return frame[frame.reward | (rng.random(9000) < 0.1)].reset_index(drop=True)


LOGS, CLICKS = chain(), clicks()
NOISE = np.random.default_rng(1).random((3, len(LOGS)))
WEEKS = LOGS.rename(columns={"step": "week"})
ACCOUNTS = WEEKS.rename(columns={"episode": "account"})
TIMES = pd.to_datetime(86_400 * (LOGS.step + NOISE[0] / 2).round(3), unit="s")
REGIONS = LOGS.rename(columns={"obs": "region"})
BY_TIME = {"episode": "account", "time": "week"}
DOUBTS = {
    "state": (REGIONS, {"obs": "region"}),
    "state, no propensities": (REGIONS.drop(columns="propensity"), {"obs": "region"}),
    "state as text": (REGIONS.assign(region=LOGS.obs.map("r{}".format)), {"obs": "region"}),
    "part of the state": (
        REGIONS.assign(obs=NOISE[0], region=LOGS.obs % 2 + NOISE[1]),
        {"obs": "obs,region"},
    ),
    "newest first": (WEEKS[::-1], {"step": "week"}),
    "a missing week": (WEEKS.drop(index=900), {"step": "week"}),
    "shuffled years": (
        WEEKS.assign(week=1990 + 5 * LOGS.step).sample(frac=1, random_state=0),
        {"time": "week"},
    ),
    "shuffled times": (WEEKS.assign(week=TIMES).sample(frac=1, random_state=0), {"time": "week"}),
    "ids and a counter": (ACCOUNTS, {"episode": "account", "step": "week"}),
    "ids, a counter and flags": (
        ACCOUNTS.assign(done=LOGS.step == 4),
        {"episode": "account", "step": "week"},
    ),
    "ids and months": (ACCOUNTS.assign(week=(LOGS.step + 1).map("2024-{:02}".format)), BY_TIME),
    "ids and uneven times": (ACCOUNTS.assign(week=TIMES), BY_TIME),
    "a counter alone": (
        WEEKS.sort_values(["episode", "week"]).drop(columns="episode"),
        {"step": "week"},
    ),
    "weights": (CLICKS.assign(factor=10 - 9 * CLICKS.reward), {"weight": "factor"}),
    "weights by action too": (
        CLICKS.assign(factor=np.where(CLICKS.reward, 1, 10 + 20 * CLICKS.action)),
        {"weight": "factor"},
    ),
    "weights by name": (
        CLICKS.assign(surveyWeight=1 + NOISE[0, : len(CLICKS)]),
        {"weight": "surveyWeight"},
    ),
}


def offered(read, *arguments):
    """The mappings in the question that reading asks."""
    with pytest.raises(InputError) as error:
        read(*arguments)
    return list(map(ast.literal_eval, re.findall(r"columns=({.*?})", str(error.value))))


@pytest.mark.parametrize("name", DOUBTS)
def test_a_doubt_names_the_mapping(tmp_path, name):
    frame, mapping = DOUBTS[name]
    frame.to_csv(tmp_path / "logs.csv", index=False)
    for source in (frame, tmp_path / "logs.csv"):
        use, *_, dismiss = offered(load, source)
        assert use == mapping and list(dismiss) == ["ignore"]
        assert load(source, {"ignore": "*"}).n_steps == len(frame)


@pytest.mark.parametrize("name", [name for name in DOUBTS if name != "a missing week"])
def test_either_answer_is_enough(name):
    frame = DOUBTS[name][0]
    use, *_, dismiss = offered(load, frame)
    assert load(frame, dismiss).n_steps == len(frame)
    assert load(frame, use).n_episodes == (len(CLICKS) if "weight" in use else 400)


@pytest.mark.parametrize("name", ["state", "newest first", "ids and a counter", "weights"])
def test_blocks_ask_the_same(tmp_path, monkeypatch, name):
    monkeypatch.setattr(blocks, "BLOCK_STEPS", 300)
    frame = DOUBTS[name][0]
    frame = frame.sort_values("episode", kind="stable") if "episode" in frame else frame
    frame = frame.sort_values("reward") if name == "weights" else frame
    for start in range(0, len(frame), 250):
        frame[start : start + 250].to_parquet(tmp_path / f"{start}.parquet", index=False)
    assert offered(blocks.open_blocks, tmp_path) == offered(load, frame)


@pytest.mark.parametrize("without", [[], ["step"], ["propensity"], ["episode", "step"]])
def test_harmless_columns_change_nothing(without):
    clean = (chain(len(LOGS), 1) if "episode" in without else LOGS).drop(columns=without)
    row = np.arange(len(clean))
    extras = clean.assign(
        row=row,
        day=row // 400,
        logged=pd.to_datetime(row, unit="m"),
        shopper=(NOISE[0] * 300).astype(int),
        remark=np.where(NOISE[1] < 0.1, "see note 3", None),
        price=1 + NOISE[2],
        revenue=2 * clean.reward,
        arm=clean.action.map("arm {}".format),
        near=clean.obs + NOISE[1],
        tags=[[1, 2]] * len(clean),
    )
    assert_same(load(extras), load(clean), skip=["notes"])


def test_an_ignored_column_loses_its_role():
    frame = LOGS.assign(obs_debug=1, weight=NOISE[0], t=0)
    assert_same(load(frame, {"ignore": "obs_*,weight"}), load(LOGS), skip=["notes"])
    with pytest.raises(InputError, match=r"no column 'wieght' to use as ignore\. Did you mean"):
        load(frame, {"ignore": "wieght"})


@pytest.mark.skipif(not OPEN_BANDIT.exists(), reason="the Open Bandit sample is absent")
@pytest.mark.parametrize("name", ["bts_men.csv", "random_men.csv"])
def test_open_bandit_with_its_features(name):
    columns = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    assert load(OPEN_BANDIT / name, columns | {"obs": "user_feature_*"}).n_episodes == 10_000
