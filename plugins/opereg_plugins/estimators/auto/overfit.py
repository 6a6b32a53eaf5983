"""Was the target fitted to the very rows that judge it? On one step, the logs can show that.

Such a policy takes the logged action where its reward happened to be high. If that gain were real,
neighbouring rows would share it. As it is noise, taking it out of the rewards leaves neighbours
with residuals of opposite sign, which no function of the observation does.
"""

from __future__ import annotations

import numpy as np

from opereg import Sample
from opereg.plugin import Array, distinct, group, leaves
from opereg_plugins.learners.observations.inputs import Inputs

MOST_NUMBERS, PAIRS, FEWEST_ROWS = 64, 2000, 30
GAIN = 3.0
"""Only a gain of this many standard errors is looked into."""


def overfit_z(sample: Sample) -> float:
    """At most standard normal for a target that has not seen these rewards."""
    wide = sum(column[0].size for column in leaves(sample.source)) > MOST_NUMBERS
    if sample.horizon > 1 or wide or not sample.discrete:
        return 0.0
    observed = np.flatnonzero(sample.outcome_factors)
    groups = [observed[it] for it in group(sample.actions[observed], sample.n_actions)]
    groups = [rows for rows in groups if len(rows) >= FEWEST_ROWS]
    choices, rewards = np.zeros((2, sample.n_steps))
    taken = np.exp(np.asarray(sample.target.log_probabilities))
    for rows in groups:
        choices[rows] = taken[rows] - taken[rows].mean()
        rewards[rows] = sample.logged_rewards[rows] - sample.logged_rewards[rows].mean()
    gains = choices * rewards
    if not gains.sum() > GAIN * np.linalg.norm(gains):
        return 0.0
    rest = rewards - gains.sum() / (choices @ choices) * choices
    stride = -(-len(observed) // PAIRS)
    pairs = np.hstack([_neighbours(sample, rows, stride) for rows in groups])
    products = np.prod(rest[np.unique(np.sort(pairs, axis=0), axis=1)], axis=0)
    return float(-products.sum() / (np.linalg.norm(products) or 1.0))


def _neighbours(sample: Sample, rows: Array, stride: int) -> Array:
    """(2, k) every `stride`th of these rows, and another of them that is nearest to it."""
    from scipy.spatial import KDTree  # slow to import, and seldom reached

    rows, inputs = rows[np.argsort(sample.ids[sample.episodes[rows]])], Inputs()
    if inputs.repeats_states(sample):
        # Shuffled, since a file's order may follow the rewards.
        rows = np.random.default_rng(0).permutation(rows)
        rows = rows[np.argsort(states := inputs.codes(sample)[rows], kind="stable")]
        return np.array([rows[:-1], rows[1:]])[:, np.diff(np.sort(states)) == 0][:, ::stride]
    points = inputs.matrix(sample)[rows]
    # Copies of one point would all be paired with the same row.
    kept = distinct(points)[0]
    asked = np.arange(0, len(kept), stride)
    nearest = KDTree(points[kept]).query(points[kept[asked]], [2], eps=1.0)[1][:, 0]
    found = nearest < len(kept)
    return rows[kept[np.array([asked[found], nearest[found]])]]
