"""The rules that flat arrays and tables share, over arrays with one row for each step."""

from collections.abc import Iterable
from difflib import get_close_matches

import numpy as np

from opereg.arrays import Array, Observations, leaves, map_leaves, take
from opereg.errors import InputError

LARGEST_EXACT_INTEGER = 2**53


def suggestion(name: str, known: Iterable[str], cutoff: float = 0.7) -> str:
    """A question that offers the known name nearest to `name`, or nothing."""
    near = get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f" Did you mean {near[0]!r}?" if near else ""


def is_whole(numbers: Array) -> Array:
    """Which floats stand for one integer exactly."""
    return (np.abs(numbers) < LARGEST_EXACT_INTEGER) & (numbers == np.floor(numbers))


def read_actions(actions: Array, notes: list[str]) -> Array:
    """(N,) integers or labels where the actions are discrete, else (N, d) floats."""
    actions = actions.reshape(len(actions), -1)
    if actions.shape[1] > 1:
        if actions.dtype.kind != "f":
            raise InputError(
                f"each action has {actions.shape[1]} discrete parts. Combine them into one "
                "integer or label, or give them as floats if they are continuous."
            )
        return actions
    if actions.dtype.kind == "f":
        if not (is_whole(actions) & (actions >= 0)).all():
            return actions
        notes.append("The actions are floats, but all whole numbers, so they count as discrete.")
    return actions[:, 0].astype(np.int64) if actions.dtype.kind in "bf" else actions[:, 0]


def signed_labels(actions: Array) -> Array | None:
    """The distinct actions, where a negative one shows that they are not column numbers."""
    return np.unique(actions) if actions.dtype.kind == "i" and actions.min() < 0 else None


def logarithm(propensities: Array) -> Array:
    """Log propensities. `Trajectories` refuses, by row, those that have no logarithm."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(propensities.astype(np.float64))


def jumps(observations: Observations, following: Observations) -> Array:
    """(N - 1,) where a row's next observation is not the observation of the row below."""

    def differs(now: Array, promised: Array) -> Array:
        now, promised = now[1:], promised[:-1]
        unequal = now != promised
        if now.dtype.kind == promised.dtype.kind == "f":  # one may have passed through float32
            unequal[unequal] = ~np.isclose(now[unequal], promised[unequal], equal_nan=True)
        return unequal.any(axis=tuple(range(1, unequal.ndim)))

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


def finals(following: Observations, offsets: Array, present: Array) -> dict[str, Observations]:
    """The `Trajectories` fields for final observations; `present` marks (N,) rows that have one."""
    last = offsets[1:] - 1
    if not present[last].any():
        return {}
    return {"final_observations": take(following, last[present[last]]), "has_final": present[last]}
