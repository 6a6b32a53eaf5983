"""From a table with one row for each step to `Trajectories`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opereg import InputError, Trajectories
from opereg.plugin import Array, Observations, StepError, check_overlaps, files_of, leaves
from opereg_adapters import steps
from opereg_adapters.tables import confounders, counters
from opereg_adapters.tables.actions import read_actions, read_target
from opereg_adapters.tables.columns import Columns, find_columns, listing, plain
from opereg_adapters.tables.episodes import (
    Whole,
    find_episodes,
    in_episode_order,
    units_of,
    weights_of,
)
from opereg_adapters.tables.features import MISSING, features, has_gaps, next_features
from opereg_adapters.tables.files import read_files, stack, with_distinct_ids
from opereg_adapters.tables.masks import read_masks
from opereg_adapters.tables.outcomes import missing_outcomes, read_rewards
from opereg_adapters.tables.propensities import read_propensities
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.sources import read_sheet
from opereg_adapters.tables.stages import is_wide
from opereg_adapters.tables.wide import lengthened


def read_logs(source: Any, mapping: Mapping[str, str]) -> Trajectories:
    reward = plain(str(mapping.get("reward") or "reward"))
    mapping = dict(mapping)
    worksheet = mapping.pop("sheet", None)

    def read(table: Any) -> Sheet:
        return read_sheet(table, lambda cell: plain(cell) == reward, worksheet=worksheet)

    if not isinstance(source, Path) or source.is_file():
        sheet = read(source)
        if is_wide(sheet.names, mapping):
            return logs_of(*lengthened(sheet, mapping))
        return logs_of(sheet, find_columns(sheet, mapping))
    sheets = read_files(files_of(source), read)
    sheet = stack(list(sheets.values()), list(sheets))
    if is_wide(sheet.names, mapping):
        check_overlaps(list(sheets), lambda file: [sheets[file].columns])
        return logs_of(*lengthened(sheet, mapping))
    columns = find_columns(sheet, mapping)
    sizes = {file: len(part) for file, part in sheets.items()}
    return logs_of(with_distinct_ids(sheet, sizes, columns), columns)


def logs_of(
    sheet: Sheet, columns: Columns, whole: Whole | None = None, ask: bool = True
) -> Trajectories:
    """The logs in a table, or in a block of the `whole` one. May `ask` about unused columns."""
    if whole is None and counters.may_hide_episodes(columns):
        counters.check_ids(sheet, columns, lambda names: [sheet])
    notes = [*sheet.notes, *_describe(sheet, columns)]
    sheet, ids, ends = in_episode_order(sheet, columns, whole)

    missing = missing_outcomes(sheet, columns)
    if missing.all() and whole is None:
        raise sheet.fault(0, columns["reward"], "every reward is missing. Name another column.")
    rewards = read_rewards(sheet, columns, missing)
    observations, following, present = _observations(sheet, columns, notes)
    jumped = None if following is None else steps.jumps(observations, following) & present[:-1]
    episodes = find_episodes(sheet, columns, ends, missing, jumped, notes, whole)
    outcomes = steps.outcomes(rewards, episodes.offsets, episodes.terminated)
    n_missing = whole.missing if whole else int(missing.sum())
    notes += steps.unobserved_notes(n_missing)
    if n_missing or "censored" in columns:  # so that all blocks have the field, or none
        outcomes["unobserved"] = missing[episodes.offsets[1:] - 1]
    if whole and "episode" not in columns:
        ids = whole.first_episode + np.arange(len(episodes.terminated))
    actions = read_actions(sheet, columns, notes, continuous=bool(whole and whole.continuous))
    labels, target = steps.signed_labels(actions), None
    if "target_prob" in columns:
        actions, labels, target = read_target(sheet, columns, actions)
    masks = None
    if "available" in columns:
        actions, labels, masks = read_masks(
            sheet, columns, actions, None if target is None else labels
        )
    propensity = "propensity" if "propensity" in columns else "log_propensity"
    logged = read_propensities(sheet, columns, episodes.offsets, actions.dtype.kind != "f")
    names = [sheet.names[column].strip() for column in columns.positions.get("obs", [])]
    try:
        logs = Trajectories(
            observations=observations,
            actions=actions,
            offsets=episodes.offsets,
            time_limit=episodes.time_limit,
            episode_ids=ids,
            units=units_of(sheet, columns, episodes.offsets),
            weights=weights_of(sheet, columns, episodes.offsets),
            action_labels=labels,
            target_probabilities=target,
            available=masks,
            observation_names=tuple(names),
            table_order=tuple(sheet.names[column].strip() for column in columns.unsorted),
            notes=tuple(notes),
            **logged,
            **outcomes,
            **steps.finals(following, episodes.offsets, present & ~missing),
        )
    except StepError as error:
        role = propensity if error.field == "propensities" else error.field.removesuffix("s")
        problem = error.problem
        if role == "propensity":  # a negative one has no logarithm to be shown by
            problem = f"{sheet.numbers(columns[role])[error.row]:.6g} {problem.partition(' ')[2]}"
        raise sheet.fault(error.row, columns[role], problem) from error
    if ask and columns.unexplained(sheet):
        if counters.may_hide_episodes(columns) and logs.n_episodes == logs.n_steps:
            counters.check_bandit(sheet, columns, logs)
        confounders.check_weights(sheet, columns, logs)
        confounders.check_state(sheet, columns, logs)
    return logs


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
    if "weight" in columns:
        notes.append(f"Episodes count in proportion to the sampling weights: {sources['weight']}.")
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

    names = [sheet.names[column].strip() for column in now]
    parts, text, gaps = [], [], []
    matrix = np.empty((len(sheet), len(now)))  # floats go straight here, so none is held twice
    for name, column, place in zip(names, now, matrix.T, strict=True):
        part = features(sheet, column)
        if any(it.dtype.kind == "U" for it in leaves(part)):
            text.append(name)
        if any(map(has_gaps, leaves(part))):
            gaps.append(name)
        if isinstance(part, np.ndarray) and (part.dtype, part.ndim) == (place.dtype, 1):
            place[:], part = part, place
        parts.append(part)
    if text:
        notes.append(f"Observation columns read as text labels: {listing(text)}.")
    if gaps:
        notes.append(f"Missing values in {listing(gaps)} are NaN, or among text, {MISSING}.")
    apart = text or any(isinstance(part, dict) or part.ndim > 1 for part in parts)

    def assemble(arrays: list[Observations]) -> Observations:
        if len(arrays) == 1 and (apart or now[0] not in columns.suffixes):
            return arrays[0]
        if apart:
            return dict(zip(names, arrays, strict=True))
        return matrix if all(it.base is matrix for it in arrays) else np.stack(arrays, axis=1)

    if not after:
        return assemble(parts), None, np.zeros(len(sheet), bool)
    present = ~np.all(
        [_absent(sheet, column, part) for column, part in zip(after, parts, strict=True)], axis=0
    )
    rows = np.flatnonzero(present)
    logged = sheet.take(rows)
    following = [
        next_features(logged, column, part, rows) for column, part in zip(after, parts, strict=True)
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


def _absent(sheet: Sheet, column: int, like: Observations) -> Array:
    """(N,) the cells of a next-observation column that hold none."""
    is_text = isinstance(like, np.ndarray) and like.dtype.kind == "U"
    return sheet.blank(column) if is_text else sheet.blank(column) | sheet.spelt_missing(column)
