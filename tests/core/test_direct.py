from dataclasses import replace

import numpy as np
import pytest

import tiny_mdp
from opereg import InputError, evaluate, from_arrays
from opereg.api import direct
from tiny_mdp import BEHAVIOR, TARGET, WRONG_Q, WRONG_RATIO

GAMMA = 0.9
PLAIN = {"rewards": np.ones((2, 3)), "target": np.full((2, 3), 0.5), "behavior": np.ones((2, 3))}
TABLES = {"target": np.full((2, 3, 2), 0.5), "actions": np.zeros((2, 3), int)}


def arrays(logs, q=None, ratio=None, target=TARGET, tables=False):
    """The keywords of `from_arrays`, for tables of q and the marginal ratio."""
    states, actions = logs.observations, logs.actions
    given = {"rewards": logs.rewards, "lengths": logs.lengths, "gamma": GAMMA}
    if ratio is None:
        given |= {"target": target[states, actions], "behavior": BEHAVIOR[states, actions]}
    else:
        given["weights"] = np.broadcast_to(ratio, (3, 2, 2))[logs.steps, states, actions]
    if tables:
        given |= {"target": target[states], "actions": actions}
    if q is not None:
        rows = np.broadcast_to(q, (3, 2, 2))[logs.steps, states]
        logged = {"q": rows[np.arange(len(rows)), actions], "v": (rows * target[states]).sum(1)}
        given |= {"q": rows} if tables else logged
    return given


def spoilt(value, like=PLAIN["rewards"]):
    array = like.astype(type(value))
    array[1, 2] = value
    return array


@pytest.mark.parametrize("level", [None, 0.95])
@pytest.mark.parametrize("tables", [False, True])
@pytest.mark.parametrize(
    ("q", "ratio", "normalise"),
    [
        (None, None, False),
        (None, None, True),
        (WRONG_Q, None, False),
        (WRONG_Q, None, True),
        (None, tiny_mdp.true_ratio(), False),
        (WRONG_Q, tiny_mdp.true_ratio(), False),
        (WRONG_Q, tiny_mdp.true_ratio(), True),
        (tiny_mdp.true_q(GAMMA), WRONG_RATIO, False),
    ],
)
def test_one_right_nuisance_gives_the_truth(q, ratio, normalise, tables, level):
    given = arrays(tiny_mdp.exact_logs(), q, ratio, tables=tables)
    result = from_arrays(**given, normalise=normalise, level=level)
    assert result.value == pytest.approx(tiny_mdp.truth(GAMMA), abs=1e-12)
    assert (result.interval is None) == (level is None)


@pytest.mark.parametrize("name", ["pdis", "wpdis", "dr", "wdr"])
def test_the_short_cuts_for_one_step_change_nothing(monkeypatch, name):
    rng = np.random.default_rng(0)
    rewards, target, q, v = rng.random((4, 50, 1))
    given = {
        "target": target * (target > 0.3),
        "behavior": 0.5 + 0 * q,
        "normalise": name[0] == "w",
    }
    given |= {"q": q, "v": v} if "dr" in name else {}
    monkeypatch.setattr(direct, "BLOCK", 16)
    quick = from_arrays(rewards, **given)
    monkeypatch.setattr(direct, "_OneStep", direct._Complete)
    plain = from_arrays(rewards, **given)
    for figure in "value", "stderr", "interval", "effective_size":
        assert getattr(quick, figure) == pytest.approx(getattr(plain, figure), rel=1e-12)


