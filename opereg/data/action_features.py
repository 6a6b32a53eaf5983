"""Discrete actions as vectors of features, so that learners fit one function across all of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from opereg.base.arrays import Array, distinct
from opereg.base.errors import InputError
from opereg.data.policies.actions import texts
from opereg.data.trajectories import show_actions


@dataclass(frozen=True, eq=False)
class ActionFeatures:
    """(A, d) `values` for the actions that the (A,) or (A, k) `labels` name. Checked when built."""

    labels: Array
    values: Array

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or len(self.values) != len(self.labels) or not self.values.size:
            raise InputError(
                f"action_features has shape {self.values.shape}, for {len(self.labels):,} actions. "
                "Give one row of numbers for each."
            )
        if (bad := ~np.isfinite(self.values).all(axis=1)).any():
            raise InputError(
                f"the features of action {self.labels[bad][0]} are not all finite. Fill the gap."
            )
        if len(distinct(self.values)[0]) < 2:
            raise InputError("all actions have the same features. Give some that set them apart.")

    def range_of(self, actions: Array | None) -> Array:
        """(2, d) the extremes of the features of the logs' actions, if those are listed."""
        listed = actions is not None and len(actions)
        values = self.values[self.rows_of(np.asarray(actions))] if listed else self.values
        return np.array([values.min(axis=0), values.max(axis=0)])

    def rows_of(self, actions: Array) -> Array:
        """(len(actions),) the row of each."""
        row = {text: index for index, text in enumerate(texts(self.labels))}
        rows = np.array([row.get(text, -1) for text in texts(actions)])
        if rows.min() < 0:
            raise InputError(
                f"action_features has no row for {show_actions(actions[rows < 0])}. Give one for "
                "every action that the logs or the policy know."
            )
        return rows


def systematic_draws(probabilities: Array, size: int, rng: np.random.Generator) -> Array:
    """(n, size) columns, at evenly spaced quantiles of each row from one random start."""
    n, width = probabilities.shape
    rows, cumulative = np.arange(n)[:, None], probabilities.cumsum(axis=1)
    quantiles = (rng.random((n, 1)) + np.arange(size)) / size * cumulative[:, -1:]
    cumulative += 2 * rows  # so that one search serves all rows
    found = cumulative.ravel().searchsorted(quantiles + 2 * rows, side="right")
    return (found - width * rows).clip(max=width - 1)
