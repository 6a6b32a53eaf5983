"""How much of the target's behaviour a set of weights finds in the logs."""

from __future__ import annotations

import numpy as np

from opereg.arrays import Array, divide
from opereg.contracts import Weights
from opereg.sample import Sample

CLEAR = 3.0
"""The standard errors by which weight must fall short before it counts as missing."""


def unsupported(sample: Sample, weights: Weights) -> tuple[float, float]:
    """The share of the target's episodes that leave the logs, and the most that can be worth.

    Where the logs show all that the target does, choosing an action keeps the mean weight as it
    was. Weight that goes missing beyond chance stands for episodes that may earn anything.
    """
    n = sample.n_episodes
    drop = (weights.state - weights.action) / sample.uncut
    dropped = sample.cumulative(drop)
    mean = np.cumsum(sample.step_sum(drop)) / n
    variance = np.cumsum(sample.step_sum(drop * (2 * dropped - drop))) / n - mean**2
    clear = np.where(mean > 1e-9, mean - divide(CLEAR**2 * variance / n, mean), 0.0)
    outlasting = 0.0
    if sample.length < sample.horizon:
        outlasting = sample.step_sum(weights.action / sample.uncut * ~sample.terminal)[-1] / n
    lost = np.maximum.accumulate(np.clip(clear, 0, 1))
    lost = np.append(lost, np.clip(lost[-1] + outlasting, lost[-1], 1))
    steps = np.arange(sample.length + 1)
    leaving = sample.gamma**steps * np.diff(lost, prepend=0.0)
    least, most = sample.value_range(steps)
    return float(leaving.sum()), float(leaving @ (most - least))


def effective_sizes(sample: Sample, weights: Array) -> tuple[float, tuple[float, ...]]:
    """(sum W)^2 / sum W^2 at each step, and first its harmonic mean over the target's visits.

    Episodes that have ended count with their last weight.
    """
    mass = np.abs(weights) / sample.uncut
    total, squares = _with_ended(sample, mass), _with_ended(sample, mass**2)
    sizes = np.fmax(divide(total**2, squares), 0)
    visits = sample.gamma ** np.arange(sample.length) * divide(sample.step_sum(mass), total, 1.0)
    return float(visits.sum() / (visits @ (1 / sizes.clip(1)))), tuple(sizes.tolist())


def first_empty_step(sample: Sample, weighted: Array) -> int | None:
    """The first step at which no episode, running or ended, is marked as having weight."""
    empty = _with_ended(sample, weighted) == 0
    return int(empty.argmax()) if empty.any() else None


def _with_ended(sample: Sample, values: Array) -> Array:
    """(T,) the sum over each step's rows and the last rows of episodes that ended before it."""
    ended = np.cumsum(sample.step_sum(values * sample.terminal))
    return sample.step_sum(values) + np.append(0.0, ended[:-1])
