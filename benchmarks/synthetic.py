"""Logs of any shape, with a target, for timing. They have no known value."""

from typing import NamedTuple

import numpy as np

import opereg


class Shape(NamedTuple):
    """With `features`, observations are that many numbers; otherwise one of `states` integers."""

    episodes: int
    length: int
    states: int = 200
    actions: int = 4
    features: int = 0
    longest: int = 0
    """The length of one more episode. The others then terminate."""


def target_of(shape: Shape):
    """Leans towards an action that depends on the observation."""

    def target(seen):
        best = (seen[:, 0] > 0).astype(int) if shape.features else seen % shape.actions
        probabilities = np.full((len(seen), shape.actions), 0.8 / shape.actions)
        probabilities[np.arange(len(seen)), best] += 0.2
        return probabilities

    return target


def logs_of(shape: Shape, seed: int = 0, first_id: int = 0) -> opereg.Trajectories:
    """A walk that uniform actions push, and that pays for where it is."""
    rng = np.random.default_rng(seed)
    walks = [_walk(shape, shape.episodes, shape.length, rng)]
    walks += [_walk(shape, 1, shape.longest, rng)] if shape.longest else []
    seen, actions, rewards, finals = (np.concatenate(parts) for parts in zip(*walks, strict=True))
    lengths = np.array([shape.length] * shape.episodes + [shape.longest] * bool(shape.longest))
    return opereg.Trajectories(
        observations=seen,
        actions=actions,
        rewards=rewards,
        offsets=np.append(0, np.cumsum(lengths)),
        terminated=lengths < shape.longest,
        final_observations=finals,
        log_propensities=np.full(len(rewards), -np.log(shape.actions)),
        episode_ids=first_id + np.arange(len(lengths)),
    )


def _walk(shape: Shape, n: int, length: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    actions = rng.integers(shape.actions, size=(n, length))
    if shape.features:
        seen = rng.standard_normal((n, length + 1, shape.features), np.float32)
        for step in range(length):
            seen[:, step + 1] = 0.8 * seen[:, step] + 0.6 * seen[:, step + 1]
            seen[:, step + 1, 0] += 0.3 * (actions[:, step] % 2 - 0.5)
        worth = np.tanh(seen[:, :-1, 0])
    else:
        moves = actions % 4 + rng.integers(-2, 2, size=actions.shape)
        starts = rng.integers(shape.states, size=(n, 1))
        seen = np.cumsum(np.hstack([starts, moves]), axis=1) % shape.states
        worth = np.sin(seen[:, :-1] / 5)
    rewards = worth + rng.standard_normal(actions.shape)
    return (
        seen[:, :-1].reshape(n * length, *seen.shape[2:]),
        actions.ravel(),
        rewards.ravel(),
        seen[:, -1],
    )
