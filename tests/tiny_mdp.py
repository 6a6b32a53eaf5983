"""A tiny MDP whose logs hold every episode in exact proportion to its probability.

All chance is a fair die, and the logs hold one episode for each way the dice can fall. A sample
mean is then an expectation, so a right estimator hits the truth to rounding error.
"""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

import opereg
from opereg.arrays import take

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
WRONG_Q = np.array([[1.0, -0.5], [0.3, 2.0]])
WRONG_RATIO = np.array([[0.5, 1.4], [2.0, 0.7]])

WEIGHTING = ["is", "wis", "pdis", "wpdis"]
NON_MARKOV = [*WEIGHTING, "dr", "wdr"]
MARKOV = ["dm", "mis", "drl"]
ESTIMATORS = NON_MARKOV + MARKOV
STATIONARY = ["mql", "mwl", "drl-stationary"]

CUTS = {"none": (3,), "random": (1, 1, 2, 3), "unequal limits": (2, 3)}
"""Equally likely steps at which a log stops. Random cuts take half of the logs at each step."""
FINALS = {"present": (True,), "absent": (False,), "mixed": (True, False)}


def by_history(table):
    """The policy that follows `table`, but swaps its columns once action 1 has been taken."""

    def policy(states, history):
        swapped = history.actions.any(axis=1)
        return np.where(swapped[:, None], table[states][:, ::-1], table[states])

    return policy


def _chances(table, kind, state, actions):
    if kind == "step":
        return table[len(actions), state]
    return table[state, ::-1] if kind == "history" and any(actions) else table[state]


def _reward(state, action, coin, actions, markov):
    """In the non-Markov process, repeating the first action pays a bonus."""
    return REWARDS[state, action, coin] + (0 if markov else 2 * (actions[:1] == (action,)))


@cache
def _episodes(behavior, markov, ending):
    """Each episode as rows of (state, action, reward, propensity, next state)."""
    table = BEHAVIOR_BY_STEP if behavior == "step" else BEHAVIOR
    episodes = []
    for state, *dice in product(STARTS, *[list(product(range(3), range(2)))] * HORIZON):
        rows, actions = [], ()
        for die, coin in dice:
            chances = _chances(table, behavior, state, actions)
            action = int((die + 0.5) / 3 > chances[0])
            after = (SUCCESSORS if ending else UNENDING)[state, action, coin]
            reward = _reward(state, action, coin, actions, markov)
            rows.append((state, action, reward, chances[action], after))
            state, actions = after, (*actions, action)
            if state == END:
                break
        episodes.append(np.array(rows))
    return episodes


@cache
def exact_logs(cuts="none", finals="present", behavior="state", markov=True, ending=True):
    """The logs of a behaviour that reads the "state", the "step" too, or the "history"."""
    ways = list(product(_episodes(behavior, markov, ending), CUTS[cuts], FINALS[finals]))
    episodes = [episode[:limit] for episode, limit, _ in ways]
    states, actions, rewards, propensities, after = np.concatenate(episodes).T
    offsets = np.cumsum([0, *map(len, episodes)])
    final = after[offsets[1:] - 1].astype(int)
    has_final = np.array([kept for *_, kept in ways]) & (final != END)
    return opereg.Trajectories(
        observations=states.astype(int),
        actions=actions.astype(int),
        rewards=rewards,
        offsets=offsets,
        terminated=final == END,
        log_propensities=np.log(propensities),
        final_observations=final[has_final] if has_final.any() else None,
        has_final=has_final,
    )


def truth(gamma=1.0, target="state", markov=True, horizon=HORIZON):
    """The target's value, summed over every history."""
    table = TARGET_BY_STEP if target == "step" else TARGET

    def value(state, actions):
        if state == END or len(actions) == horizon:
            return 0.0
        return sum(
            _chances(table, target, state, actions)[action]
            * (
                _reward(state, action, coin, actions, markov)
                + gamma * value(SUCCESSORS[state, action, coin], (*actions, action))
            )
            / 2
            for action, coin in product(range(2), range(2))
        )

    return np.mean([value(state, ()) for state in STARTS])


def transitions(ending=True):
    """(states, actions, states) the chance of each next state."""
    return np.eye(3)[SUCCESSORS if ending else UNENDING].mean(axis=2)[..., :2]


def true_q(gamma=1.0, target=TARGET):
    """(steps, states, actions)."""
    q, v = np.zeros((HORIZON, 2, 2)), np.zeros(2)
    for step in reversed(range(HORIZON)):
        q[step] = REWARDS.mean(axis=2) + gamma * transitions() @ v
        v = (q[step] * np.broadcast_to(target, q.shape)[step]).sum(axis=1)
    return q


def occupancy(policy, ending=True):
    """(steps, states, actions) the chance of being there; ended episodes are nowhere."""
    visits, states = [], np.bincount(STARTS) / len(STARTS)
    for table in np.broadcast_to(policy, (HORIZON, 2, 2)):
        visits.append(states[:, None] * table)
        states = np.einsum("sa,san->n", visits[-1], transitions(ending))
    return np.array(visits)


def true_ratio(target=TARGET, behavior=BEHAVIOR):
    """(steps, states, actions)."""
    return occupancy(target) / occupancy(behavior)


def stationary(gamma, ending=True):
    """With no horizon: the target's value, its q, and its discounted visits to each pair."""
    flow = np.eye(4) - gamma * (transitions(ending)[..., None] * TARGET).reshape(4, 4)
    start = occupancy(TARGET)[0].ravel()
    q = np.linalg.solve(flow, REWARDS.mean(axis=2).ravel())
    return start @ q, q.reshape(2, 2), np.linalg.solve(flow.T, start).reshape(2, 2)


def select(logs, episodes):
    """The logs of these episodes, numbered afresh. An episode may come more than once."""
    lengths = logs.lengths[episodes]
    offsets = np.append(0, np.cumsum(lengths))
    rows = np.repeat(logs.offsets[episodes] - offsets[:-1], lengths) + np.arange(offsets[-1])
    has_final = logs.has_final[episodes]
    finals = (np.cumsum(logs.has_final) - 1)[episodes][has_final]
    return replace(
        logs,
        observations=take(logs.observations, rows),
        actions=logs.actions[rows],
        rewards=logs.rewards[rows],
        log_propensities=logs.log_propensities[rows],
        offsets=offsets,
        terminated=logs.terminated[episodes],
        final_observations=take(logs.final_observations, finals) if len(finals) else None,
        has_final=has_final,
        episode_ids=np.arange(len(lengths)),
    )


def sampled_logs(n=300, seed=0, **kind):
    """n episodes drawn at random, so with sampling noise."""
    logs = exact_logs(**kind)
    return select(logs, np.random.default_rng(seed).integers(logs.n_episodes, size=n))


def values(report):
    return {name: result.value for name, result in report.estimates.items()}


def assert_all_equal(report, expected, tolerance=1e-12):
    errors = {name: value - expected for name, value in values(report).items()}
    assert {name: error for name, error in errors.items() if not abs(error) <= tolerance} == {}
