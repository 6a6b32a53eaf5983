"""Match logged discrete actions with the columns of a policy's probabilities."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from opereg.base.arrays import Array, distinct, take
from opereg.base.errors import InputError, StepError
from opereg.data.policies.base import BasePolicy
from opereg.data.policies.discrete import MOST_ACTIONS, Policy, check_action_count, part_sizes
from opereg.data.policies.history import History
from opereg.data.trajectories import Trajectories, show_actions


def combinations(sizes: Sequence[int] | Array, starts: Sequence[int] | Array | int = 0) -> Array:
    """(A, k) every action whose part i is one of `sizes[i]` integers; the last changes fastest."""
    check_action_count(sizes)
    grids = np.unravel_index(np.arange(np.prod(sizes)), tuple(sizes))
    return np.stack(grids, axis=1) + np.asarray(starts, np.int64)


def known_actions(logs: Trajectories) -> Array:
    """Every action that the logs know of, in the order of a policy's columns: (A,) or (A, k)."""
    return _implied(logs.actions) if logs.action_labels is None else logs.action_labels


def listed_actions(logs: Trajectories) -> Array:
    """`shown_actions`; or none, if they are too many for logs that can do without a list."""
    if logs.target_log_propensities is None and logs.slot_log_propensities is None:
        return shown_actions(logs)
    with suppress(InputError):
        return shown_actions(logs)
    return logs.actions[:0]


def shown_actions(logs: Trajectories) -> Array:
    """`known_actions`, less the values of a part that only fill its range and were never logged."""
    known = known_actions(logs)
    if logs.action_labels is not None or known.ndim == 1:
        return known
    shown = [np.isin(its, logged) for its, logged in zip(known.T, logs.actions.T, strict=True)]
    return known[np.all(shown, axis=0)]


def shown_by_any(shown: Sequence[Array]) -> Array:
    """The `shown_actions` of a whole log, from those of its blocks."""
    if all(np.array_equal(shown[0], other) for other in shown):
        return shown[0]
    if min(map(len, shown)) == 0:
        return shown[0][:0]
    actions = np.concatenate(shown)
    if actions.ndim == 1:
        return np.unique(actions)
    values = [np.unique(part) for part in actions.T]
    places = combinations([len(part) for part in values])
    return np.column_stack([part[place] for part, place in zip(values, places.T, strict=True)])


def action_columns(
    logs: Trajectories, policy: Policy | None, width: int, shown: Array | None = None
) -> Array:
    """(N,) each logged action as a column of a policy's `width` probabilities.

    A block of a log may lack an action, so it needs the whole log's `shown` ones.
    """
    name = f"policy {policy.name}" if policy else "the logged target"
    labels = column_labels(logs, policy, width, shown)
    listed = show_actions(labels)
    if len(labels) != width:
        raise InputError(
            f"{name} gives {width} probabilities, but the actions are {listed}. Give one for each."
        )
    # Matching as text lets the column header "2" name the action 2.
    column = {text: index for index, text in enumerate(texts(labels))}
    positions, codes = distinct(logs.actions)
    columns = np.array([column.get(text, -1) for text in texts(logs.actions[positions])])[codes]
    if columns.min() < 0:
        row = int(columns.argmin())
        advice = "Give it a probability for every logged action."
        if logs.actions.dtype.kind in "iu" and labels.flat[0] == 0 and logs.actions.min() > 0:
            advice = (
                "Integers count as column numbers, from 0. Add a column of zeros for each lower "
                "number, or name the actions in a policy table's header."
            )
        if logs.actions.dtype.kind in "iu" and logs.actions[row].max() >= MOST_ACTIONS:
            advice = (
                f"Integers count as column numbers, of which there may be {MOST_ACTIONS:,}. If "
                "they are ids, list them as action_labels, in the order of the policy's columns."
            )
        problem = f"{logs.actions[row]} is an unknown action: {name} knows only {listed}. {advice}"
        raise StepError("actions", row, logs.place(row), problem)
    return columns


def in_logged_case(policy: Policy, logged: Array) -> Policy:
    """The policy with its labels as the logs spell them, where they differ only in case."""
    own = np.asarray(policy.action_labels)
    if own.dtype.kind != "U" or logged.dtype.kind != "U":
        return policy
    exact = set(logged.tolist())
    unmatched = {label.casefold(): label for label in sorted(exact - set(own.tolist()))}
    labels = [it if it in exact else unmatched.pop(it.casefold(), it) for it in own.tolist()]
    return policy if labels == own.tolist() else replace(policy, action_labels=np.array(labels))


