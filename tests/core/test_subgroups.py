"""The value by group of initial states, and intervals clustered by unit."""

from dataclasses import replace

import numpy as np
import pytest

import opereg
import tiny_mdp as tiny
from covering import covers


def subgroups(logs, by, policy=tiny.TARGET, **settings):
    return opereg.evaluate(logs, policy, horizon=3, by=by, **settings).subgroups


@pytest.mark.parametrize("estimator", ["auto", "drl", "dr"])
def test_each_group_gets_its_exact_value_even_with_a_wrong_q(estimator):
    wrong = {} if estimator == "auto" else {"q": tiny.WRONG_Q}
    groups = subgroups(tiny.exact_logs(), 0, folds=1, estimators=estimator, **wrong)
    truth = (tiny.true_q()[0] * tiny.TARGET).sum(axis=1)
    assert [groups[state].value for state in (0, 1)] == pytest.approx(truth, abs=1e-10)
    assert [group.share for group in groups.values()] == pytest.approx([2 / 3, 1 / 3])


def test_a_function_a_key_and_labels_agree():
    logs = tiny.sampled_logs(finals="absent")
    keyed = replace(logs, observations={"ward": logs.observations})
    ways = "ward", lambda seen: seen["ward"], logs.observations[logs.offsets[:-1]]
    first, *others = (subgroups(keyed, by, lambda seen: tiny.TARGET[seen["ward"]]) for by in ways)
    assert all(other == first for other in others)


def test_numbers_are_cut_at_quartiles_and_small_groups_get_a_reason():
    ages = np.append(np.arange(1.0, 297), [np.nan] * 4)
    groups = subgroups(tiny.sampled_logs(), ages)
    assert list(groups)[::3] == ["up to 74", "over 222"]
    assert [group.n_episodes for group in groups.values()] == [74, 74, 74, 74, 4]
    assert np.isnan(groups["nan"].value) and "Too few episodes: 4" in groups["nan"].reasons[0]


def test_a_group_is_counted_in_units():
    logs = replace(tiny.sampled_logs(), units=np.arange(300) // 10)
    assert "Too few units: 5" in subgroups(logs, np.arange(300) < 50)[True].reasons[0]


def test_labels_of_the_wrong_length_are_refused():
    with pytest.raises(opereg.InputError, match="each of the 300 episodes"):
        subgroups(tiny.sampled_logs(), ["a", "b"])


def test_clustered_intervals_cover_where_others_do_not():
    units, hits = np.repeat(np.arange(40), 10), np.zeros(2)
    for seed in range(30):
        logs = tiny.sampled_logs(400, seed)
        own = np.random.default_rng([1, seed]).normal(0, 3, 40)[units][logs.episodes]
        logs = replace(logs, rewards=logs.rewards + own * (logs.steps == 0))
        for index, each in enumerate([logs, replace(logs, units=units)]):
            low, high = opereg.evaluate(each, tiny.TARGET, horizon=3, estimators="dr").interval
            hits[index] += covers((low, high), tiny.truth())
    assert hits[0] <= 23 and hits[1] >= 26


@pytest.fixture
def table():
    rng, pandas = np.random.default_rng(0), pytest.importorskip("pandas")
    ids = rng.permutation(120)
    columns = {"episode": [f"e{it}" for it in ids], "obs_age": rng.random(120), "obs_old": ids % 2}
    outcomes = {"action": rng.integers(2, size=120), "reward": ids % 2, "propensity": 0.5}
    return pandas.DataFrame(columns | outcomes | {"terminated": True})


def values_by(logs, by):
    groups = opereg.evaluate(logs, "uniform", estimators="wis", by=by).subgroups
    return [round(group.value, 9) for group in groups.values()]


@pytest.mark.parametrize("by", ["obs_old", "old", 1])
def test_a_table_s_column_goes_by_its_name_even_once_stored(table, by, tmp_path):
    opereg.load(table).save(tmp_path / "logs.parquet")
    assert values_by(table, by) == values_by(tmp_path / "logs.parquet", by) == [0, 1]
    with pytest.raises(opereg.InputError, match="columns are obs_age, obs_old"):
        values_by(table, "site")


def test_labels_with_an_index_go_by_episode_id_and_not_by_place(table):
    labels = table.groupby("episode")["obs_old"].first()
    assert values_by(table, labels) == values_by(table, labels.to_dict()) == [0, 1]
    with pytest.raises(opereg.InputError, match="no label for episode e"):
        values_by(table, table["obs_old"])
