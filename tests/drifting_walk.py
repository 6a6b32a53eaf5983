"""A walk that two actions push down or up, in five cells or on a line, with a known value."""

from functools import cache

import numpy as np

import opereg
from covering import covers

LENGTH = 8


def target(observations):
    """Push up with probability 0.7, wherever the walk is."""
    return np.tile([0.3, 0.7], (len(observations), 1))


def _walk(kind, n, length, up, seed):
    """(n, length + 1) positions and (n, length) actions."""
    rng = np.random.default_rng(seed)
    actions = (rng.random((n, length)) < up).astype(int)
    positions = [rng.integers(-2, 3, n) if kind == "cells" else rng.normal(size=n)]
    for push in 2 * actions.T - 1:
        if kind == "cells":
            positions.append((positions[-1] + push + rng.integers(-1, 2, n)).clip(-2, 2))
        else:
            positions.append(0.7 * positions[-1] + 0.4 * push + 0.5 * rng.normal(size=n))
    return np.column_stack(positions), actions


def position(positions, steps):
    return 1.0 * positions


def walk_logs(kind, n=200, reward=position, length=LENGTH, ending="cut", seed=1):
    """Uniform logs that are "cut", "terminated", or cut with "no finals"."""
    positions, actions = _walk(kind, n, length, 0.5, seed)
    return opereg.Trajectories(
        observations=positions[:, :-1].ravel(),
        actions=actions.ravel(),
        rewards=reward(positions[:, :-1], np.arange(length)).ravel(),
        offsets=np.arange(n + 1) * length,
        terminated=np.full(n, ending == "terminated"),
        log_propensities=np.full(n * length, np.log(0.5)),
        final_observations=positions[:, -1] if ending == "cut" else None,
    )


@cache
def walk_truth(kind, reward=position, length=LENGTH):
    positions, _ = _walk(kind, 40_000, length, 0.7, seed=99)
    return reward(positions[:, :-1], np.arange(length)).sum(axis=1).mean()


def assert_covers(report, truth, width=np.inf):
    """Within half as much again as the interval, so that chance alone all but never fails it."""
    low, high = report.interval
    slack = (high - low) / 4 + 1e-9 * abs(truth)
    assert covers((low - slack, high + slack), truth)
    assert high - low <= width


def assert_unbounded(report):
    assert (report.interval, report.verdict) == ((-np.inf, np.inf), "unreliable")
