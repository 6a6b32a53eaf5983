"""On small images that recur, the default stitches the nearest logged steps together."""

from dataclasses import replace

import numpy as np
import pytest

import opereg
from covering import covers

SIZE, STEPS = 30, 20


def played(policy, n, seed, sticky=0.0):
    """A dot on a ring earns its height. A second row holds a dot that wanders and does nothing."""
    rng, rows = np.random.default_rng(seed), np.arange(n)
    dot, decoy, last, steps = rng.integers(SIZE, size=n), rng.integers(SIZE, size=n), 0, []
    for _ in range(STEPS + 1):
        image = np.zeros((n, 2, SIZE), bool)
        image[rows, 0, dot] = image[rows, 0, dot - 1] = image[rows, 1, decoy] = True
        actions = 1 * (rng.random(n) < policy(image)[:, 1])
        taken = np.where(rng.random(n) < sticky, last, actions)
        steps.append((image, actions, np.sin(2 * np.pi * dot / SIZE)))
        dot, last = (dot + 2 * taken - 1) % SIZE, actions
        decoy = (decoy + 1) % SIZE
    images, actions, rewards = (np.stack(it, axis=1) for it in zip(*steps, strict=True))
    return opereg.Trajectories(
        observations=images[:, :-1].reshape(-1, 2, SIZE),
        actions=actions[:, :-1].ravel(),
        rewards=rewards[:, :-1].ravel(),
        offsets=STEPS * np.arange(n + 1),
        terminated=np.zeros(n, bool),
        final_observations=images[:, -1],
    )


def uniform(images):
    return np.full((len(images), 2), 0.5)


def climbing(images):
    return np.eye(2)[1 * (images[:, 0] @ np.cos(2 * np.pi * np.arange(SIZE) / SIZE) > 0)]


@pytest.mark.parametrize("episodes", [300, 3000])
def test_missing_pairs_borrow_from_like_images(episodes):
    report = opereg.evaluate(played(uniform, episodes, 0), climbing)
    truth = played(climbing, 20_000, 1).returns().mean()
    assert "nearest logged steps" in " ".join(report.reasons)
    assert covers(report.interval, truth) and report.value == pytest.approx(truth, abs=1)
    assert ("most of all in obs[" in " ".join(report.reasons)) == (episodes == 300)


def test_with_every_pair_logged_each_start_gets_its_true_return():
    logs = played(uniform, 10_000, 0)
    report = opereg.evaluate(logs, climbing)
    dots = np.arange(SIZE)
    starts = logs.observations[logs.steps == 0, 0]
    counts, total = (starts & ~np.roll(starts, -1, axis=1)).mean(axis=0), 0
    for _ in range(STEPS):
        total += counts @ np.sin(2 * np.pi * dots / SIZE)
        row = np.eye(SIZE)[dots] + np.eye(SIZE)[dots - 1]
        dots = (dots + 2 * climbing(row[:, None]).argmax(axis=1) - 1) % SIZE
    assert report.value == pytest.approx(total, abs=0.02)


def test_sticky_actions_do_not_bias_it_and_the_standard_error_is_the_spread():
    truth = played(climbing, 50_000, 99, sticky=0.4).returns().mean()
    logs = (played(uniform, 2500, seed, sticky=0.4) for seed in range(8))
    reports = [opereg.evaluate(it, climbing, estimators="simulated") for it in logs]
    z = np.array([(it.value - truth) / it.stderr for it in reports])
    assert abs(z.mean()) < 1 and 0.4 < z.std() < 1.6


def test_drift_is_found_within_pairs():
    logs = played(uniform, 1000, 0)
    with pytest.raises(opereg.InputError, match="errors change with the step"):
        opereg.evaluate(
            replace(logs, rewards=logs.rewards + 0.01 * logs.steps),
            climbing,
            estimators="simulated",
        )


def test_one_hot_states_keep_their_table():
    logs = played(uniform, 1000, 0)

    def one_hot(images):
        dots = (images[:, 0] & ~np.roll(images[:, 0], -1, axis=1)).argmax(axis=1)
        return np.eye(2 * SIZE, dtype=bool)[2 * dots + images[:, 1].argmax(axis=1) % 2]

    seen = {name: one_hot(getattr(logs, name)) for name in ("observations", "final_observations")}
    report = opereg.evaluate(replace(logs, **seen), [0.0, 1.0])
    assert "Chose drl" in report.notes[0]
