"""A policy that carries a state acts once a step, and as one that reads the whole history."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opereg
from cued import Cued, copies
from opereg import History, InputError, Policy, collect, compare, evaluate
from opereg.engine import source


def chances(total):
    weights = np.exp(np.outer(np.tanh(total), [-1, 0, 1]))
    return weights / weights.sum(axis=1, keepdims=True)


def from_history(seen, history):
    return chances(seen[:, 0] + history.observations[..., 0].sum(axis=1) - history.rewards.sum(1))


def from_state(seen, history, state):
    total = seen[:, 0] + (0 if state is None else state["sum"]) - history.recent(1).rewards.sum(1)
    return chances(total), {"sum": total}


LOGS = collect(copies(Cued), "uniform", 60)
SETTINGS = {"estimators": ["pdis", "dr"], "horizon": 7}


def values(report):
    return [it.value for it in report.estimates.values()]


@pytest.mark.parametrize("block_steps", [source.BLOCK_STEPS, 50])
def test_evaluate_and_compare_give_what_the_history_gives(block_steps, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_STEPS", block_steps)
    expected = values(evaluate(LOGS, opereg.with_exploration(from_history, 0.1), **SETTINGS))
    policy = opereg.with_exploration(from_state, 0.1)
    assert values(evaluate(LOGS, policy, **SETTINGS)) == pytest.approx(expected, rel=1e-5)
    reports = compare(LOGS, {"a": policy, "b": from_state, "c": policy}, **SETTINGS).reports
    assert values(reports["c"]) == pytest.approx(expected, rel=1e-5)


def test_collect_and_the_recorder_log_its_propensities(tmp_path):
    logs, expected = (collect(copies(Cued), it, 20) for it in (from_state, from_history))
    np.testing.assert_allclose(logs.log_propensities, expected.log_propensities, atol=1e-5)
    recorded = []
    for policy in from_state, from_history:
        with opereg.Recorder(Cued(), tmp_path / policy.__name__, policy) as env:
            for seed in range(3):
                env.reset(seed=seed)
                # A propensity that is given skips the policy, which then has to catch up.
                while not any(env.step(2, 0.5 if env.unwrapped.steps == 2 else None)[2:4]):
                    pass
        recorded.append(opereg.load(env.path).log_propensities)
    np.testing.assert_allclose(*recorded, atol=1e-5)


def test_it_is_called_once_a_step_for_all_episodes():
    calls = []

    def counted(seen, step, state):
        calls.append((step[0], len(seen)))
        return np.full((len(seen), 4), 0.25), np.zeros(len(seen))

    policy = opereg.with_exploration(counted, 0.5)
    logs = collect("FrozenLake-v1", policy, 50)
    running = [(step, (logs.lengths > step).sum()) for step in range(logs.lengths.max())]
    assert calls == running
    calls.clear()
    evaluate(logs, policy, estimators=["pdis"])
    assert calls[-len(running) :] == running
    assert max(step for step, _ in calls[: -len(running)]) <= 2  # the test for random draws


def run(policy, seed, steps=20):
    """Simulated episodes as a plugin runs them, with each step's probabilities."""
    rng = np.random.default_rng(seed)
    seen = rng.normal(size=(30, 3))
    history = History.start(seen, LOGS.actions)
    for step in range(steps):
        yield policy(seen, np.full(len(seen), step), history)
        going = np.append(True, rng.random(len(seen) - 1) > 0.1)
        history = history.after(seen, rng.integers(3, size=len(seen)), seen[:, 1], going)
        seen = rng.normal(size=(going.sum(), 3))


def test_runs_may_be_interleaved_or_on_threads():
    policy, plain = Policy(from_state, "state"), Policy(from_history, "history")
    expected = [np.vstack(list(run(plain, seed))) for seed in range(4)]
    in_turn = zip(*zip(*(run(policy, seed) for seed in range(4)), strict=True), strict=True)
    with ThreadPoolExecutor(4) as pool:
        on_threads = list(pool.map(lambda seed: list(run(policy, seed)), range(4)))
    for found in in_turn, on_threads:
        for steps, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(np.vstack(steps), wanted)


def test_a_simulated_history_has_the_columns_of_the_logs():
    def by_name(seen, history):
        return chances(seen["a"] + history.observations["a"].sum(axis=1) - history.rewards.sum(1))

    policy = Policy(by_name, "named").with_names(("a", "b", "c"))
    found, expected = (np.vstack(list(run(it, 0))) for it in (policy, Policy(from_history, "")))
    np.testing.assert_allclose(found, expected)


def test_a_history_of_flat_arrays_replays_the_past():
    starts = LOGS.offsets[:-1][LOGS.lengths > 4]
    history = History((LOGS.observations, LOGS.actions, LOGS.rewards), starts, 4)
    seen = LOGS.observations[starts + 4]
    found = Policy(from_state, "state")(seen, np.full(len(seen), 4), history)
    np.testing.assert_allclose(found, from_history(seen, history), atol=1e-5)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), max_size=40))
def test_histories_may_branch_and_their_labels_grow(choices):
    first = np.array(["a", "b", "c"])
    made = [(History.start(first, np.zeros(1, int)), [[], [], []])]
    for parent, seed in choices:
        history, pasts = made[-1 if parent > 20 else parent % len(made)]
        rng, n = np.random.default_rng(seed), len(pasts)
        seen, going = (
            np.array(["x" * (1 + seed // 20) + str(i) for i in range(n)]),
            rng.permutation(n),
        )
        following = history.after(seen, np.arange(n), np.ones(n), going)
        made.append((following, [[*pasts[i], seen[i]] for i in going]))
    for history, pasts in made:
        assert history.observations.tolist() == pasts
        assert history.recent(2).observations.tolist() == [it[-2:] for it in pasts]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda seen, state: chances(seen[:, 0]), "must return a pair"),
        (lambda seen, state: (chances(seen[:, 0]), None), "is a NoneType"),
        (lambda seen, state: (chances(seen[:, 0]), np.zeros((1, len(seen)))), r"has shape \(1, "),
        (lambda seen, state: (chances(np.random.randn(len(seen))), seen), "draws at random"),
    ],
)
def test_mistakes_are_named(function, message):
    with pytest.raises(InputError, match=message):
        evaluate(LOGS, function, **SETTINGS)
