"""How the rows of a table form episodes, and how each episode ends."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from opereg import InputError
from opereg.plugin import Array
from opereg_adapters import steps
from opereg_adapters.tables.columns import Columns, how_to_map
from opereg_adapters.tables.counters import check_order
from opereg_adapters.tables.outcomes import end_flags, flagged
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.spellings import as_labels

TIME_LIMIT_SHARE, TIME_LIMIT_COUNT = 0.05, 10
"""The greatest length is a time limit if this share of the episodes reach it, or this many."""


@dataclass(frozen=True, eq=False)
class Episodes:
    """The fields of `Trajectories` that say where episodes lie and how they end."""

    offsets: Array
    terminated: Array
    time_limit: int | None = None


@dataclass(frozen=True)
class Whole:
    """What a block of a table cannot tell from its own rows.

    Attributes:
        time_limit: the limit that the lengths of all episodes show.
        text_ids: the type of the ids, if any of them is text.
        missing: how many rewards are missing.
        continuous: whether actions are so even where they are whole numbers.
        first_episode: how many episodes come before the block.
    """

    time_limit: int | None
    text_ids: np.dtype | None
    missing: int
    continuous: bool = False
    first_episode: int = 0


def likely_time_limit(lengths: Array) -> int | None:
    """The greatest of the (n,) lengths, if so many episodes have it that it seems a limit."""
    limit = int(lengths.max())
    many = max(2, min(TIME_LIMIT_SHARE * len(lengths), TIME_LIMIT_COUNT))
    return limit if limit > 1 and (lengths == limit).sum() >= min(many, len(lengths)) else None


def in_episode_order(
    sheet: Sheet, columns: Columns, whole: Whole | None
) -> tuple[Sheet, Array, Array | None]:
    """The rows by episode, then step; the (n,) ids; and, given ids, (N,) marks on last steps."""
    if "episode" not in columns:
        return sheet, np.empty(0, int), None
    ids, episode = sheet.words(columns["episode"])
    ids = ids.astype(whole.text_ids) if whole and whole.text_ids is not None else as_labels(ids)
    step = sheet.steps(columns["step"]) if "step" in columns else np.arange(len(sheet))
    if "time" in columns:
        step = np.unique(sheet.times(columns["time"]), return_inverse=True)[1]
    in_order = ((np.diff(episode) > 0) | ((np.diff(episode) == 0) & (np.diff(step) > 0))).all()
    if not in_order:
        order = np.lexsort((step, episode))
        sheet, episode, step = sheet.take(order), episode[order], step[order]
    ends = np.append(np.diff(episode) != 0, True)
    if "step" in columns:
        _check_steps(sheet, columns, step, ends, ids)
    elif "time" not in columns:
        check_order(sheet, columns, ends)
    elif (twice := (np.diff(step) == 0) & ~ends[:-1]).any():
        row = int(twice.argmax())
        problem = (
            f"episode {ids[episode[row]]} has this time twice, here and at {sheet.place(row)}. "
            "Remove the duplicate, or add a step column."
        )
        raise sheet.fault(row + 1, columns["time"], problem)
    return sheet, ids, ends


def units_of(sheet: Sheet, columns: Columns, offsets: Array) -> Array | None:
    """(n,) each episode's unit, if the table names them."""
    if "unit" not in columns:
        return None
    units, codes = sheet.words(columns["unit"])
    return as_labels(units)[by_episode(sheet, columns, "unit", codes, offsets)]


def weights_of(sheet: Sheet, columns: Columns, offsets: Array) -> Array | None:
    """(n,) each episode's sampling weight, if the table has them."""
    if "weight" not in columns:
        return None
    try:
        weights = sheet.numbers(columns["weight"])
    except InputError as error:
        advice = f"If these are no sampling weights, use {how_to_map('weight', '')}."
        raise InputError(f"{error} {advice}") from error
    return by_episode(sheet, columns, "weight", weights, offsets)


def by_episode(sheet: Sheet, columns: Columns, role: str, values: Array, offsets: Array) -> Array:
    """(n,) from (N,) values, which must be the same throughout an episode."""
    if (changed := steps.changes_within(values, offsets)).any():
        row, cells = int(changed.argmax()), sheet.columns[columns[role]]
        name = f" {sheet.columns[columns['episode']][row]}" if "episode" in columns else ""
        noun = "sampling weight" if role == "weight" else role
        problem = (
            f"the {noun} changes from {cells[row - 1]} to {cells[row]} within episode{name}. "
            f"Give each episode one {noun}, or if this is none, use {how_to_map(role, '')}."
        )
        raise sheet.fault(row, columns[role], problem)
    return values[offsets[:-1]]


