"""Logs with the target's own propensity, with several loggers, and with slates."""

import itertools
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

TARGET = np.array([0.2, 0.2, 0.6])
LOGGERS = {"old": np.array([0.5, 0.5, 0.0]), "new": np.array([0.25, 0.25, 0.5])}
VALUE = TARGET @ [0, 1, 2]


def tokens(n=600):
    """Two equally likely kinds of response, each with a name of its own. One kind pays."""
    good = np.arange(n) % 2
    return {
        "action": 10**9 + np.arange(n),
        "reward": good,
        "log_propensity": np.full(n, -900.0),
        "target_log_propensity": -900 + np.log(np.where(good, 1.6, 0.4)),
    }


def two_loggers(each=False, steps=1):
    """Every episode of each logger in exact proportion. An action pays its number."""
    episodes = [
        (name, actions)
        for name, policy in LOGGERS.items()
        for actions in itertools.product(range(3), repeat=steps)
        for _ in range(round(policy[[*actions]].prod() * {"old": 320, "new": 160}[name]))
    ]
    actions = np.ravel([it for _, it in episodes])
    names = np.repeat([it for it, _ in episodes], steps)
    table = {"episode": np.arange(len(actions)) // steps, "action": actions, "reward": actions}
    table |= {"terminated": np.arange(len(actions)) % steps == steps - 1, "logger": names}
    if each:
        return table | {f"propensity_{name}": it[actions] for name, it in LOGGERS.items()}
    return table | {"propensity": [LOGGERS[k][a] for k, a in zip(names, actions, strict=True)]}


def slates(interaction=0.0, copies=2):
    """Every slate of 3 from 6 items equally often. An item pays its number."""
    items = np.array(list(itertools.product(range(6), repeat=3)) * copies)
    table = {f"action_{k}": items[:, k] for k in range(3)}
    table |= {f"propensity_{k}": np.full(len(items), 1 / 6) for k in range(3)}
    return table | {"reward": items.sum(axis=1) + interaction * (items[:, :2] == [5, 4]).all(1)}


def best(seen):
    return tuple(np.tile(np.eye(6)[item], (len(seen), 1)) for item in (5, 4, 3))


def test_the_targets_own_propensity_gives_a_full_report(monkeypatch):
    monkeypatch.setattr("opereg.data.policies.discrete.MOST_ACTIONS", 100)
    logs = load(pa.table(tokens()))
    report = evaluate(logs, estimators=["auto", "is", "wis"], risk=True, folds=1)
    assert [it.value for it in report.estimates.values()] == pytest.approx([0.8] * 3)
    assert (report.verdict, report.overlap.largest_ratio) == ("reliable", pytest.approx(1.6))
    assert evaluate(logs, "logged").value == pytest.approx(0.5)
    assert (
        evaluate(logs, interval="bootstrap", resamples=4, level=0.5, estimators="is").interval[0]
        > 0.6
    )
    assert opereg.inspect(logs)["has_target"]
    with pytest.raises(InputError, match="too many to give each a probability"):
        evaluate(logs, "uniform")


def test_token_by_token_and_without_an_action_column():
    table = two_loggers(steps=2)
    kept = table["logger"] == "new"
    table = {name: np.asarray(it)[kept] for name, it in table.items()}
    table["target_propensity"] = TARGET[table.pop("action")]
    assert evaluate(pa.table(table), folds=1).value == pytest.approx(2 * VALUE)


@pytest.mark.parametrize(
    "settings",
    [{"estimators": it} for it in ("dm", "dm:markov=false", "magic", "drl", "drl-pooled")]
    + [{"behavior": "classifier"}, {"sensitivity": True}],
)
def test_what_needs_every_actions_probability_is_refused(settings):
    with pytest.raises(InputError, match="only that of the logged one"):
        evaluate(pa.table(tokens(20)), **settings)


@pytest.mark.parametrize("steps", [1, 2])
@pytest.mark.parametrize("source", ["own", "columns", "policies"])
def test_the_mixture_makes_up_for_a_logger_that_never_takes_an_action(source, steps):
    logs = load(pa.table(two_loggers(source == "columns", steps)))
    behavior = LOGGERS if source == "policies" else None
    report = evaluate(logs, TARGET, estimators=["is", "auto"], behavior=behavior, folds=1)
    assert [it.value for it in report.estimates.values()] == pytest.approx([steps * VALUE] * 2)
    assert report.overlap.mean_ratio == pytest.approx(1)
    assert any("mixture" in note for note in report.notes) == (source != "own" or steps == 1)
    assert evaluate(logs, TARGET, estimators="is", behavior="logged").value < 0.7 * steps * VALUE


@pytest.mark.parametrize("apart", [False, True])
def test_gaps_that_vary_by_state_or_other_populations_are_estimated(apart):
    greedy = [("greedy", state, state, 1.0) for state in (0, 0 if apart else 1)]
    even = [("even", state, action, 0.5) for state in (0, 1) for action in (0, 1)]
    logger, obs, action, propensity = map(np.array, zip(*(greedy * 2 + even) * 60, strict=True))
    table = {"logger": logger, "obs": obs, "action": action, "propensity": propensity}
    report = evaluate(
        pa.table(table | {"reward": obs * action}), [0.5, 0.5], estimators="is", folds=1
    )
    assert report.value == pytest.approx(obs.mean() / 2)
    assert [it.code for it in report["is"].findings] == ["estimated-propensities"]


def test_slates_in_every_form_of_target():
    table = slates()
    own = {f"target_propensity_{k}": 1 * (table[f"action_{k}"] == 5 - k) for k in range(3)}
    logs = load(pa.table(table | own))
    for policy in None, best, lambda seen: np.tile([5, 4, 3], (len(seen), 1)):
        report = evaluate(logs, policy, folds=1)
        assert (report.value, report.verdict) == (pytest.approx(12), "reliable")
        assert "a slate's mean reward is a sum over its slots" in report["auto"].assumptions
    uniform = evaluate(logs, "uniform", folds=1)
    assert (uniform.value, "Chose wdr" in uniform.notes[0]) == (pytest.approx(7.5), True)
    assert evaluate(logs, best, estimators="is").value == pytest.approx(12)


def test_slots_that_interact_are_covered():
    report = evaluate(pa.table(slates(interaction=20, copies=4)), best, folds=1)
    assert report.value < 20 < 32 < report.interval[1]
    assert report["auto"].estimate.found("slots-interact")


def test_five_from_a_thousand():
    items = np.random.default_rng(0).integers(1000, size=(2000, 5))
    table = {f"action_{k}": items[:, k] for k in range(5)} | {"reward": items.mean(axis=1)}
    logs = load(pa.table(table | {f"propensity_{k}": np.full(2000, 1e-3) for k in range(5)}))
    upper = np.arange(1000) // 500 / 500
    both = opereg.compare(
        logs, {"upper": lambda s: (np.tile(upper, (len(s), 1)),) * 5, "u": "uniform"}
    )
    assert both["upper"].interval[0] < 749.5 < both["upper"].interval[1] < 800
    assert both["u"].overlap.mean_ratio == pytest.approx(1, abs=0.005)


TABLES = {
    "tokens": (tokens(), None),
    "own": (two_loggers(), "uniform"),
    "each": (two_loggers(each=True, steps=2), "uniform"),
    "slates": (slates() | {f"target_propensity_{k}": [0.0, 1 / 3] * 216 for k in range(3)}, None),
}


@pytest.mark.parametrize("name", TABLES)
def test_files_blocks_and_the_command_agree(name, tmp_path, monkeypatch):
    (table, policy), csv = TABLES[name], tmp_path / "logs.csv"
    logs = load(pa.table(table))
    expected = evaluate(logs, policy).value
    logs.save(tmp_path / "stored")
    converted = CliRunner().invoke(main, f"convert {tmp_path}/stored {csv}")
    assert (converted.exit_code, "no place" in converted.output) == (0, False)
    line = f"evaluate {csv} --json --html {tmp_path}/page.html" + f" --policy {policy}" * bool(
        policy
    )
    assert json.loads(CliRunner().invoke(main, line).stdout)["value"] == pytest.approx(expected)
    pq.write_table(pa.table(table), tmp_path / "table.parquet")
    monkeypatch.setattr("opereg.io.blocks.BLOCK_STEPS", 200)
    monkeypatch.setattr("opereg.engine.source.largest_hash", lambda *_: np.uint64(2**64 - 1))
    for file in "stored", "table.parquet":
        assert evaluate(tmp_path / file, policy).value == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"target_propensity": [1, 0, 1.5]}, r"row 2 .*'target_propensity': 1.5 is not a prob"),
        ({"target_log_propensity": [0, 2, 0]}, "row 1 .*2 is not the logarithm of a probability"),
        ({"episode": [0, 0, 1], "logger": [*"abb"]}, "row 1 .*'logger'.*--column logger="),
        ({"logger": [*"abc"], "propensity_a": [1] * 3, "propensity_b": [1] * 3}, "'c' has no col"),
        ({"logger": [*"abb"], "propensity_a": [1] * 3, "propensity_b": [0, 1, 0]}, "row 2 .*took"),
        (
            {"logger": [*"aab"], "propensity": [1, 0.5, 1]}
            | {"propensity_a": [1] * 3, "propensity_b": [1] * 3},
            "row 1 .*0.5 is not that of the logger which acted",
        ),
    ],
)
def test_bad_tables(columns, message):
    with pytest.raises(InputError, match=message):
        load(pa.table({"action": [0, 1, 1], "reward": [0, 1, 2], **columns}))


def test_bad_slates_and_missing_propensities():
    table = slates()
    with pytest.raises(InputError, match="no column propensity_2"):
        load(pa.table(table).drop_columns("propensity_2"))
    with pytest.raises(InputError, match=r"row 0 .*'propensity_1': 0.0 is not a probability above"):
        load(pa.table(table | {"propensity_1": 0 * table["propensity_1"]}))
    with pytest.raises(InputError, match="gives 2 arrays, and a slate has 3"):
        evaluate(pa.table(table), lambda seen: best(seen)[:2])
    with pytest.raises(InputError, match="needs the logging policy's beside it"):
        evaluate(replace(load(pa.table(tokens())), log_propensities=None))
    with pytest.raises(InputError, match="logger new acted, but"):
        evaluate(pa.table(two_loggers()), TARGET, behavior={"old": LOGGERS["old"]})
