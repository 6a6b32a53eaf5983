"""From a table with one row for each step to `Trajectories`."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opereg.arrays import Array, Observations
from opereg.errors import InputError, StepError
from opereg.shards import files_of
from opereg.trajectories import Trajectories
from opereg_adapters import steps
from opereg_adapters.sheet import Sheet, as_labels
from opereg_adapters.sheet_sources import read_sheet
from opereg_adapters.table_columns import Columns, find_columns, listing, plain
from opereg_adapters.table_episodes import Whole, find_episodes, in_episode_order
from opereg_adapters.table_files import read_files, stack, with_distinct_ids


def read_logs(source: Any, mapping: Mapping[str, str]) -> Trajectories:
    reward = plain(str(mapping.get("reward") or "reward"))

    def is_name(cell: str) -> bool:
        return plain(cell) == reward

    if not isinstance(source, Path) or source.is_file():
        sheet = read_sheet(source, is_name)
        return logs_of(sheet, find_columns(sheet, mapping))
    sheets = read_files(files_of(source), is_name)
    sheet = stack(list(sheets.values()), list(sheets))
    columns = find_columns(sheet, mapping)
    sizes = {file: len(part) for file, part in sheets.items()}
    return logs_of(with_distinct_ids(sheet, sizes, columns), columns)


def logs_of(sheet: Sheet, columns: Columns, whole: Whole | None = None) -> Trajectories:
    """The logs in a table, or in a piece of the `whole` one."""
    notes = [*sheet.notes, *_describe(sheet, columns)]
    sheet, ids, ends = in_episode_order(sheet, columns, whole)

    rewards = sheet.numbers(columns["reward"])
    observations, following, present = _observations(sheet, columns, notes)
    jumped = None if following is None else steps.jumps(observations, following) & present[:-1]
    episodes = find_episodes(sheet, columns, ends, jumped, notes, whole)
    if whole and "episode" not in columns:
        ids = whole.first_episode + np.arange(len(episodes.terminated))
    actions = _actions(sheet, columns, notes, continuous=bool(whole and whole.continuous))
    labels, target = steps.signed_labels(actions), None
    if "target_prob" in columns:
        actions, labels, target = _target(sheet, columns, actions)
    propensity = "propensity" if "propensity" in columns else "log_propensity"
    logged = sheet.numbers(columns[propensity]) if propensity in columns else None
    if logged is not None and propensity == "propensity":
        logged = steps.logarithm(logged)
    try:
        return Trajectories(
            observations=observations,
            actions=actions,
            rewards=rewards,
            offsets=episodes.offsets,
            terminated=episodes.terminated,
            time_limit=episodes.time_limit,
            log_propensities=logged,
            episode_ids=ids,
            action_labels=labels,
            target_probabilities=target,
            notes=tuple(notes),
            **steps.finals(following, episodes.offsets, present),
        )
    except StepError as error:
        role = {"rewards": "reward", "actions": "action", "propensities": propensity}[error.field]
        problem = error.problem
        if role == "propensity":  # a negative one has no logarithm to be shown by
            problem = f"{sheet.numbers(columns[role])[error.row]:.6g} {problem.partition(' ')[2]}"
        raise sheet.fault(error.row, columns[role], problem) from error


def _describe(sheet: Sheet, columns: Columns) -> list[str]:
    """Notes on the columns that were mapped, gathered or left out."""
    sources = {
        role: listing([sheet.names[column] for column in positions], most=6)
        for role, positions in columns.positions.items()
    }
    taken = [f"{role} from {names}" for role, names in sources.items() if plain(names) != role]
    unused = [
        sheet.names[column]
        for column in columns.unused(sheet)
        if sheet.names[column] or not sheet.blank(column).all()
    ]
    notes = [f"Read {'; '.join(taken)}."] if taken else []
    return notes + ([f"Columns left unused: {listing(unused)}."] if unused else [])


def _observations(
    sheet: Sheet, columns: Columns, notes: list[str]
) -> tuple[Observations, Observations | None, Array]:
    """N observations, N next ones if logged, and (N,) which rows really have a next one."""
    now, after = columns.positions.get("obs", []), columns.positions.get("next_obs", [])
    if after:
        _check_paired(sheet, columns, now, after)
    if not now:
        notes.append("There are no observation columns, so every observation is the constant 0.")
        return np.zeros(len(sheet), np.int64), None, np.zeros(len(sheet), bool)

    parts = [sheet.values(column) for column in now]
    names = [sheet.names[column].strip() for column in now]
    if text := [name for name, part in zip(names, parts, strict=True) if part.dtype.kind == "U"]:
        notes.append(f"Observation columns read as text labels: {listing(text)}.")

    def assemble(arrays: list[Array]) -> Observations:
        if len(arrays) == 1 and (now[0] not in columns.suffixes or text or arrays[0].ndim > 1):
            return arrays[0]
        if text or any(array.ndim > 1 for array in arrays):
            return dict(zip(names, arrays, strict=True))
        return np.stack(arrays, axis=1)

    if not after:
        return assemble(parts), None, np.zeros(len(sheet), bool)
    present = ~np.all([sheet.blank(column) for column in after], axis=0)
    rows = np.flatnonzero(present)
    logged = sheet.take(rows)
    following = [
        _next(logged, column, part, rows) for column, part in zip(after, parts, strict=True)
    ]
    return assemble(parts), assemble(following), present


def _check_paired(sheet: Sheet, columns: Columns, now: list[int], after: list[int]) -> None:
    suffixes = [[plain(columns.suffixes.get(i, "")) for i in side] for side in (now, after)]
    named = all(all(side) for side in suffixes)
    if len(now) != len(after) or (named and suffixes[0] != suffixes[1]):
        ours, theirs = (listing([sheet.names[i] for i in side]) or "none" for side in (now, after))
        raise InputError(
            f"the next_obs columns ({theirs}) do not pair up with the obs columns ({ours}). "
            "Give one for each, or set them aside with --column next_obs=."
        )


def _next(logged: Sheet, column: int, like: Array, rows: Array) -> Array:
    """A next-observation column, typed `like` the observation's, which fills in beyond `rows`."""
    if len(rows) == 0:
        return like
    values = logged.labels(column) if like.dtype.kind == "U" else logged.values(column)
    if values.dtype.kind == "U" and like.dtype.kind != "U":
        values = logged.numbers(column)
    if values.shape[1:] != like.shape[1:]:
        raise logged.fault(0, column, "this is not shaped like the observation. Log both alike.")
    if like.dtype.kind in "iu" and values.dtype.kind == "f" and steps.is_whole(values).all():
        values = values.astype(np.int64)  # pandas turns integers with gaps into floats
    filled = like.astype(np.result_type(like, values))
    filled[rows] = values
    return filled


