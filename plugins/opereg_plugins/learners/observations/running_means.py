"""Running means of an episode's past, which can stand for a state that is not observed."""

import numpy as np

from opereg import Sample
from opereg.plugin import Array

SPANS = np.array([2.0, 8.0, np.inf])
"""About how many steps each mean looks back."""

MOST_COLUMNS = 4
"""The most numbers of an action, and of an observation, that are averaged."""


def running_means(sample: Sample, observations: list[Array]) -> Array:
    """(M, k) of the earlier actions, rewards and, if they are few, the numbers observed."""
    n, actions = sample.n_steps, sample.actions
    if sample.discrete:
        actions = actions[:, None] == np.arange(1, sample.n_actions)
    numbers = [it.reshape(len(it), -1)[:n] for it in observations if it.dtype.kind == "f"]
    few = sum(it.shape[1] for it in numbers) <= MOST_COLUMNS
    past = np.column_stack([actions[:, :MOST_COLUMNS], sample.logged_rewards, *numbers * few])
    past = np.nan_to_num(past)
    means = np.zeros((len(sample.points), len(SPANS), past.shape[1]))
    for step, rows in enumerate(sample.rows_by_step):
        rows = rows[sample.successors[rows] >= 0]
        rates = np.maximum(1 / SPANS, 1 / (step + 2))[:, None]
        means[sample.successors[rows]] = means[rows] + rates * (past[rows, None] - means[rows])
    return means.reshape(len(means), -1)
