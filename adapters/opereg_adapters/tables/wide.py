"""From a wide table, with one row for each episode, to one with a row for each step."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from opereg import InputError
from opereg.plugin import Array
from opereg_adapters.tables.actions import read_actions
from opereg_adapters.tables.columns import ROLES, Columns, find_columns, how_to_map, mapped, plain
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.spellings import is_text, matches
from opereg_adapters.tables.stages import END_FLAGS, NEXT, NUMBER, OF_AN_ACTION, SINGLE, Stages

OF_AN_EPISODE = ("episode", "unit", "weight")


def lengthened(wide: Sheet, mapping: Mapping[str, str]) -> tuple[Sheet, Columns]:
    """A row for each stage at which someone has an action, and the roles of its columns.

    The outcome may depend on any of the history, so all of it is observed, unless `lags` is given.
    """
    allowed = (*OF_AN_EPISODE, "obs", *SINGLE, "lags", "ignore")
    for role, name in mapping.items():
        if not isinstance(name, str) or (name and role not in allowed):
            raise InputError(
                f"cannot map {role} to {name!r}. A wide table has: {', '.join(allowed)}."
            )
    stages = Stages.of(wide.names, mapping)
    mapping = dict(mapping)
    if not (lags := mapping.pop("lags", str(len(stages.numbers)))).isdecimal():
        raise InputError(f"lags is {lags!r}. Give the number of earlier stages to keep, such as 1.")
    steps = _Steps.of(wide, stages)
    roles = {
        role: steps.gathered(stages.roles[role]) for role in OF_AN_ACTION if role in stages.roles
    }
    roles |= _outcomes(steps, stages) | {"step": pa.array(steps.stage)}
    every, ignored = list(range(len(wide.names))), mapping.get("ignore", "")
    left_out = stages.used
    if ignored != "*":
        globs = mapping.pop("ignore", "").replace(NUMBER, "*").replace(NEXT, ",")
        left_out |= {i for it in globs.split(",") for i in mapped(wide.names, every, "ignore", it)}
    kept = [column for column in every if column not in left_out]
    if not mapping.get("episode") and "episode" not in (plain(wide.names[i]) for i in kept):
        roles["episode"] = pa.array(steps.row)
    titles = {role: role if role in END_FLAGS else mapping.get(role) or role for role in roles}
    observed = _history(steps, stages, int(lags))
    made = [pa.chunked_array([cells]) for cells in (*roles.values(), *observed.values())]
    notes = [f"Each row is an episode of {len(stages.numbers)} stages, each seen with its past."]
    if short := int((steps.stage[steps.last] < len(stages.numbers) - 1).sum()):
        notes.append(f"In {short:,} rows the later actions are blank, so the episode stops early.")
    sheet = Sheet(
        names=[*titles.values(), *observed, *(wide.names[i] for i in kept)],
        columns=[*made, *(wide.columns[i].take(steps.row) for i in kept)],
        rows=np.arange(len(steps.row)),
        locate=lambda i: f"{wide.place(steps.row[i])}, stage {stages.numbers[steps.stage[i]]}",
        decimal_comma=wide.decimal_comma,
        notes=(*wide.notes, *notes),
    )
    if "available" not in mapping and (masks := _actions_by_stage(sheet, steps.stage)) is not None:
        titles["available"] = "the actions that anyone took at the stage"
        sheet = replace(
            sheet,
            names=[*sheet.names, titles["available"]],
            columns=[*sheet.columns, pa.chunked_array([masks])],
        )
    absent = {role: "" for role in ROLES if role not in OF_AN_EPISODE}
    columns = find_columns(sheet, {**absent, **mapping, **titles, "obs": ",".join(observed)})
    return sheet, replace(
        columns, set_aside=frozenset(it for it in mapping if not mapping[it]), wide=True
    )


@dataclass(frozen=True, eq=False)
class _Steps:
    """(N,) the `row` of the `wide` table and the `stage` of each step, and whether it is `last`."""

    wide: Sheet
    row: Array
    stage: Array
    last: Array

    @classmethod
    def of(cls, wide: Sheet, stages: Stages) -> _Steps:
        actions = list(stages.roles["action"].items())
        acted = np.column_stack([~_gaps(wide, column) for _, column in sorted(actions)])
        for stage, column in actions:
            lacking = ~acted[:, stage] & (acted[:, stage:].any(axis=1) | (stage == 0))
            problem = "is no action. Only the stages after an episode's end may lack one."
            wide.refuse(lacking, column, problem)
        for stage, column in stages.roles.get("reward", {}).items():
            late = wide.take(np.flatnonzero(~acted[:, stage] & ~_gaps(wide, column)))
            if len(late):
                problem = "is a reward at a stage with no action. Move it to the last action's."
                late.refuse(late.numbers(column) != 0, column, problem)
        row, stage_of = np.nonzero(acted)
        return cls(wide, row, stage_of, np.append(np.diff(row) != 0, True))

    def gathered(self, columns: Mapping[int, int]) -> pa.Array:
        """(N,) each step's cell in the column of its stage; null at a stage that has none."""
        cells = {stage: self.wide.columns[column] for stage, column in columns.items()}
        if len({it.type for it in cells.values()}) > 1:
            cells = {stage: self.text(column) for stage, column in columns.items()}
        nulls = pa.chunked_array([pa.nulls(len(self.wide), next(iter(cells.values())).type)])
        parts = [
            it for stage in range(self.stage.max() + 1) for it in cells.get(stage, nulls).chunks
        ]
        return pa.chunked_array(parts).take(self.stage * len(self.wide) + self.row).combine_chunks()

    def text(self, column: int) -> pa.ChunkedArray:
        if not (self.wide.holds_scalars(column) or self.wide.blank(column).all()):
            raise self.wide.fault(0, column, "this is unlike the other stages'. Log all alike.")
        return self.wide.columns[column].cast(pa.large_string())

    def flags(self, columns: Mapping[int, int]) -> Array:
        """(N,) from each stage's flags. A blank is not set."""
        flags = np.zeros(len(self.row), bool)
        for stage, column in columns.items():
            steps = np.flatnonzero((self.stage == stage) & ~_gaps(self.wide, column)[self.row])
            if len(steps):
                flags[steps] = self.wide.only(column).take(self.row[steps]).flags(0)
        return flags


