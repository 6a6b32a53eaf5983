"""A table's actions, and the target policy's probabilities of them."""

import os
import re
import unicodedata

import numpy as np

from opereg import InputError
from opereg.plugin import Array
from opereg_adapters import steps
from opereg_adapters.tables.columns import Columns, listing, plain
from opereg_adapters.tables.features import fields
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.spellings import as_labels

ONE_HOT_ROWS = 20
"""From this many rows on, a single 1 in each is no accident."""


def read_actions(sheet: Sheet, columns: Columns, notes: list[str], continuous: bool) -> Array:
    """(N,) integers or labels, (N, k) integers, or (N, d) floats."""
    if not (positions := columns.positions.get("action")):
        return np.zeros(len(sheet), np.int64)  # the two propensities say all that is needed
    parts = [part for column in positions for part in _parts(sheet, column)]
    actions = np.column_stack(parts) if len(parts) > 1 else parts[0]
    # Numbering marks the coordinates of a vector, so 1.0 in action_0 is an amount.
    numbered = columns.suffixes.get(positions[0], "").isdigit()
    if actions.dtype.kind == "f" and (continuous or numbered):
        return actions
    if actions.shape[1] > 1 and actions.dtype.kind != "f":
        return _discrete_parts(actions, [sheet.names[column] for column in positions], notes)
    actions = steps.read_actions(actions, notes)
    free_text = "target_propensity" in columns or "target_log_propensity" in columns
    if actions.dtype.kind == "U" and not free_text:
        labels, counts = np.unique(actions, return_counts=True)
        spellings: dict[str, str] = {}
        for label in labels[np.argsort(-counts, kind="stable")].tolist():
            usual = spellings.setdefault(_loosely(label), label)
            if usual != label:
                problem = f"looks like the action {usual!r}. Spell each action one way."
                sheet.refuse(actions == label, columns["action"], problem)
        notes.append(f"The actions are text labels: {listing(labels.tolist())}.")
    return actions


def read_target(sheet: Sheet, columns: Columns, actions: Array) -> tuple[Array, Array, Array]:
    """The actions, every action's label in sorted order, and the (N, actions) probabilities."""
    actions, labels, positions = by_action(sheet, columns, "target_prob", actions)
    return actions, labels, sheet.probabilities(positions)


def by_action(
    sheet: Sheet, columns: Columns, role: str, actions: Array
) -> tuple[Array, Array, list[int]]:
    """For a role with a column for each action: the actions, sorted labels, and their columns."""
    positions = columns.positions[role]
    if actions.dtype.kind == "f":
        raise InputError(f"{role} columns need discrete actions, and these are continuous.")
    names = [sheet.names[column].strip() for column in positions]
    prefix = os.path.commonprefix(names).rfind("_") + 1  # noqa: RUF071 (these are not paths)
    words = [
        columns.suffixes.get(i, name[prefix:]) for i, name in zip(positions, names, strict=True)
    ]
    if actions.ndim > 1:
        pattern = "_".join([r"-?\d{1,18}"] * actions.shape[1])
        if not all(re.fullmatch(pattern, word) for word in words):
            example = "_".join(map(str, actions[0]))
            raise InputError(
                f"the columns {listing(names)} do not name actions of {actions.shape[1]} parts. "
                f"Call them like {role}_{example}."
            )
        labels = np.array([word.split("_") for word in words], np.int64)
    else:
        actions, labels = labelled(actions, words)
    order = np.lexsort(labels.reshape(len(labels), -1).T[::-1])
    return actions, labels[order], [positions[i] for i in order]


def labelled(actions: Array, words: list[str]) -> tuple[Array, Array]:
    """The (N,) actions, and the action that each word names, in one type."""
    if actions.dtype.kind == "U":
        logged = {plain(_loosely(label)): label for label in np.unique(actions).tolist()}
        return actions, np.array([logged.get(plain(_loosely(word)), word) for word in words])
    labels = as_labels(np.array(words))
    return actions.astype(str) if labels.dtype.kind == "U" else actions, labels


def _parts(sheet: Sheet, column: int) -> list[Array]:
    nested = [part for field in fields(sheet, column).values() for part in _parts(field, 0)]
    return nested or [sheet.values(column).reshape(len(sheet), -1)]


def _discrete_parts(actions: Array, names: list[str], notes: list[str]) -> Array:
    if actions.dtype.kind == "U":
        raise InputError(
            f"the action has several parts ({listing(names)}), and one is text. Number each "
            "part's choices, or combine the parts into one label."
        )
    actions = actions.astype(np.int64, copy=False)
    if len(actions) >= ONE_HOT_ROWS and actions.min() >= 0 and (actions.sum(axis=1) == 1).all():
        raise InputError(
            f"every row has a single 1 in {listing(names)}, like a one-hot code of one action. "
            "Give the action's number in one column."
        )
    notes.append(
        f"Each action has {actions.shape[1]} discrete parts. If they are continuous amounts, "
        "give them as floats, such as 2.0."
    )
    return actions


def _loosely(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