@pytest.mark.parametrize("ending", [True, False])
@pytest.mark.parametrize("name", ["pdis", "wpdis", "dr", "wdr"])
def test_it_agrees_with_evaluate_in_blocks_of_any_size(monkeypatch, name, ending):
    logs, q = tiny_mdp.sampled_logs(ending=ending), WRONG_Q if "dr" in name else None
    report = evaluate(logs, TARGET, gamma=GAMMA, horizon=3, estimators=[name], q=q, level=0.8)
    wanted = report.value, report.stderr, *report.interval, report.estimates[name].effective_size
    for size in 1, 100, 10_000:
        monkeypatch.setattr(direct, "BLOCK", size)
        found = from_arrays(**arrays(logs, q), normalise=name[0] == "w", level=0.8)
        assert (found.value, found.stderr, *found.interval, found.effective_size) == (
            pytest.approx(wanted, rel=1e-10)
        )


def test_a_row_for_each_episode_and_any_type_of_number():
    logs = tiny_mdp.sampled_logs(ending=False)
    flat = arrays(replace(logs, rewards=logs.rewards.round()), WRONG_Q.round(), tables=True)
    types = {"rewards": np.int8, "q": np.float32, "actions": np.uint64}
    grid = {
        name: flat[name].reshape(-1, 3, *flat[name].shape[1:]).astype(types.get(name, float))
        for name in ("rewards", "target", "behavior", "q", "actions")
    }
    assert from_arrays(**grid, gamma=GAMMA) == from_arrays(**flat)
    columns = {name: np.asfortranarray(array) for name, array in grid.items()}
    assert from_arrays(**columns, gamma=GAMMA) == from_arrays(**flat)


def test_a_deterministic_target():
    logs, target = tiny_mdp.exact_logs(), np.eye(2)
    truth = (tiny_mdp.occupancy(target)[0] * tiny_mdp.true_q(GAMMA, target)[0]).sum()
    result = from_arrays(**arrays(logs, WRONG_Q, target=target))
    assert result.value == pytest.approx(truth, abs=1e-12)


def test_weighting_has_no_answer_where_no_episode_follows_the_target():
    given = PLAIN | {"target": [[1, 0, 1], [1, 0, 1]]}
    assert np.isnan(from_arrays(**given, level=None).value)
    assert np.isnan(from_arrays(**given).value)
    assert "step 1" in from_arrays(**given).notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": spoilt(np.nan)}, "rewards is nan at episode 1, step 2"),
        ({"behavior": spoilt(0.0)}, "behavior is 0.0 at episode 1, step 2"),
        ({"target": spoilt(-0.5)}, "target is -0.5 at episode 1, step 2"),
        ({"rewards": [[1, 2], [3]]}, "give lengths"),
        ({"rewards": np.ma.masked_equal(spoilt(0.0), 0)}, "masked values"),
        ({"rewards": np.ones(6)}, "flat ones with lengths"),
        ({"rewards": None}, "rewards"),
        ({"rewards": np.ones(6), "lengths": [3, 2]}, "add up to 5"),
        ({"rewards": np.ones((1, 3))}, "at least 2 episodes"),
        ({"behavior": np.ones((3, 2))}, r"behavior has shape \(3, 2\), not \(2, 3\)"),
        ({"behavior": None}, "target and behavior, or weights"),
        ({"weights": np.ones((2, 3))}, "target and behavior, or weights"),
        ({"q": np.ones((2, 3))}, "q with v"),
        ({"gamma": 2}, "gamma is 2"),
        ({"level": 95}, "level is 95"),
        (TABLES | {"actions": spoilt(-1)}, "actions is -1 at episode 1, step 2"),
        (TABLES | {"actions": spoilt(2)}, "from 0 to 1"),
        (TABLES | {"actions": spoilt(0.5)}, "Give integers"),
        (TABLES | {"target": spoilt(0.4, TABLES["target"])}, "the sum of target is 0.8"),
        (TABLES | {"q": spoilt(np.inf, TABLES["target"])}, "q is inf at episode 1, step 2"),
    ],
)
def test_bad_input(monkeypatch, changes, message):
    monkeypatch.setattr(direct, "BLOCK", 1)
    with pytest.raises(InputError, match=message):
        from_arrays(**PLAIN | changes)
