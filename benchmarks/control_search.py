"""Train the control environments' linear policies, and write them where the package reads them.

    python benchmarks/control_search.py hopper [half-cheetah ...]

The method is Augmented Random Search (Mania, Guy and Recht, 2018; version V2-t). Five checkpoints
with evenly spaced values become the stages. A search takes about a minute.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opereg.base.files import atomic_path
from opereg.components.registry import component
from opereg_plugins.environments.control.staged import STAGES

FOLDER = Path(__file__).parents[1] / "plugins/opereg_plugins/environments/control/stages"
CHECKPOINTS, TEST_EPISODES = 25, 16
DIRECTIONS, BEST_DIRECTIONS = 16, 8
VARIANCE_FLOOR = 0.01
"""Keeps features that seldom change, such as contacts and bricks, from being blown up."""


class Search(NamedTuple):
    """A search's settings.

    Attributes:
        steps: how many steps of the environment it may use.
        spread: the deviation of the perturbations.
        rate: the step size.
        survival: taken off each reward, where standing still would be a local optimum.
        start: the deviation of the first weights, where one step from 0 would solve the task.
    """

    steps: int
    spread: float
    rate: float
    survival: float = 0.0
    start: float = 0.0


SEARCHES = {
    "hopper": Search(600_000, 0.03, 0.03, survival=0.9),
    "half-cheetah": Search(1_000_000, 0.03, 0.02),
    "ant": Search(500_000, 0.015, 0.005),
    "walker": Search(800_000, 0.03, 0.03, survival=0.9),
    "lunar-lander": Search(1_000_000, 0.1, 0.05),
    "acrobot": Search(800_000, 0.1, 0.02, start=0.1),
    "breakout": Search(8_000_000, 0.1, 0.05),
}


def episode(task, env, weights, seed, survival=0.0):
    """The discounted return of a deterministic policy, and the (steps, features + 1) inputs."""
    observation, _ = env.reset(seed=seed)
    discrete, total = not env.action_space.shape, 0.0
    inputs = np.ones((task.horizon, len(weights)))
    for step in range(task.horizon):
        inputs[step, :-1] = observation.ravel()
        scores = inputs[step] @ weights
        action = int(scores.argmax()) if discrete else scores.clip(-1, 1)
        observation, reward, terminated, _, _ = env.step(action)
        total += task.gamma**step * (reward - survival)
        if terminated:
            break
    return total, inputs[: step + 1]


def checkpoints(task, env, search, rng):
    """(features + 1, outputs) weights on raw observations, at even shares of the search's steps."""
    features = int(np.prod(env.observation_space.shape))
    outputs = env.action_space.shape[0] if env.action_space.shape else env.action_space.n
    weights = search.start * rng.spawn(1)[0].standard_normal((features + 1, outputs))
    standardise = np.eye(features + 1)
    sums, squares = np.zeros(features + 1), np.zeros(features + 1)
    saved = 0
    while (steps := sums[-1]) < search.steps:
        directions = rng.standard_normal((DIRECTIONS, *weights.shape))
        returns = np.empty((DIRECTIONS, 2))
        for i, seed in enumerate(rng.integers(2**31, size=DIRECTIONS).tolist()):
            for j, sign in enumerate((1, -1)):
                trial = standardise @ (weights + sign * search.spread * directions[i])
                returns[i, j], inputs = episode(task, env, trial, seed, search.survival)
                sums += inputs.sum(axis=0)
                squares += (inputs**2).sum(axis=0)
        best = returns.max(axis=1).argsort()[-BEST_DIRECTIONS:]
        gains = (returns[best, 0] - returns[best, 1]) / (returns[best].std() + 1e-8)
        weights += search.rate * np.tensordot(gains, directions[best], 1) / BEST_DIRECTIONS
        mean = sums[:-1] / sums[-1]
        scale = np.sqrt(squares[:-1] / sums[-1] - mean**2 + VARIANCE_FLOOR)
        standardise = np.diag(np.append(1 / scale, 1))
        standardise[-1, :-1] = -mean / scale
        # Learning is fastest at the start, so checkpoints are closest there.
        if steps >= search.steps * (saved / CHECKPOINTS) ** 2:
            saved += 1
            yield (standardise @ weights).round(4)


def stages(task, search):
    """The checkpoints nearest to evenly spaced values, from a fifth of the way up to the best."""
    env = task.make()
    found = list(checkpoints(task, env, search, np.random.default_rng(0)))
    values = np.array(
        [np.mean([episode(task, env, w, seed)[0] for seed in range(TEST_EPISODES)]) for w in found]
    )
    return [found[index] for index in evenly_spaced(values)]


def evenly_spaced(values):
    """The positions of `STAGES` different values, in rising order of value."""
    chosen = []
    for wanted in np.linspace(values.min(), values.max(), STAGES + 1)[:0:-1]:
        nearest = np.abs(values - wanted).argsort()
        chosen.append(next(index for index in nearest if index not in chosen))
    return sorted(chosen, key=values.__getitem__)


def write(name, found):
    """JSON, with a line for each stage."""
    lines = (json.dumps(weights.tolist(), separators=(",", ":")) for weights in found)
    with atomic_path(FOLDER / f"{name}.json") as path:
        path.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=SEARCHES)
    for name in parser.parse_args().tasks:
        write(name, stages(component("environment", name), SEARCHES[name]))
