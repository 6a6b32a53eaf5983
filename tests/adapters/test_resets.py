"""End flags at which the environment was not reset, as in D4RL's mazes."""

import h5py
import numpy as np
import pytest

from opereg import InputError, collect, evaluate, load

RUNS, LENGTH, GOAL = 200, 40, 4.0


def antmaze(pull=0.3):
    """By D4RL's rule: reward and terminal wherever the next row is near the goal, with no reset."""
    rng = np.random.default_rng(0)
    seen = np.empty((RUNS, LENGTH, 2))
    seen[:, 0] = rng.normal(0, 0.1, (RUNS, 2))
    actions = (rng.random((RUNS, LENGTH)) < 0.7).astype(int)  # 0 stays, and 1 heads for the goal
    for t in range(LENGTH - 1):
        move = actions[:, t, None] * (pull * (GOAL - seen[:, t])).clip(-0.3, 0.3)
        seen[:, t + 1] = seen[:, t] + move + rng.normal(0, 0.03, (RUNS, 2))
    seen = seen.reshape(-1, 2)
    near = np.append(np.linalg.norm(seen[1:] - GOAL, axis=1) <= 0.5, False)
    return {
        "observations": seen,
        "actions": actions.ravel(),
        "rewards": near.astype(float),
        "terminals": near,
        "timeouts": np.arange(len(seen)) % LENGTH == LENGTH - 1,
        "propensities": np.where(actions.ravel(), 0.7, 0.3),
    }


def maze2d():
    """One run. A timeout marks each goal, and D4RL's script logs the observation there twice."""
    rng, rows = np.random.default_rng(0), []
    place, goal = np.zeros(2), np.ones(2)
    for _ in range(4000):
        rows.append((place, arrived := np.linalg.norm(place - goal) < 0.2))
        if arrived:
            goal = rng.integers(4, size=2)
        else:
            place = place + (goal - place).clip(-0.1, 0.1) + rng.normal(0, 0.02, 2)
    seen, timeouts = map(np.array, zip(*rows, strict=True))
    blank = dict.fromkeys(("actions", "rewards", "terminals"), np.zeros(len(seen)))
    return blank | {"observations": seen, "timeouts": timeouts}


@pytest.mark.parametrize("pull", [0.3, 1.0])
def test_an_antmaze_run_is_one_episode_that_ends_at_the_goal(pull, tmp_path):
    arrays = antmaze(pull)
    np.savez(tmp_path / "ant.npz", **arrays)
    with h5py.File(tmp_path / "ant.hdf5", "w") as file:
        file.update(arrays)
    near = arrays["terminals"].reshape(RUNS, LENGTH)
    lengths = np.where(near.any(axis=1), near.argmax(axis=1) + 1, LENGTH)
    following = {"next_observations": np.roll(arrays["observations"], -1, axis=0)}
    for source in arrays, arrays | following, tmp_path / "ant.npz", tmp_path / "ant.hdf5":
        logs = load(source)
        assert logs.lengths.tolist() == lengths.tolist()
        assert logs.returns().tolist() == logs.terminated.tolist() == near.any(axis=1).tolist()
        assert f"the {RUNS * LENGTH - lengths.sum()} steps" in logs.notes[0]
    logger = evaluate(logs, [0.3, 0.7], estimators=["pdis"], horizon=LENGTH)
    assert logger.value == pytest.approx(near.any(axis=1).mean())


def test_flags_that_hide_every_reset_need_an_answer():
    unmarked = antmaze()
    del unmarked["timeouts"]
    with pytest.raises(InputError, match=r"run on through the terminals.*in timeouts"):
        load(unmarked)
    with pytest.raises(InputError, match=r"run on through the timeouts.*initial_observations"):
        load(arrays := maze2d())
    assert load(arrays, {"resets": ""}).n_episodes == arrays["timeouts"][:-1].sum() + 1
    seen = arrays["observations"]
    loose = arrays | {"next_observations": np.roll(seen, -1, 0), "initial_observations": seen[:9]}
    assert load(loose).n_episodes == len(seen)


@pytest.mark.parametrize(
    ("task", "horizon"),
    [("CartPole-v1", 2), ("CartPole-v1", 20), ("FrozenLake-v1", 6), ("MountainCar-v0", 30)],
)
def test_real_resets_stand(task, horizon):
    logs = collect(task, "uniform", 300, horizon=horizon)
    last = logs.steps == logs.lengths[logs.episodes] - 1
    ended = logs.terminated[logs.episodes]
    arrays = {key: getattr(logs, key) for key in ("observations", "actions", "rewards")}
    for flags in {"terminals": last}, {"terminals": last & ended, "timeouts": last & ~ended}:
        assert load(arrays | flags).offsets.tolist() == logs.offsets.tolist()


@pytest.mark.parametrize("seed", range(40))
def test_resets_stand_however_like_a_step_they_are(seed):
    """Autoregressions of any memory, with several episodes for each person, sorted by age."""
    rng = np.random.default_rng(seed)
    n, length, width = rng.integers([20, 1, 1], [400, 8, 5])
    memory, spread = rng.random(), rng.choice([0, 0.1, 1, 5])
    seen = rng.normal(size=(n, length, width))
    seen[:, 0] *= spread
    for t in range(1, length):
        seen[:, t] += memory * seen[:, t - 1]
    age = np.arange(n * length) // (10 * length)
    ends = np.arange(n * length) % length == length - 1
    arrays = {
        "observations": {"state": seen.reshape(-1, width), "age": age},
        **dict.fromkeys(("actions", "rewards"), np.zeros(n * length)),
        "terminals": ends & (rng.random(n * length) < rng.choice([0, 0.5, 1])),
    }
    arrays["timeouts"] = ends & ~arrays["terminals"]
    assert load(arrays).lengths.tolist() == [length] * n
