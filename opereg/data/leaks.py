"""Observation columns that reveal the action, such as the price of the item that was shown.

Such a column was written after the choice, so nothing could have been chosen on seeing it. A q that
reads it credits every action with the logged one's reward.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from opereg.base.arrays import Array, distinct, leaves
from opereg.base.errors import InputError
from opereg.data.trajectories import Trajectories

MOST_ROWS, GLANCE, WIDEST = 20_000, 64, 2048
FEWEST_REPEATS = 30
"""The rows that must repeat an earlier row's action, before a column counts as following it."""
EXCESS, SIGNIFICANT = 1.5, 4.0
FEWEST_LEVELS = 10


def check_leaks(logs: Trajectories) -> None:
    """Refuse a column that is a function of the action, and cannot have come before it."""
    if not logs.discrete or (logs.log_propensities is None and logs.available is not None):
        return
    rows = np.linspace(0, logs.n_steps - 1, min(logs.n_steps, MOST_ROWS)).astype(np.intp)
    choices = [(logs.actions, logs.log_propensities)]
    if logs.slot_log_propensities is not None:
        choices = [*zip(logs.actions.T, logs.slot_log_propensities.T, strict=True)]
    found = {
        name: None
        for actions, logged in choices
        for name in _leaks(logs, rows, actions[rows], None if logged is None else logged[rows])
    }
    if found:
        doubt = "" if logs.log_propensities is None else " If it was, the propensities are wrong."
        raise InputError(
            f"the observation reveals the action: {', '.join([*found][:12])} is the same wherever "
            f"the same action was taken, so it was not known before the choice.{doubt} Leave it "
            "out of the observation, as with --column obs=NAMES. What describes the actions goes "
            "in a table of its own, with --action-features (in Python, action_features=)."
        )


def _leaks(logs: Trajectories, rows: Array, actions: Array, logged: Array | None) -> Iterator[str]:
    examples, codes = distinct(actions)
    repeats = np.flatnonzero(examples[codes] != np.arange(len(codes)))
    if len(repeats) < FEWEST_REPEATS or len(examples) < 2:
        return
    glance = repeats[:: -(-len(repeats) // GLANCE)]
    arrays = [*leaves(logs.observations)]
    for number, leaf in enumerate(arrays):
        if np.prod(leaf.shape[1:]) > WIDEST:
            continue
        now, then = (
            leaf[rows[it]].reshape(len(it), -1) for it in (glance, examples[codes[glance]])
        )
        alike = np.all(now == then, axis=0) & np.any(now != now[0], axis=0)
        for column in np.flatnonzero(alike):
            cells = leaf[rows].reshape(len(rows), -1)[:, column]
            levels = distinct(cells[examples])[1]
            if np.array_equal(cells, cells[examples[codes]]) and _came_after(levels, codes, logged):
                yield _name(logs.observation_names, len(arrays), number, int(column))


def _name(names: tuple[str, ...], n_arrays: int, array: int, column: int) -> str:
    if len(names) == n_arrays:
        return f"column {names[array]!r}"
    if n_arrays > 1:
        return f"number {column} of array {array}"
    return f"column {names[column]!r}" if column < len(names) else f"number {column}"


def _came_after(levels: Array, codes: Array, logged: Array | None) -> bool:
    """From a column's (actions,) level for each action, and each row's action and log propensity.

    A column that came first, such as the page that offers its own items, leaves only the k actions
    of its level to choose from. Then 1 / (k p) averages at most 1; and otherwise, the number of
    levels. Without propensities, it must all but name the action.
    """
    if logged is None:
        return bool(levels.max() + 1 > max(len(levels) / 2, FEWEST_LEVELS))
    seen_elsewhere = np.bincount(codes)[codes] > 1
    ratios = seen_elsewhere * np.exp(-logged.clip(-200)) / np.bincount(levels)[levels[codes]]
    return bool(ratios.mean() > max(EXCESS, 1 + SIGNIFICANT * ratios.std() / np.sqrt(len(ratios))))
