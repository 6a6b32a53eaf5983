"""Decisions joined into a table, so that the rules of tables apply."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from opereg import InputError, Trajectories
from opereg.plugin import File, check_overlaps
from opereg_adapters.tables.columns import ROLES, find_columns
from opereg_adapters.tables.logs import logs_of
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.streams import unpacked
from opereg_adapters.vw.decisions import Decision, decision_of

KEYS = {
    "action": "_label_Action",
    "available": "a (ranking)",
    "reward": "-_label_cost",
    "propensity": "_label_probability",
    "weight": "1 / (1 - pdrop)",
}
"""What messages and notes call the column of each role."""


def read_decisions(files: Sequence[File], mapping: Mapping[str, str]) -> Trajectories:
    decisions, places, spans, notes = _decisions(files)
    cells = _roles(decisions, notes)
    compared = pa.table({role: cells[role] for role in ("action", "reward", "propensity")})
    check_overlaps(list(spans), lambda file: [compared[spans[file]].columns])
    features = sorted({name for it in decisions for name in it.context})
    shared = [_column([it.context.get(name) for it in decisions]) for name in features]
    sheet = Sheet(
        names=[*(KEYS[role] for role in cells), *features],
        columns=[pa.chunked_array([it]) for it in (*cells.values(), *shared)],
        rows=np.arange(len(decisions)),
        locate=places.__getitem__,
        notes=tuple(notes),
    )
    roles = dict.fromkeys(ROLES, "") | {role: KEYS[role] for role in cells}
    return logs_of(
        sheet, find_columns(sheet, roles | {"obs": "*" if features else ""} | dict(mapping))
    )


def _decisions(
    files: Sequence[File],
) -> tuple[list[Decision], list[str], dict[File, slice], list[str]]:
    """The decisions, each one's place, those of each file that has any, and notes."""
    decisions: list[Decision] = []
    places, spans, others = [], {}, Counter[str]()
    for file in files:
        start = len(decisions)
        with unpacked(file.path) as stream:
            lines = stream.read().splitlines()
        for number, line in enumerate(lines, 1):
            place = f"{file.name}, line {number}" if len(files) > 1 else f"line {number}"
            if not line.strip():
                continue
            try:
                found = decision_of(line)
            except InputError as error:
                raise InputError(f"{place}: {error}") from error
            if isinstance(found, str):
                others[found] += 1
            else:
                decisions.append(found)
                places.append(place)
        if len(decisions) > start:
            spans[file] = slice(start, len(decisions))
    notes = [f"Lines passed over as {kind}: {count:,}." for kind, count in others.items()]
    if not decisions:
        raise InputError(" ".join(["there are no decisions here. Export them again.", *notes]))
    return decisions, places, spans, ["Read as DSJSON, with minus the cost as the reward.", *notes]


def _roles(decisions: list[Decision], notes: list[str]) -> dict[str, pa.Array]:
    named = all(it.names for it in decisions)
    if not named:
        notes.append("Not all actions have a _tag or an id, so they go by place in _multi, from 0.")

    def label(decision: Decision, number: int) -> str | int:
        return decision.names[number - 1] if named and decision.names else number - 1

    offered = [sorted(label(it, number) for number in it.offered) for it in decisions]
    cells = {
        "action": pa.array([label(it, it.action) for it in decisions]),
        "available": pa.array(offered),
        "reward": pa.array([it.reward for it in decisions], pa.float64()),
        "propensity": pa.array([it.propensity for it in decisions], pa.float64()),
    }
    if len({it.kept for it in decisions}) > 1:
        cells["weight"] = pa.array([1 / it.kept for it in decisions])
    return cells


def _column(values: list[Any]) -> pa.Array:
    """Numbers, of which Vowpal Wabbit takes an absent one for 0; or text."""
    if any(isinstance(it, str) for it in values):
        return pa.array([it if it is None else str(it) for it in values])
    return pa.array([float(it or 0) for it in values])