def numbering(logs: Trajectories, shown: Array | None = None) -> Array | None:
    """The `action_labels` of a `History` of the logs, of which the whole has `shown` actions."""
    if logs.action_labels is not None or not logs.discrete:
        return logs.action_labels
    numbered = logs.actions.ndim == 1 and logs.actions.dtype.kind in "iub"
    if numbered or (shown is None and len(listed_actions(logs)) == 0):
        return None
    return _implied(logs.actions if shown is None else shown)


def logged_masks(logs: Trajectories, policy: BasePolicy, rows: Array | slice) -> Array | None:
    """The logs' `available` at `rows`, in the columns of a policy that needs them; else None."""
    return masks_for(logs, policy, rows) if policy.needs_logged_masks else None


def masks_for(logs: Trajectories, policy: BasePolicy | None, rows: Array | slice) -> Array | None:
    """The logs' `available` at `rows`, if they have it, in the policy's columns."""
    if logs.available is None:
        return None
    masks, own = logs.available[rows], policy.action_labels if isinstance(policy, Policy) else None
    logged = np.arange(masks.shape[1]) if logs.action_labels is None else logs.action_labels
    if own is None or np.array_equal(own, logged):
        return masks
    column = {text: index for index, text in enumerate(texts(logged))}
    columns = np.array([column.get(text, -1) for text in texts(np.asarray(own))])
    return masks[:, columns] & (columns >= 0)


def check_parts(name: str, sizes: tuple[int, ...] | None, labels: Array) -> None:
    """Refuse per-part probabilities of `sizes` unless their product's columns are `labels`."""
    if sizes is None:
        return
    labels = labels.reshape(len(labels), -1)
    values, places = zip(*(np.unique(part, return_inverse=True) for part in labels.T), strict=True)
    if sizes != (wanted := tuple(map(len, values))):
        raise InputError(
            f"policy {name} gives parts with {sizes} choices, but those of an action have "
            f"{wanted}. Give one array for each part, in order."
        )
    if not np.array_equal(np.transpose(places), combinations(sizes)):
        raise InputError(
            f"policy {name} gives an array for each part, but the actions, {show_actions(labels)}, "
            "are not every combination in order. Give one probability for each of them."
        )


def first_output(logs: Trajectories, policy: Policy) -> Any:
    """What the policy's function answers at the logs' first step."""
    history = History((logs.observations, logs.actions, logs.rewards), logs.offsets[:1], 0)
    first = take(logs.observations, slice(1)), logs.steps[:1]
    masks = logged_masks(logs, policy, slice(1))
    return policy.output(*first, history.with_natural(logs.actions[:1]), masks)


def column_labels(
    logs: Trajectories, policy: Policy | None, width: int, shown: Array | None
) -> Array:
    """The action that each of a policy's `width` columns stands for."""
    shown = logs.actions if shown is None else shown
    """The action that each of a policy's `width` columns stands for."""
    own = policy.action_labels if policy else None
    labels = logs.action_labels if own is None else np.asarray(own)
    if logs.actions.ndim == 1:
        if labels is not None:
            return labels
        return np.arange(width) if logs.actions.dtype.kind in "iub" else _implied(shown)
    if policy is None:
        return _implied(shown) if labels is None else labels
    # Joint probabilities no longer show the parts' sizes, so ask about one observation.
    sizes = part_sizes(first_output(logs, policy))
    if labels is None:
        fits = sizes is not None and len(sizes) == logs.actions.shape[1]
        labels = combinations(sizes, _starts(shown)) if sizes and fits else _implied(shown)
    check_parts(policy.name, sizes, labels)
    return labels


def _implied(actions: Array) -> Array:
    """The actions that logs without labels know of: those logged, or all in their parts' ranges."""
    if actions.ndim == 1:
        seen = np.unique(actions)
        check_action_count([len(seen)])
        return seen
    starts, ends = _starts(actions), actions.max(axis=0)
    sizes = [int(end) - int(start) + 1 for start, end in zip(starts, ends, strict=True)]
    return combinations(sizes, starts)


def _starts(actions: Array) -> Array:
    """(k,) where each part's range begins when the logs have no labels: 0, or lower if logged."""
    return np.minimum(actions.min(axis=0), 0).astype(np.int64)


def texts(actions: Array) -> list[str]:
    """What discrete actions are matched by."""
    rows = (actions.astype(int) if actions.dtype == bool else actions).reshape(len(actions), -1)
    return [",".join(map(str, row)) for row in rows.tolist()]
