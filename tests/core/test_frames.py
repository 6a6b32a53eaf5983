"""Frame stacks are those of each library, are the learners' state, and hold each frame once."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation

import opereg
from cued import VECTOR, Cued, copies
from opereg import InputError, collect, compare, evaluate, with_frames
from opereg.cli import main
from opereg.data.subsets import join, select
from opereg.engine import source
from opereg.plugin import distinct, leaves, map_leaves


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


SPACES = [VECTOR, image(3, 20, 20), image(20, 20, 3), spaces.Dict(a=VECTOR, b=image(1, 40, 40))]


def assert_same(found, expected):
    map_leaves(np.testing.assert_array_equal, found, expected)


def weighing(seen):
    """It tells every place in a stack from every other."""
    flat = np.hstack([it.reshape(len(it), -1) for it in leaves(seen)])
    share = 0.5 + 0.4 * np.sin(flat @ np.linspace(0, 1, flat.shape[1]))
    return np.column_stack([share, (1 - share) / 2, (1 - share) / 2])


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize(("style", "padding"), [("gymnasium", "reset"), ("gymnasium-zero", "zero")])
def test_stacks_are_gymnasiums(space, style, padding):
    def wrapped():
        return FrameStackObservation(Cued(space), 3, padding_type=padding)

    expected = collect(copies(wrapped), weighing, 8)
    single = collect(copies(lambda: Cued(space)), with_frames(weighing, 3, style), 8)
    np.testing.assert_allclose(single.log_propensities, expected.log_propensities)
    stacked = single.stacked(3, style)
    assert_same(stacked.observations, expected.observations)
    assert_same(stacked.final_observations, expected.final_observations)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("order", [None, "first", "last"])
def test_stacks_are_those_of_vecframestack(space, order):
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    env = vec_env.VecFrameStack(vec_env.DummyVecEnv([lambda: Cued(space)]), 3, order)
    env.seed(0)
    seen, single = [map_leaves(np.copy, env.reset())], Cued(space)
    frames = [single.reset(seed=0)[0]]
    for _ in range(4):
        seen.append(map_leaves(np.copy, env.step(np.zeros(1))[0]))
        frames.append(single.step(0)[0])
    logs = opereg.Trajectories(
        observations=map_leaves(lambda *it: np.stack(it), *frames),
        actions=np.zeros(5, int),
        rewards=np.zeros(5),
        offsets=[0, 5],
        terminated=[False],
    )
    stacked = logs.stacked(3, f"sb3-{order}" if order else "sb3")
    assert_same(stacked.observations, opereg.plugin.concatenate(seen))


LOGS = collect(copies(Cued), "uniform", 60)
SETTINGS = {"estimators": ["drl", "drl-pooled", "pdis"], "horizon": 7}


def values(report):
    return [it.value for it in report.estimates.values()]


@pytest.mark.parametrize("block_steps", [source.BLOCK_STEPS, 100])
def test_markov_estimators_take_the_stack_for_the_state(block_steps, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_STEPS", block_steps)
    soft = opereg.with_exploration(weighing, 0.2)
    policies = {
        "2": opereg.with_exploration(with_frames(weighing, 2, "sb3"), 0.2),
        "3": with_frames(soft, 3, "sb3"),
        "1": soft,
    }
    for count, report in compare(LOGS, policies, **SETTINGS).reports.items():
        expected = evaluate(LOGS.stacked(int(count), "sb3"), soft, **SETTINGS)
        assert values(report) == pytest.approx(values(expected))


def test_a_logging_policy_may_stack_frames():
    policy = with_frames(weighing, 2, "d3rlpy")
    logs = collect(copies(Cued), policy, 20)
    unknown = replace(logs, log_propensities=None)
    found = evaluate(unknown, "uniform", behavior=policy, **SETTINGS)
    assert values(found) == pytest.approx(values(evaluate(logs, "uniform", **SETTINGS)))


def test_a_history_and_a_state_hold_stacks_too():
    def policy(seen, history, state):
        total = seen + (0 if state is None else state)
        np.testing.assert_allclose(total, seen + history.observations.sum(axis=1), atol=1e-5)
        return weighing(total), total

    framed = with_frames(policy, 3, "gymnasium")
    logs = collect(copies(Cued), framed, 20)
    report = evaluate(logs, framed, estimators=["pdis"], horizon=7)
    assert report.value == pytest.approx(logs.returns().mean(), rel=1e-5)


IMAGES = collect(copies(lambda: Cued(image(1, 40, 40))), "uniform", 100)


def test_stacks_of_images_are_divided_joined_and_saved(tmp_path):
    stacked = IMAGES.stacked(4, "d3rlpy")
    whole, odd = np.asarray(stacked.observations), np.arange(100) % 20 == 1
    joined = join([select(stacked, odd), select(stacked, slice(4, 9))])
    expected = np.concatenate([whole[odd[stacked.episodes]], whole[slice(*IMAGES.offsets[[4, 9]])]])
    assert_same(joined.observations, expected)
    assert len(pickle.dumps(joined.observations)) < 0.3 * expected.nbytes
    found, wanted = (distinct(it)[1] for it in (joined.observations, expected))
    assert (found[:, None] == found).tolist() == (wanted[:, None] == wanted).tolist()
    stacked.save(tmp_path / "logs")
    assert_same(opereg.load(tmp_path / "logs").observations, whole)
    assert_same(stacked.observations / 255, whole / 255)


def test_an_evaluation_holds_each_frame_once(monkeypatch):
    monkeypatch.setattr("opereg.data.asking.BATCH_NUMBERS", 1)
    logs = join([replace(IMAGES, episode_ids=np.arange(100) + 100 * i) for i in range(8)])
    logs = replace(logs, final_observations=None, has_final=np.zeros(800, bool))
    policy = with_frames(lambda seen: weighing(seen[:, :, 0]), 16, "d3rlpy")
    evaluate(IMAGES, "uniform", estimators=["pdis"], horizon=7)  # which imports what it needs
    tracemalloc.start()
    evaluate(logs, policy, estimators=["pdis"], horizon=7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * logs.observations.nbytes


def test_the_command_stacks_frames(tmp_path):
    (tmp_path / "p.py").write_text(
        "import numpy as np\ndef policy(seen): return np.eye(3)[1 * (seen[:, 0, 0] > 0)]"
    )
    LOGS.save(tmp_path / "logs")
    line = f"evaluate {tmp_path}/logs --policy {tmp_path}/p.py:policy --horizon 7 -e drl --frames"
    assert "on 2 frames" in CliRunner().invoke(main, f"{line} gymnasium:2 --json").output
    assert "Write STYLE:N" in CliRunner().invoke(main, f"{line} 2").output
    assert "Use sb3 or" in CliRunner().invoke(main, f"{line} atari:2").output


def test_frames_are_stacked_once_and_only_in_episodes():
    with pytest.raises(InputError, match="stacks frames already"):
        with_frames(with_frames(weighing, 2, "sb3"), 2, "sb3")
    with pytest.raises(InputError, match="loose transitions"):
        replace(LOGS, initial_observations=LOGS.observations).stacked(2, "sb3")
