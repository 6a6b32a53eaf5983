"""Running means of an episode's past, which can stand for a state that is not observed."""

import numpy as np

from opereg import Sample
from opereg.plugin import Array

SPANS = np.array([2.0, 8.0, np.inf])
"""About how many steps each mean looks back."""

MOST_COLUMNS = 4
"""The most numbers of an action, and of an observation, that are averaged."""


def summary_of_past(sample: Sample, observations: list[Array]) -> Array:
    """(M, k) running means of the actions, the rewards and, if few, the numbers observed."""
    numbers = [it.reshape(len(it), -1) for it in observations if it.dtype.kind == "f"]
    few = sum(it.shape[1] for it in numbers) <= MOST_COLUMNS
    seen = [np.nan_to_num(it[: sample.n_steps]) for it in numbers if few]
    past = np.column_stack([action_features(sample), sample.logged_rewards, *seen])
    return running_means(sample, past)


def action_features(sample: Sample) -> Array:
    """(N, k) continuous actions, or indicators of discrete ones."""
    if sample.discrete:
        return 1.0 * (sample.actions[:, None] == np.arange(1, sample.n_actions)[:MOST_COLUMNS])
    return sample.actions[:, :MOST_COLUMNS]


def running_means(sample: Sample, past: Array) -> Array:
    """(M, spans * k) at each point, the means of the (N, k) values at the rows before it."""
    means = np.zeros((len(sample.points), len(SPANS), past.shape[1]))
    for step, rows in enumerate(sample.rows_by_step):
        rows = rows[sample.successors[rows] >= 0]
        rates = np.maximum(1 / SPANS, 1 / (step + 1))[:, None]
        means[sample.successors[rows]] = means[rows] + rates * (past[rows, None] - means[rows])
    # The first step has no past. A usual value there keeps the unit and origin out of it.
    if (later := sample.point_steps > 0).any():
        means[~later] = means[later].mean(axis=0)
    return means.reshape(len(means), -1)