def _gaps(sheet: Sheet, column: int) -> Array:
    """(rows,) the cells that are blank or NA. "None" may be a treatment."""
    cells = sheet.columns[column]
    return sheet.blank(column) | (is_text(cells) and matches(cells, r"^\s*(#?N/?A|<NA>|\.)\s*$"))


def _outcomes(steps: _Steps, stages: Stages) -> dict[str, pa.Array]:
    """The rewards and the end flags. A stage without a reward's column earns 0."""
    flags = {role: steps.flags(stages.roles[role]) for role in END_FLAGS if role in stages.roles}
    complete = steps.stage == len(stages.numbers) - 1
    if stages.outcome is not None:
        columns, paid = dict.fromkeys(range(len(stages.numbers)), stages.outcome), steps.last
    else:
        columns = stages.roles["reward"]
        paid = np.isin(steps.stage, list(columns))
    missing = np.zeros(len(paid), bool)
    for stage, column in columns.items():
        missing |= paid & (steps.stage == stage) & _gaps(steps.wide, column)[steps.row]
    early = steps.last & ~complete & ~missing
    if stages.outcome is None and not flags and early.any():
        raise InputError(
            f"{steps.wide.place(steps.row[early.argmax()])}: the actions stop before the last "
            "stage, and nothing says whether the episode ended or only its log. Name each stage's "
            f"flag, as in {how_to_map('terminated', 'event_{t}')}, or likewise as censored."
        )
    ended = flags.get("terminated", steps.last) | complete
    rewards = np.where(missing, np.nan, 0.0)
    for stage, column in columns.items():
        if len(at := np.flatnonzero(paid & ~missing & (steps.stage == stage))):
            rewards[at] = steps.wide.only(column).take(steps.row[at]).numbers(0)
    flags["terminated"] = ended & ~missing
    return {role: pa.array(it) for role, it in {"reward": rewards, **flags}.items()}


def _history(steps: _Steps, stages: Stages, lags: int) -> dict[str, pa.Array]:
    """By name: each numbered covariate now, then each column at the stages that see it."""
    count = len(stages.numbers)
    numbered = {column for series in stages.series.values() for column in series.values()}
    seen = {
        column: range(stage, stage + lags + 1 if stage or column in numbered else count)
        for column, stage in stages.known.items()
    }
    for role in ("action", "reward"):
        for stage, column in stages.roles.get(role, {}).items():
            seen[column] = range(stage + 1, min(stage + lags + 1, count))
    now = {name: steps.gathered(it) for name, it in stages.series.items() if name and len(it) > 1}
    return now | {
        steps.wide.names[column].strip(): steps.gathered(dict.fromkeys(at, column))
        for column, at in seen.items()
        if at
    }


def _actions_by_stage(sheet: Sheet, stage: Array) -> pa.Array | None:
    """(N,) lists of the actions taken at each step's stage, if they are discrete and differ."""
    actions = read_actions(sheet, Columns({"action": [0]}, {}), [], continuous=False)
    if actions.dtype.kind == "f" or actions.ndim > 1:
        return None
    taken = [np.unique(actions[stage == it]).tolist() for it in range(stage.max() + 1)]
    return None if all(it == taken[0] for it in taken) else pa.array(taken).take(stage)
