"""Match logged discrete actions with the columns of a policy's probabilities."""

from __future__ import annotations

import numpy as np

from opereg.arrays import Array, distinct
from opereg.errors import InputError, StepError
from opereg.policies import Policy
from opereg.trajectories import Trajectories


def known_actions(logs: Trajectories) -> Array:
    """Every action that the logs know of, in the order of a policy's columns."""
    return np.unique(logs.actions) if logs.action_labels is None else logs.action_labels


def action_columns(logs: Trajectories, policy: Policy | None, width: int) -> Array:
    """(N,) each logged action as a column of a policy's `width` probabilities."""
    name = f"policy {policy.name}" if policy else "the logged target"
    labels = policy.action_labels if policy else None
    if labels is None:
        labels = logs.action_labels
    if labels is None:
        labels = np.arange(width) if logs.actions.dtype.kind in "iub" else np.unique(logs.actions)
    shown = np.array2string(np.asarray(labels), threshold=12, separator=", ")
    if len(labels) != width:
        raise InputError(
            f"{name} gives {width} probabilities, but the actions are {shown}. Give one for each."
        )
    # Matching as text lets the column header "2" name the action 2.
    column = {str(label): index for index, label in enumerate(labels)}
    actions = logs.actions.astype(int) if logs.actions.dtype == bool else logs.actions
    positions, codes = distinct(actions)
    columns = np.array([column.get(str(action), -1) for action in actions[positions]])[codes]
    if columns.min() < 0:
        row = int(columns.argmin())
        problem = (
            f"{logs.actions[row]} is an unknown action: {name} knows only {shown}. "
            "Give it a probability for every logged action."
        )
        raise StepError("actions", row, logs.place(row), problem)
    return columns