def _actions(sheet: Sheet, columns: Columns, notes: list[str], continuous: bool) -> Array:
    parts = [sheet.values(column) for column in columns.positions["action"]]
    actions = np.column_stack([part.reshape(len(part), -1) for part in parts])
    if continuous and actions.dtype.kind in "iuf":
        return actions if actions.dtype.kind == "f" else actions.astype(np.float64)
    actions = steps.read_actions(actions, notes)
    if actions.dtype.kind == "U":
        labels, counts = np.unique(actions, return_counts=True)
        spellings: dict[str, str] = {}
        for label in labels[np.argsort(-counts, kind="stable")].tolist():
            usual = spellings.setdefault(_loosely(label), label)
            if usual != label:
                problem = f"looks like the action {usual!r}. Spell each action one way."
                sheet.refuse(actions == label, columns["action"], problem)
        notes.append(f"The actions are text labels: {listing(labels.tolist())}.")
    return actions


def _loosely(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def _target(sheet: Sheet, columns: Columns, actions: Array) -> tuple[Array, Array, Array]:
    """The actions, every action's label in sorted order, and the (N, actions) probabilities."""
    positions = columns.positions["target_prob"]
    if actions.dtype.kind == "f":
        raise InputError("target_prob columns need discrete actions, and these are continuous.")
    names = [sheet.names[column].strip() for column in positions]
    prefix = os.path.commonprefix(names).rfind("_") + 1  # noqa: RUF071 (these are not paths)
    words = [
        columns.suffixes.get(i, name[prefix:]) for i, name in zip(positions, names, strict=True)
    ]
    if actions.dtype.kind == "U":
        logged = {plain(_loosely(label)): label for label in np.unique(actions).tolist()}
        labels = np.array([logged.get(plain(_loosely(word)), word) for word in words])
    else:
        labels = as_labels(np.array(words))
        actions = actions.astype(str) if labels.dtype.kind == "U" else actions
    order = np.argsort(labels)
    return actions, labels[order], sheet.probabilities([positions[i] for i in order])
