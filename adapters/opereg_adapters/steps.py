"""The rules that flat arrays and tables share, over arrays with one row for each step."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np

from opereg import InputError
from opereg.plugin import Array, Observations, combinations, leaves, map_leaves, take

LARGEST_EXACT_INTEGER = np.float64(2**53)
BLOCK_VALUES = 2**20
"""How many values are compared at once, which bounds the scratch memory."""


def suggestion(name: str, known: Iterable[str], cutoff: float = 0.7) -> str:
    """A question that offers the known name nearest to `name`, or nothing."""
    near = get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f" Did you mean {near[0]!r}?" if near else ""


def is_whole(numbers: Array) -> Array:
    """Which floats stand for one integer exactly."""
    return (np.abs(numbers) < LARGEST_EXACT_INTEGER) & (numbers == np.floor(numbers))


def read_actions(actions: Array, notes: list[str]) -> Array:
    """(N,) integers or labels, (N, k) integers for k discrete parts, or else (N, d) floats."""
    actions = actions.reshape(len(actions), -1)
    if actions.shape[1] > 1:
        if actions.dtype.kind not in "biuf":
            raise InputError(
                f"each action has {actions.shape[1]} labels. Combine them into one, or give each "
                "part as an integer."
            )
        if actions.dtype.kind == "f":
            return actions
        notes.append(f"The actions are integers, so each has {actions.shape[1]} discrete parts.")
        return actions.astype(np.int64, copy=False)
    if actions.dtype.kind == "f":
        if not (is_whole(actions) & (actions >= 0)).all():
            return actions
        notes.append("The actions are floats, but all whole numbers, so they count as discrete.")
    return actions[:, 0].astype(np.int64) if actions.dtype.kind in "bf" else actions[:, 0]


def counted_actions(actions: Array, sizes: Any, starts: Any) -> dict[str, Array]:
    """The `Trajectories` fields for (N, k) actions; part j has sizes[j] values from starts[j].

    The labels are all combinations, in row-major order. A single part gives (N,) actions.
    """
    sizes = np.ravel(sizes)
    if actions.dtype.kind == "f" and not (whole := is_whole(actions)).all():
        raise InputError(f"the actions are discrete, but one is {actions[~whole][0]}. Correct it.")
    labels = combinations(sizes, np.ravel(starts))
    fields = {"actions": actions.astype(np.int64, copy=False), "action_labels": labels}
    return fields if len(sizes) > 1 else {name: rows[:, 0] for name, rows in fields.items()}


def signed_labels(actions: Array) -> Array | None:
    """The distinct actions, where a negative one shows that they are not column numbers."""
    signed = actions.ndim == 1 and actions.dtype.kind == "i" and actions.min() < 0
    return np.unique(actions) if signed else None


def logarithm(propensities: Array) -> Array:
    """Log propensities. `Trajectories` refuses, by row, those that have no logarithm."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(propensities.astype(np.float64))


def jumps(observations: Observations, following: Observations) -> Array:
    """(N - 1,) where a row's next observation is not the observation of the row below."""

    def differs(now: Array, promised: Array) -> Array:
        now, promised = now[1:], promised[:-1]
        jumped = np.zeros(len(now), bool)
        block = max(1, BLOCK_VALUES // max(1, now[:1].size))
        for start in range(0, len(now), block):
            ours, theirs = now[start : start + block], promised[start : start + block]
            places = np.unravel_index(np.flatnonzero(ours != theirs), ours.shape)
            rows = places[0]
            if now.dtype.kind == promised.dtype.kind == "f":  # one may have passed through float32
                rows = rows[~np.isclose(ours[places], theirs[places], equal_nan=True)]
            jumped[start + rows] = True
        return jumped

    return np.any(list(leaves(map_leaves(differs, observations, following))), axis=0)


def add_breaks(ends: Array, jumped: Array, notes: list[str]) -> Array:
    """`ends`, the (N,) last steps of episodes, with those that only the (N - 1,) jumps reveal."""
    unflagged = np.append(jumped, False) & ~ends
    found, inner = int(unflagged.sum()), int((~ends).sum())
    if found > max(1, inner / 2):
        raise InputError(
            f"{found} of {inner} next observations differ from the observation in the row below, "
            "so the rows are not in the order of their episodes. Sort them, or give loose "
            "transitions as flat arrays with initial_observations."
        )
    if found:
        notes.append(
            "Episode breaks that have no flag, and show only as a next observation that "
            f"differs from the row below: {found}."
        )
    return ends | unflagged


def offsets_of(ends: Array) -> Array:
    """(n + 1,) episode offsets from (N,) marks on last steps. The last row ends one regardless."""
    return np.concatenate([[0], np.flatnonzero(ends[:-1]) + 1, [len(ends)]])


def changes_within(values: Array, offsets: Array) -> Array:
    """(N,) the rows whose value is not that of their episode's first row."""
    firsts = np.repeat(values[offsets[:-1]], np.diff(offsets))
    return (values != firsts) & ((values == values) | (firsts == firsts))


def outcomes(rewards: Array, offsets: Array, terminated: Array) -> dict[str, Any]:
    """The `Trajectories` fields for (N,) rewards, where NaN on a last step is a missing outcome."""
    last = offsets[1:] - 1
    unobserved = np.isnan(rewards[last])
    if not unobserved.any():
        return {"rewards": rewards, "terminated": terminated, "unobserved": None}
    rewards = rewards.copy()
    rewards[last[unobserved]] = 0
    return {"rewards": rewards, "terminated": terminated & ~unobserved, "unobserved": unobserved}


def unobserved_notes(count: int) -> list[str]:
    note = f"Episodes whose last reward is missing, and which count as censored there: {count:,}."
    return [note] if count else []


def finals(following: Observations, offsets: Array, present: Array) -> dict[str, Observations]:
    """The `Trajectories` fields for final observations; `present` marks (N,) rows that have one."""
    last = offsets[1:] - 1
    if not present[last].any():
        return {}
    return {"final_observations": take(following, last[present[last]]), "has_final": present[last]}
