"""Q-learning on linear features, which gives the paper's greedy policies."""

from collections.abc import Callable

import numpy as np
from gymnasium.spaces import flatdim
from threadpoolctl import threadpool_limits

from opereg.plugin import Array
from opereg_plugins.environments.simulation import Copies, Dynamics

EPISODES = 4000
COPIES = 64
DISCOUNT = 0.99
EXPLORATION = 0.1


def q_learning(
    dynamics: Dynamics, features: Callable[[Array], Array], *, time_limit: int, rate: float
) -> Array:
    """(features, actions) weights w of q(s, a) = features(s) . w[:, a], the same on every call.

    COPIES epsilon-greedy agents share w. Each step adds, averaged over those that took action a,

        rate * (r + DISCOUNT * max q(s', .) - q(s, a)) * features(s)        to w[:, a].
    """
    env, rng = Copies(dynamics, COPIES, time_limit), np.random.default_rng(0)
    here = features(env.reset(seed=1)[0])
    one_hot = np.eye(flatdim(dynamics.action_space), dtype=here.dtype)
    weights = np.zeros((here.shape[1], len(one_hot)), here.dtype)
    finished = 0
    # Learning magnifies rounding, which must therefore not depend on the number of threads.
    with threadpool_limits(1):
        while finished < EPISODES:
            q = here @ weights
            explore = rng.random(COPIES) < EXPLORATION
            actions = np.where(explore, rng.integers(len(one_hot), size=COPIES), q.argmax(axis=1))
            taken = one_hot[actions] * ~env.ended[:, None]
            observations, rewards, terminated, _, _ = env.step(actions)
            there = features(observations)
            wanted = rewards + DISCOUNT * ~terminated * (there @ weights).max(axis=1)
            errors = (wanted[:, None] - q) * taken / np.maximum(taken.sum(axis=0), 1)
            weights += rate * here.T @ errors.astype(here.dtype)
            here = there
            finished += int(env.ended.sum())
    return weights
