"""A tiny MDP whose logs hold every episode in exact proportion to its probability.

All chance is a fair die, and the logs hold one episode for each way the dice can fall. A sample
mean is then an expectation, so a right estimator hits the truth to rounding error.
"""

from functools import cache
from itertools import product
from typing import Any

import numpy as np

from opereg.base.arrays import Array
from opereg.data.subsets import gather
from opereg.data.trajectories import Trajectories

HORIZON = 3
STARTS = (0, 0, 1)
END = 2
"""The state after termination."""

# By state, action and the toss of a coin.
REWARDS = np.array([[[1.0, 0.0], [2.0, -1.0]], [[0.5, 3.0], [-2.0, 4.0]]])
SUCCESSORS = np.array([[[0, 1], [1, END]], [[END, 0], [1, 0]]])
UNENDING = np.array([[[0, 1], [1, 1]], [[0, 0], [1, 0]]])

BEHAVIOR = np.array([[2, 1], [1, 2]]) / 3
TARGET = np.array([[0.25, 0.75], [0.6, 0.4]])
BEHAVIOR_BY_STEP = np.array([BEHAVIOR, BEHAVIOR[::-1], BEHAVIOR])
TARGET_BY_STEP = np.array([TARGET, [[0.9, 0.1], [0.2, 0.8]], TARGET[::-1]])
WRONG_BEHAVIOR = np.array([[0.5, 0.5], [0.6, 0.4]])
WRONG_Q = np.array([[1.0, -0.5], [0.3, 2.0]])
WRONG_RATIO = np.array([[0.5, 1.4], [2.0, 0.7]])

CUTS = {"none": (3,), "random": (1, 1, 2, 3), "unequal limits": (2, 3)}
"""Equally likely steps at which a log stops. Random cuts take half of the logs at each step."""
FINALS = {"present": (True,), "absent": (False,), "mixed": (True, False)}


def _probabilities(table: Array, kind: str, state: int, actions: tuple[int, ...]) -> Array:
    if kind == "step":
        return table[len(actions), state]
    return table[state, ::-1] if kind == "history" and any(actions) else table[state]


def _reward(state: int, action: int, coin: int, actions: tuple[int, ...], markov: bool) -> float:
    """In the non-Markov process, repeating the first action pays a bonus."""
    return REWARDS[state, action, coin] + (0 if markov else 2 * (actions[:1] == (action,)))


@cache
def _episodes(behavior: str, markov: bool, ending: bool) -> list[Array]:
    """Each episode as rows of (state, action, reward, propensity, next state)."""
    table = BEHAVIOR_BY_STEP if behavior == "step" else BEHAVIOR
    episodes = []
    for state, dice in product(STARTS, product(product(range(3), range(2)), repeat=HORIZON)):
        rows = []
        actions: tuple[int, ...] = ()
        for die, coin in dice:
            probabilities = _probabilities(table, behavior, state, actions)
            action = int((die + 0.5) / 3 > probabilities[0])
            after = (SUCCESSORS if ending else UNENDING)[state, action, coin]
            reward = _reward(state, action, coin, actions, markov)
            rows.append((state, action, reward, probabilities[action], after))
            state, actions = after, (*actions, action)
            if state == END:
                break
        episodes.append(np.array(rows))
    return episodes


@cache
def exact_logs(
    cuts: str = "none",
    finals: str = "present",
    behavior: str = "state",
    markov: bool = True,
    ending: bool = True,
) -> Trajectories:
    """The logs of a behaviour that reads the "state", the "step" too, or the "history"."""
    ways = list(product(_episodes(behavior, markov, ending), CUTS[cuts], FINALS[finals]))
    episodes = [episode[:limit] for episode, limit, _ in ways]
    states, actions, rewards, propensities, after = np.concatenate(episodes).T
    offsets = np.cumsum([0, *map(len, episodes)])
    final = after[offsets[1:] - 1].astype(int)
    has_final = np.array([kept for *_, kept in ways]) & (final != END)
    return Trajectories(
        observations=states.astype(int),
        actions=actions.astype(int),
        rewards=rewards,
        offsets=offsets,
        terminated=final == END,
        log_propensities=np.log(propensities),
        final_observations=final[has_final] if has_final.any() else None,
        has_final=has_final,
    )


def truth(
    gamma: float = 1.0, target: str = "state", markov: bool = True, horizon: int = HORIZON
) -> float:
    """The target's value, summed over every history."""
    table = TARGET_BY_STEP if target == "step" else TARGET

    def value(state: int, actions: tuple[int, ...]) -> float:
        if state == END or len(actions) == horizon:
            return 0.0
        return sum(
            _probabilities(table, target, state, actions)[action]
            * (
                _reward(state, action, coin, actions, markov)
                + gamma * value(SUCCESSORS[state, action, coin], (*actions, action))
            )
            / 2
            for action, coin in product(range(2), range(2))
        )

    return float(np.mean([value(state, ()) for state in STARTS]))


def transitions(ending: bool = True) -> Array:
    """(states, actions, states) the probability of each next state."""
    return np.eye(3)[SUCCESSORS if ending else UNENDING].mean(axis=2)[..., :2]


def true_q(gamma: float = 1.0, target: Array = TARGET) -> Array:
    """(steps, states, actions)."""
    q, v = np.zeros((HORIZON, 2, 2)), np.zeros(2)
    for step in reversed(range(HORIZON)):
        q[step] = REWARDS.mean(axis=2) + gamma * transitions() @ v
        v = (q[step] * np.broadcast_to(target, q.shape)[step]).sum(axis=1)
    return q


def occupancy(policy: Array, ending: bool = True) -> Array:
    """(steps, states, actions) the probability of being there; ended episodes are nowhere."""
    visits, states = [], np.bincount(STARTS) / len(STARTS)
    for table in np.broadcast_to(policy, (HORIZON, 2, 2)):
        visits.append(states[:, None] * table)
        states = np.einsum("sa,san->n", visits[-1], transitions(ending))
    return np.array(visits)


def true_ratio(target: Array = TARGET, behavior: Array = BEHAVIOR) -> Array:
    """(steps, states, actions)."""
    return occupancy(target) / occupancy(behavior)


def stationary(gamma: float, ending: bool = True) -> tuple[float, Array, Array]:
    """With no horizon: the target's value, its q, and its discounted visits to each pair."""
    flow = np.eye(4) - gamma * (transitions(ending)[..., None] * TARGET).reshape(4, 4)
    start = occupancy(TARGET)[0].ravel()
    q = np.linalg.solve(flow, REWARDS.mean(axis=2).ravel())
    return start @ q, q.reshape(2, 2), np.linalg.solve(flow.T, start).reshape(2, 2)


def sampled_logs(n: int = 300, seed: int = 0, **kind: Any) -> Trajectories:
    """n episodes drawn at random from `exact_logs(**kind)`, so with sampling noise."""
    logs = exact_logs(**kind)
    return gather(logs, np.random.default_rng(seed).integers(logs.n_episodes, size=n))
