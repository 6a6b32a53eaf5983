"""Which columns of a wide table, with one row for each episode, belong to which stage."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from opereg import InputError
from opereg_adapters.tables.columns import how_to_map, listing, mapped, named, plain

NUMBER, NEXT = "{t}", ";"
"""In a mapping, what stands for a stage's number, and what ends a stage's names."""
OF_AN_ACTION, END_FLAGS = ("action", "propensity", "log_propensity"), ("terminated", "censored")
SINGLE = (*OF_AN_ACTION, "reward", *END_FLAGS)
"""The roles that have one column for a stage."""


def is_wide(names: list[str], mapping: Mapping[str, str]) -> bool:
    action = mapping.get("action")
    return isinstance(action, str) and action not in names and (NUMBER in action or NEXT in action)


@dataclass(frozen=True)
class Stages:
    """The positions of a wide table's columns, by stage from 0.

    Attributes:
        numbers: each stage's number in the table's names.
        roles: for each role of `SINGLE` that is mapped, its column at each stage that has one.
        outcome: the reward's column, if there is only one, which comes at an episode's end.
        known: the first stage at whose action each covariate is known.
        series: for each numbered covariate, under its name less the number, its column by stage.
    """

    numbers: list[int]
    roles: dict[str, dict[int, int]]
    outcome: int | None
    known: dict[int, int]
    series: dict[str, dict[int, int]]

    @classmethod
    def of(cls, names: list[str], mapping: Mapping[str, str]) -> Stages:
        action = mapping["action"]
        numbers = list(range(1, action.count(NEXT) + 2))
        if NEXT not in action:
            numbers = sorted({number for number, _ in _numbered(names, action, "action").values()})
        wanted = {role: mapping[role] for role in SINGLE if mapping.get(role)}
        reward, outcome = wanted.setdefault("reward", "reward"), None
        if NUMBER not in reward and NEXT not in reward:
            outcome = named(names, wanted.pop("reward"), "reward")
        roles = {role: _by_stage(names, role, it, numbers) for role, it in wanted.items()}
        if outcome is None and not roles["reward"]:
            raise InputError("no stage has a reward. Name the outcome's column.")
        for role in filter(roles.__contains__, OF_AN_ACTION):
            if lacking := [it for stage, it in enumerate(numbers) if stage not in roles[role]]:
                raise InputError(f"stage {lacking[0]} has no {role}. Name a column for each stage.")
        taken = {outcome, *(column for it in roles.values() for column in it.values())}
        free = [column for column in range(len(names)) if column not in taken]
        known, series = _covariates(names, free, mapping.get("obs", ""), numbers)
        if late := [names[column] for column in known if column in taken]:
            raise InputError(
                f"obs names {listing(late)}, which has another role. Leave it out: earlier "
                "actions and rewards are part of the observation in any case."
            )
        return cls(numbers, roles, outcome, known, series)

    @property
    def used(self) -> set[int | None]:
        return {self.outcome, *self.known, *(i for it in self.roles.values() for i in it.values())}


def _by_stage(names: list[str], role: str, wanted: str, numbers: list[int]) -> dict[int, int]:
    if NEXT in wanted:
        parts = enumerate(_parts(role, wanted, numbers))
        return {stage: named(names, it, role) for stage, it in parts if it}
    if NUMBER not in wanted:
        raise InputError(
            f"in a wide table, {role} has a column for each stage. Map it as in "
            f"{how_to_map(role, f'{wanted}_{NUMBER}')}, or list the columns between semicolons."
        )
    columns: dict[int, int] = {}
    for column, (number, _) in _numbered(names, wanted, role).items():
        if number not in numbers or columns.setdefault(numbers.index(number), column) != column:
            raise InputError(
                f"{names[column]!r} is not the one {role} of a stage: the actions are numbered "
                f"{listing(list(map(str, numbers)))}. List each stage's column, between semicolons."
            )
    return columns


def _covariates(
    names: list[str], free: list[int], wanted: str, numbers: list[int]
) -> tuple[dict[int, int], dict[str, dict[int, int]]]:
    """`known` and `series`. What is numbered after the last action is never observed."""
    known: dict[int, int] = {}
    series: dict[str, dict[int, int]] = {}
    for stage, group in enumerate(_parts("obs", wanted, numbers) if NEXT in wanted else [wanted]):
        for part in filter(None, map(str.strip, group.split(","))):
            if NUMBER not in part:
                known |= {i: stage for i in mapped(names, free, "obs", part) if i not in known}
                continue
            for column, (number, stem) in _numbered(names, part, "obs").items():
                if column in free and number <= numbers[-1]:
                    known[column] = sum(it < number for it in numbers)
                    series.setdefault(stem, {})[known[column]] = column
    return known, series


def _parts(role: str, wanted: str, numbers: list[int]) -> list[str]:
    parts = [part.strip() for part in wanted.split(NEXT)]
    if len(parts) != len(numbers):
        raise InputError(
            f"{role} lists {len(parts)} stages, but there are {len(numbers)} actions. Put a "
            "semicolon between stages, also around one that has no column."
        )
    return parts


def _numbered(names: list[str], wanted: str, role: str) -> dict[int, tuple[int, str]]:
    """The columns that match, in order of number: each one's number, and its name without that."""
    before, _, after = (
        re.escape(it).replace(r"\*", ".*") for it in plain(wanted).partition(NUMBER)
    )
    found = {}
    for column, name in enumerate(map(str.strip, names)):
        if match := re.fullmatch(
            rf"(?i){before}(?<!\d)(\d+)(?!\d){after}", re.sub(r"[\s-]", "_", name)
        ):
            ends = name[: match.start(1)].rstrip("_.- "), name[match.end(1) :].lstrip("_.- ")
            found[column] = int(match[1]), "_".join(filter(None, ends))
    if not found:
        raise InputError(
            f"no column matches {wanted!r}, with a stage's number for {NUMBER}, to use as {role}. "
            f"The columns are: {listing(names, 30)}."
        )
    return dict(sorted(found.items(), key=lambda it: it[1][0]))
