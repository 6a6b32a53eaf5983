"""Action features in every form, and observation columns that reveal the action."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import opereg
from opereg import InputError, evaluate, load
from opereg.cli import main
from opereg.data.action_features import systematic_draws

RNG = np.random.default_rng(0)
ITEMS = np.vstack([[0.5, 0.5], RNG.uniform(-1, 1, (99, 2))])
"""The first is new: no log shows it."""
ACTIONS, NEW = RNG.integers(1, 100, 400), np.eye(100)[0]
TABLE = {"action": ACTIONS, "reward": ITEMS[ACTIONS] @ [1, 2], "propensity": np.full(400, 1 / 99)}
LOGS = load(pa.table(TABLE))


def test_an_action_that_was_never_logged_is_valued_by_its_features():
    assert evaluate(LOGS, NEW).verdict == "unreliable"
    for logs in LOGS, replace(LOGS, log_propensities=None):
        report = evaluate(logs, NEW, action_features=ITEMS)
        assert report.value == pytest.approx(1.5, abs=1e-3)
        assert np.ptp(report.interval) < 0.1
        assert report["auto"].estimate.found("action-features")


def test_action_ratios_stay_exact_over_several_steps():
    logs = replace(
        LOGS,
        offsets=np.arange(0, 401, 2),
        terminated=np.ones(200, bool),
        episode_ids=[],
        has_final=[],
    )
    target = np.append(0, np.arange(1, 100) / 4950)
    report = evaluate(logs, target, estimators=["auto", "pdis"], action_features=ITEMS)
    assert report["pdis"].value == pytest.approx(evaluate(logs, target, estimators="pdis").value)
    assert report.interval[0] < 2 * target @ ITEMS @ [1, 2] < report.interval[1]


def test_what_the_features_miss_widens_the_interval():
    effects = np.random.default_rng(1).normal(size=100)
    report = evaluate(replace(LOGS, rewards=effects[ACTIONS]), NEW, action_features=ITEMS)
    assert report["auto"].estimate.model_error == pytest.approx(1, abs=0.25)


def test_action_ratios_overrule_features_that_mislead():
    actions = np.arange(800) % 20
    logs = pa.table({"action": actions, "reward": actions == 3, "propensity": np.full(800, 0.05)})
    report = evaluate(logs, np.eye(20)[3], action_features=np.arange(20) // 10)
    assert (report.value, "Chose wdr" in report.notes[0]) == (pytest.approx(1), True)


def test_tables_dicts_blocks_and_the_command_agree(tmp_path, monkeypatch):
    rows = "".join(f"{i}.0,{x},{y},item {i}\n" for i, (x, y) in [*enumerate(ITEMS)][::-1])
    (tmp_path / "items.csv").write_text("Action,x,y,title\n" + rows)
    np.save(tmp_path / "new.npy", NEW)
    pq.write_table(pa.table(TABLE), tmp_path / "logs.parquet")
    expected = evaluate(LOGS, NEW, action_features=dict(enumerate(ITEMS))).value
    line = f"evaluate {tmp_path}/logs.parquet --policy {tmp_path}/new.npy --json"
    line += f" --action-features {tmp_path}/items.csv"
    assert json.loads(CliRunner().invoke(main, line).stdout)["value"] == pytest.approx(expected)
    monkeypatch.setattr("opereg.io.blocks.BLOCK_STEPS", 150)
    monkeypatch.setattr("opereg.engine.source.largest_hash", lambda *_: np.uint64(2**64 - 1))
    listed = pa.table({"action": range(100), "embedding": ITEMS.tolist()})
    both = opereg.compare(tmp_path / "logs.parquet", [NEW, "uniform"], action_features=listed)
    assert both["table"].value == pytest.approx(expected)


def test_draws_follow_the_probabilities_and_never_take_an_impossible_action():
    draws = systematic_draws(np.array([[0, 0.25, 0, 0.75, 0], [1, 0, 0, 0, 0]]), 4, RNG)
    assert draws.tolist() == [[1, 3, 3, 3], [0] * 4]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (ITEMS[:98], r"no row for \[98, 99\]"),
        (np.where(np.arange(100)[:, None] == 4, np.nan, ITEMS), "features of action 4"),
        (np.ones((100, 2)), "the same features"),
        ([[1, 2], [3]], "cannot be read as rows of numbers"),
        (pa.table({"id": [0, 1], "x": [1, 2]}), "needs one called action"),
        (pa.table({"action": [0, 1, 0], "x": [1, 2, 3]}), "row 2 .*has a row already"),
    ],
)
def test_bad_features(features, message):
    with pytest.raises(InputError, match=message):
        evaluate(LOGS, NEW, action_features=features)


def test_a_column_that_reveals_the_action_is_refused():
    seen = {"obs_age": RNG.normal(size=400), "obs_price": ITEMS[ACTIONS, 0]}
    logs = load(pa.table(TABLE | seen))
    for given in logs, replace(logs, log_propensities=None):
        with pytest.raises(InputError, match="reveals the action: column 'obs_price' is the same"):
            evaluate(given, "uniform")
    with pytest.raises(InputError, match="column 'obs_kind'"):
        evaluate(pa.table(TABLE | {"obs_kind": np.array([*"abc"])[ACTIONS % 3]}), "uniform")


def test_a_page_that_offers_its_own_items_reveals_nothing():
    pages = TABLE | {"obs": ACTIONS % 3, "propensity": np.full(400, 1 / 33)}
    assert evaluate(pa.table(pages), "uniform", estimators="is").value