def find_episodes(
    sheet: Sheet,
    columns: Columns,
    ends: Array | None,
    missing: Array,
    jumped: Array | None,
    notes: list[str],
    whole: Whole | None,
) -> Episodes:
    """Episodes from the ids' `ends`, else from steps, else from flags and `jumped` observations."""
    flags = end_flags(sheet, columns, missing)
    censored = flags.pop("censored", missing)
    if (unflagged := missing & ~censored).any():
        problem = "the reward is missing, but the row is not censored. Mark it so."
        raise sheet.fault(int(unflagged.argmax()), columns["reward"], problem)
    if ends is None and "step" in columns:
        step = sheet.steps(columns["step"])
        ends = np.append(step[1:] == step.min(), True)
        _check_steps(sheet, columns, step, ends, None)
        notes.append(f"With no episode column, an episode starts at each step {step.min()}.")
    elif ends is None and (flags or jumped is not None):
        ends = flagged(sheet, columns)
        ends = ends if jumped is None else steps.add_breaks(ends, jumped, notes)
        notes.append("With no episode or step column, the rows are taken in the table's order.")
    elif ends is None:
        notes.append("No column marks episodes, so each row is a one-step episode: a bandit.")
        return Episodes(np.arange(len(sheet) + 1), ~censored)
    elif "time" in columns:
        notes.append("Each episode's rows are in order of time, so a missing row would not show.")
    elif "step" not in columns:
        notes.append("With no step column, each episode's rows are taken in the table's order.")

    if (early := missing & ~ends).any():
        problem = (
            "the reward is missing, but more of the episode's steps follow. A blank is not read "
            "as 0: it marks a missing outcome, so end the episode's log at this row."
        )
        raise sheet.fault(int(early.argmax()), columns["reward"], problem)
    for role, flag in (flags | ({"censored": censored} if "censored" in columns else {})).items():
        problem = "ends the episode, but more of its steps follow. Flag only its last step."
        sheet.refuse(flag & ~ends, columns[role], problem)
    if jumped is not None:
        _check_next_observations(sheet, columns, jumped & ~ends[:-1], notes)
    offsets = steps.offsets_of(ends)
    last = offsets[1:] - 1
    limit = whole.time_limit if whole else likely_time_limit(np.diff(offsets))
    flags = {role: flag[last] for role, flag in flags.items()}
    stated = _stated_time_limit(sheet, columns) if "time_limit" in columns else None
    found = _endings(offsets, flags, ends[-1], stated or limit, notes)
    return Episodes(offsets, found.terminated & ~censored[last], stated or found.time_limit)


def _stated_time_limit(sheet: Sheet, columns: Columns) -> int:
    stated = sheet.steps(columns["time_limit"])
    problem = (
        "is not the table's one time limit. Give the same step count in every row, or for a "
        f"flag, use {how_to_map('truncated', sheet.names[columns['time_limit']])}."
    )
    sheet.refuse((stated != stated[0]) | (stated < 1), columns["time_limit"], problem)
    return int(stated[0])


def _check_steps(
    sheet: Sheet, columns: Columns, step: Array, ends: Array, ids: Array | None
) -> None:
    """Every episode must count up by one from the table's first step, which is 0 or 1."""
    offsets = steps.offsets_of(ends)
    first = int(step.min() == 1)
    expected = first + np.arange(len(step)) - np.repeat(offsets[:-1], np.diff(offsets))
    if not (wrong := step != expected).any():
        return
    row = int(wrong.argmax())
    if ids is None:
        problem = (
            f"step {step[row]} stands where step {expected[row]} should. Put the rows in order, "
            f"or name the episode column with {how_to_map('episode', 'NAME')}."
        )
    else:
        episode = f"episode {ids[ends[:row].sum()]}"
        if step[row] > expected[row]:
            problem = f"{episode} has no step {expected[row]}, yet has step {step[row]}. Add it."
            if wrong.mean() >= 0.5:
                name = sheet.names[columns["step"]]
                problem += f" If these are times, use {how_to_map('time', name)}."
        elif expected[row] > first:
            problem = (
                f"{episode} has step {step[row]} twice, here and at {sheet.place(row - 1)}. "
                "Remove the duplicate, or give each episode an id of its own."
            )
        else:
            problem = f"{episode} starts at step {step[row]}. Count steps from 0 or from 1."
    raise sheet.fault(row, columns["step"], problem)


def _check_next_observations(sheet: Sheet, columns: Columns, bad: Array, notes: list[str]) -> None:
    if not bad.any():
        return
    row = int(bad.argmax())
    if "step" not in columns:
        raise InputError(
            f"{sheet.place(row)}: the next observation is not that of the episode's next row, "
            f"{sheet.place(row + 1)}. Restore missing rows and their order, or add a step column."
        )
    notes.append(
        f"In {bad.sum()} rows, the first at {sheet.place(row)}, the next observation differs "
        "from the next step's observation, which is used in its place."
    )


def _endings(
    offsets: Array, flags: dict[str, Array], closed: bool, limit: int | None, notes: list[str]
) -> Episodes:
    """Which episodes terminated, from their last rows' (n,) flags.

    `closed` is False where nothing but the end of the table ends the last episode.
    """
    lengths = np.diff(offsets)
    marked = np.any([np.zeros(len(lengths), bool), *flags.values()], axis=0)
    # With a flag for natural ends, an episode that lacks it was cut. Without one, it ended.
    ended = marked if "terminated" in flags or "done" in flags else np.ones(len(lengths), bool)
    ended[-1] &= closed
    if not ended.all():
        notes.append("Episodes that have no end flag count as truncated.")
    if "terminated" in flags:
        return Episodes(offsets, flags["terminated"])
    if "truncated" in flags:
        notes.append("With no terminated column, episodes that end untruncated are terminated.")
        return Episodes(offsets, ended & ~flags["truncated"])

    reason = "No column tells termination from a time limit"
    if limit is None:
        notes.append(f"{reason}, and the lengths show no limit, so episodes end by terminating.")
        return Episodes(offsets, ended)
    notes.append(
        f"{reason}, so {limit} steps count as the limit: episodes of that length "
        "are truncated, and shorter ones terminated."
    )
    return Episodes(offsets, ended & (lengths < limit), limit)
