"""A table's propensities: the logger's and the target's, whole or by slot, and each logger's."""

from __future__ import annotations

from typing import Any

import numpy as np

from opereg import InputError, Trajectories
from opereg.plugin import Array
from opereg_adapters import steps
from opereg_adapters.tables.columns import Columns, how_to_map, listing, plain
from opereg_adapters.tables.episodes import by_episode
from opereg_adapters.tables.sheet import Sheet


def read_propensities(
    sheet: Sheet, columns: Columns, offsets: Array, discrete: bool
) -> dict[str, Any]:
    """The fields of `Trajectories` that hold probabilities of the logged actions."""

    def read(plain_role: str, log_role: str, zero: bool) -> Array | None:
        role = plain_role if plain_role in columns else log_role
        positions = columns.positions.get(role, [])
        if len(positions) == 1 and not zero:  # `Trajectories` checks these
            values = sheet.numbers(positions[0])
            return values if role == log_role else steps.logarithm(values)
        logs = [_logarithms(sheet, it, role == log_role, discrete, zero) for it in positions]
        return np.column_stack(logs) if len(logs) > 1 else next(iter(logs), None)

    logged = read("propensity", "log_propensity", zero=False)
    by_slot = logged is not None and logged.ndim > 1
    return {
        "slot_log_propensities" if by_slot else "log_propensities": logged,
        "target_log_propensities": read("target_propensity", "target_log_propensity", zero=True),
        **(_loggers(sheet, columns, offsets, discrete) if "logger" in columns else {}),
    }


def _logarithms(sheet: Sheet, column: int, is_log: bool, discrete: bool, zero: bool) -> Array:
    values = sheet.numbers(column)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = values if is_log else np.log(values)
    bad = ~(logs <= Trajectories.propensity_tolerance if discrete else logs < np.inf) | (
        np.isneginf(logs) & (not zero)
    )
    kind = f"{'the logarithm of ' * is_log}a probability{'' if zero else ' above 0'}"
    sheet.refuse(bad, column, f"is not {kind}. Give the one that the logged action had.")
    return logs


def _loggers(sheet: Sheet, columns: Columns, offsets: Array, discrete: bool) -> dict[str, Any]:
    try:
        names, codes = sheet.words(columns["logger"])
        codes = by_episode(sheet, columns, "logger", codes, offsets)
    except InputError as error:
        advice = f"If this names no logging policy, use {how_to_map('logger', '')}."
        raise InputError(f"{error} {advice}") from error
    if "logger_propensity" not in columns:
        return {"loggers": names[codes]}
    positions = {columns.suffixes[it]: it for it in columns.positions["logger_propensity"]}
    spelt = {plain(name): name for name in positions}
    lacking = np.array([plain(name) not in spelt for name in names.tolist()])[codes]
    listed = listing([sheet.names[it] for it in positions.values()])
    problem = f"has no column among {listed}. Add one, with that logger's probability in each row."
    sheet.refuse(np.repeat(lacking, np.diff(offsets)), columns["logger"], problem)
    labels = np.array([spelt.get(plain(name), name) for name in names.tolist()])[codes]
    every = {name: _logarithms(sheet, it, False, discrete, True) for name, it in positions.items()}
    acting = np.repeat(labels, np.diff(offsets))
    for name, logs in every.items():
        problem = "cannot be right, since this logger took the action. Give its probability."
        sheet.refuse((acting == name) & np.isneginf(logs), positions[name], problem)
    return {"loggers": labels, "logger_log_propensities": every}
