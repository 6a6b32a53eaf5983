"""The tiny MDP's exact logs, with drop-out that is in exact proportion too."""

from functools import cache

import numpy as np

from opereg.data.trajectories import taken
from tiny_mdp import exact_logs, select

LEAVING = {
    "state": lambda state, action, reward, after: (1 / 2, 1 / 4)[state],
    "action": lambda state, action, reward, after: (3 / 4, 1 / 4)[int(action == state)],
    "reward": lambda state, action, reward, after: (1 / 4, 1 / 2)[int(reward > 0.7)],
    "next state": lambda state, action, reward, after: (1 / 4, 3 / 4)[after],
}
"""The probability that a log stops after a step."""
MISSING = np.array([[0.5, 0.0], [0.0, 0.5]])
"""By state and action, the probability that a step's outcome is not observed."""


def stopped(logs, lengths, finals=False, unobserved=False):
    """Each episode's first `lengths` steps, of which the last may lose its outcome."""
    unobserved = np.broadcast_to(unobserved, logs.n_episodes)
    whole, last = (lengths == logs.lengths) & ~unobserved, logs.offsets[:-1] + lengths - 1
    rewards, rows = logs.rewards.copy(), logs.steps < lengths[logs.episodes]
    rewards[last[unobserved]] = 0
    has_final = (lengths < logs.lengths) & ~unobserved & finals
    return taken(
        logs,
        slice(None),
        rows,
        slice(None),
        rewards=rewards[rows],
        offsets=np.append(0, lengths.cumsum()),
        terminated=logs.terminated & whole,
        has_final=has_final,
        final_observations=logs.observations[last[has_final] + 1] if has_final.any() else None,
        unobserved=unobserved if unobserved.any() else None,
    )


def _ways(logs, hazards, copies):
    """For `copies` of each episode in exact proportion: the episode, its length, if it stopped."""
    ways = []
    for episode, rows in enumerate(np.split(hazards, logs.offsets[1:-1])):
        left = copies
        for step, hazard in enumerate(rows):
            ways += [(episode, step + 1, 1)] * int(left * hazard)
            left -= int(left * hazard)
        ways += [(episode, len(rows), 0)] * left
    return np.transpose(ways)


@cache
def cut_logs(by="state", finals=False, ending=True):
    logs = exact_logs(finals="absent", ending=ending)
    steps = zip(
        logs.observations, logs.actions, logs.rewards, np.roll(logs.observations, -1), strict=True
    )
    hazards = np.array([LEAVING[by](*step) for step in steps])
    hazards[logs.offsets[1:] - 1] = 0
    episodes, lengths, _ = _ways(logs, hazards, 16)
    return stopped(select(logs, episodes), lengths, finals)


@cache
def logs_lacking_outcomes():
    logs = exact_logs(finals="absent")
    episodes, lengths, missing = _ways(logs, MISSING[logs.observations, logs.actions], 8)
    return stopped(select(logs, episodes), lengths, unobserved=missing > 0)
