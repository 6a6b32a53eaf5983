"""Action masks from a function, a key or the logs, in every form that logs take."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression

import opereg
from cued import Cued, copies
from opereg import InputError, collect, evaluate, load, with_exploration, with_mask
from opereg.cli import main

LOGS = collect(copies(Cued), with_mask("uniform"), 60)
KEYED = replace(
    LOGS,
    observations={"x": LOGS.observations, "legal": LOGS.available},
    available=None,
    final_observations=None,
    has_final=np.zeros(60, bool),
)
SETTINGS = {"estimators": ["pdis", "drl"], "horizon": 7}
LEANING = np.array([0.1, 0.3, 0.6])


def values(report):
    return [it.value for it in report.estimates.values()]


def test_collect_logs_the_environments_masks():
    np.testing.assert_allclose(np.exp(-LOGS.log_propensities), LOGS.available.sum(axis=1))
    assert set(LOGS.available.sum(axis=1)) == {1, 2, 3}
    with pytest.raises(InputError, match="no method action_masks"):
        collect("CartPole-v1", with_mask("uniform"), 2)


def test_each_source_gives_the_rescaled_policy_and_epsilon_stays_inside():
    def by_hand(seen):
        legal = seen["legal"]
        return (
            0.8 * legal * LEANING / (legal @ LEANING)[:, None] + 0.2 * legal / legal.sum(1)[:, None]
        )

    expected = values(evaluate(KEYED, by_hand, **SETTINGS))
    for logs, mask in (LOGS, "logs"), (KEYED, "legal"), (KEYED, lambda seen: 1 * seen["legal"]):
        policy = with_exploration(with_mask(LEANING, mask), 0.2)
        assert values(evaluate(logs, policy, **SETTINGS)) == pytest.approx(expected)


def test_a_classifier_that_lacks_an_action_is_masked_over_all_of_them():
    model = LogisticRegression().fit(LOGS.observations, 2 * (LOGS.observations[:, 0] > 0))
    policy = with_exploration(with_mask(opereg.epsilon_greedy(model, 0.3)), 0.1)
    logs = collect(copies(Cued), policy, 20)
    assert set(logs.actions) == {0, 1, 2}
    assert evaluate(logs, policy, **SETTINGS).value == pytest.approx(logs.returns().mean())


def test_masks_that_remember_are_part_of_the_state():
    """Action 1 pays 1 and can be taken once, which the observation does not show."""
    episodes = [[1, 0], [1, 0], [0, 1], [0, 0]] * 25
    actions = np.ravel(episodes)
    free = np.ravel([[True, first == 0] for first, _ in episodes])
    logs = opereg.Trajectories(
        observations=np.zeros(200, int),
        actions=actions,
        rewards=actions,
        offsets=np.arange(0, 201, 2),
        terminated=np.ones(100, bool),
        available=np.column_stack([np.ones(200), free]),
    )
    report = evaluate(logs, with_mask([0.2, 0.8]), estimators=["dm"], q="tabular", horizon=2)
    assert report.value == pytest.approx(0.8 + 0.2 * 0.8)


def test_a_forbidden_action_is_named():
    masks = LOGS.available.copy()
    row = LOGS.offsets[3]
    masks[row] = np.arange(3) != LOGS.actions[row]
    with pytest.raises(InputError, match=r"episode 3, step 0.* was taken, but its mask forbids"):
        replace(LOGS, available=masks)
    logs = replace(KEYED, observations={"legal": masks})
    with pytest.raises(InputError, match=r"episode 3, step 0.* the mask of masked table forbids"):
        evaluate(logs, with_mask(LEANING, "legal"), **SETTINGS)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (with_mask(LEANING), "needs action masks, and the logs have none"),
        (lambda seen, available: available, "needs action masks, and the logs have none"),
        (with_mask(LEANING, "mask"), r"have the keys \['x', 'legal'\]"),
        (with_mask(LEANING, "x"), "other values than true and false"),
        (with_mask(LEANING, lambda seen: seen["legal"][0]), r"has shape \(3,\)"),
        (with_mask([1, 0, 0], "legal"), "no probability to any action that the mask"),
    ],
)
def test_the_unmasked_policy_is_never_evaluated(policy, message):
    with pytest.raises(InputError, match=message):
        evaluate(KEYED, policy, **SETTINGS)


@pytest.mark.parametrize("name", ["logs.parquet", "logs.csv"])
def test_files_keep_the_masks_and_the_command_uses_them(name, tmp_path):
    LOGS.save(tmp_path / "first")
    assert CliRunner().invoke(main, f"convert {tmp_path}/first {tmp_path}/{name}").exit_code == 0
    np.testing.assert_array_equal(load(tmp_path / name).available, LOGS.available)
    line = f"evaluate {tmp_path}/{name} --policy uniform --mask logs -e pdis --horizon 7 --json"
    assert f'"value": {LOGS.returns().mean():.9f}'[:-3] in CliRunner().invoke(main, line).output


MASKS = [[True, False, True], [False, True, False], [True, True, True]]
WORDS = ["down", "go left", "up"]


@pytest.mark.parametrize(
    ("actions", "cells"),
    [
        ([0, 1, 2], [[0, 2], [1], [2, 1, 0]]),
        ([0, 1, 2], [[0.0, 2.0], [1.0], [2.0, 1.0, 0.0]]),
        ([0, 1, 2], MASKS),
        ([0, 1, 2], (1 * np.array(MASKS)).tolist()),
        ([0, 1, 2], ["[0, 2]", "[1]", "[0, 1, 2]"]),
        ([0, 1, 2], ["[0 2]", "[1]", "[0 1 2]"]),
        ([0, 1, 2], ["0,2", "1", "0,1,2"]),
        ([0, 1, 2], [str(np.array(it, float)) for it in MASKS]),
        ([0, 1, 2], [str(np.array(it)) for it in MASKS]),
        ([-1, 0, 1], ["-1;1", "0", "-1; 0; 1"]),
        (WORDS, [["down", "up"], ["go left"], WORDS]),
        (WORDS, ["['down', 'up']", '["go left"]', str(np.array(WORDS))]),
        (WORDS, ["Down|Up", "go left", "down|go left|up"]),
        (WORDS, ["[down, up]", "[go left]", "[down, go left, up]"]),
    ],
)
def test_a_list_column_in_any_spelling(actions, cells):
    logs = load(pa.table({"action": actions, "reward": [0, 1, 2], "available": cells}))
    assert (logs.available.tolist(), logs.action_labels.tolist()) == (MASKS, actions)


def test_flag_columns_go_by_name_and_features_are_left_alone():
    table = {"action": WORDS, "reward": [0, 1, 2]}
    flags = {f"Available {WORDS[i]}": [it[i] for it in MASKS] for i in (2, 0, 1)}
    assert load(pa.table(table | flags)).available.tolist() == MASKS
    assert load(pa.table(table | flags), {"available": ""}).available is None
    assert load(pa.table(table | flags), {"obs": ",".join(flags)}).available is None
    counts = {"available_beds": [1, 0, 7], "available_staff": [0, 1, 1]}
    assert load(pa.table(table | counts)).available is None


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"available": [[0, 2], [0], [1]]}, r"row 1 .*column 'action': 1 was taken, but its mask"),
        ({"available": [[0], [], [1]]}, r"row 1 .*column 'available': \[\] names no action"),
        ({"available": [[0, 1], [1, 0], [0, 1]]}, "could be actions or flags"),
        ({"available_0": [1, 1, 1], "available_2": [1, 1, 1]}, "1 has no column among"),
        ({"available_0": [1, 1, 1], "available_1": [1, None, 1]}, "the value is missing"),
    ],
)
def test_bad_tables(columns, message):
    with pytest.raises(InputError, match=message):
        load(pa.table({"action": [0, 1, 1], "reward": [0, 1, 2], **columns}))


def test_blocks_and_flat_arrays_give_the_same(tmp_path, monkeypatch):
    expected = values(evaluate(LOGS, with_mask(LEANING), **SETTINGS))
    ends = np.isin(np.arange(1, LOGS.n_steps + 1), LOGS.offsets)
    terminals = ends & LOGS.terminated[LOGS.episodes]
    flat = {key: getattr(LOGS, key) for key in ("observations", "actions", "rewards", "available")}
    flat |= {"terminals": terminals, "timeouts": ends, "log_propensities": LOGS.log_propensities}
    assert values(evaluate(flat, with_mask(LEANING), **SETTINGS)) == pytest.approx(expected)
    table = {"episode": LOGS.episodes, "action": LOGS.actions, "reward": LOGS.rewards}
    table |= {"terminated": terminals, "log_propensity": LOGS.log_propensities}
    table["available"] = [np.flatnonzero(it) for it in LOGS.available]
    pq.write_table(pa.table(table), tmp_path / "logs.parquet")
    monkeypatch.setattr("opereg.io.blocks.BLOCK_STEPS", 100)
    found = evaluate(tmp_path / "logs.parquet", with_mask(LEANING), **SETTINGS)
    assert found.value == pytest.approx(expected[0])


def offers(n, n_actions, seed=0):
    """Each action is on offer half the time. A row pays where action 1 is, whichever it took."""
    rng = np.random.default_rng(seed)
    masks = rng.random((n, n_actions)) < 0.5
    masks[:, 0] = True
    behavior = masks * np.linspace(1, 3, n_actions)
    behavior /= behavior.sum(axis=1, keepdims=True)
    actions = (behavior.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)
    return opereg.Trajectories(
        observations=np.zeros(n, int),
        actions=actions,
        rewards=1.0 * masks[:, 1],
        offsets=np.arange(n + 1),
        terminated=np.ones(n, bool),
        log_propensities=np.log(behavior[np.arange(n), actions]),
        available=masks,
    )


def test_uniform_is_over_the_available_actions_as_target_and_as_behavior():
    for logs, behavior in (LOGS, None), (replace(LOGS, log_propensities=None), "uniform"):
        report = evaluate(logs, "uniform", behavior=behavior, **SETTINGS)
        assert (report.policy, report.overlap.largest_ratio) == ("uniform", pytest.approx(1))
    both = opereg.compare(LOGS, {"even": "uniform", "masked": with_mask("uniform")}, **SETTINGS)
    assert values(both["even"]) == pytest.approx(values(both["masked"]))


def test_a_target_may_not_take_what_was_not_available():
    with pytest.raises(InputError, match=r"episode 0, step \d.*not available there.*--mask logs"):
        evaluate(LOGS, LEANING, **SETTINGS)
    logs = replace(LOGS, target_probabilities=np.tile(LEANING, (LOGS.n_steps, 1)))
    with pytest.raises(InputError, match="Give those 0 in target_prob"):
        evaluate(logs, **SETTINGS)


def test_the_only_available_action_is_taken():
    masks = np.array([[True, False], [True, True]])
    assert with_mask([0, 1])(np.zeros(2), available=masks).tolist() == [[1, 0], [0, 1]]


def test_masks_do_not_confound_a_target_that_ignores_them():
    logs = replace(offers(400, 2), log_propensities=None)
    assert evaluate(logs, [1, 0]).value == pytest.approx(logs.rewards.mean())


@pytest.mark.parametrize("n_actions", [12, 70])
def test_estimated_propensities_are_shared_among_the_available_actions(n_actions):
    logs = offers(1500, n_actions)

    class Error:
        def needs(self, sample):
            return ["behavior"]

        def estimate(self, sample, nuisances):
            errors = nuisances["behavior"].log_propensities - logs.log_propensities
            return opereg.Estimate(np.abs(errors).mean(), errors)

    report = evaluate(replace(logs, log_propensities=None), "uniform", estimators=[Error(), "wdr"])
    assert report.value < 0.25
    assert report.overlap.mean_ratio == pytest.approx(1, abs=0.1)
