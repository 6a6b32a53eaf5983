"""Which column of a table of logs plays which role."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache

from opereg import InputError
from opereg_adapters.steps import suggestion
from opereg_adapters.tables.sheet import GLANCE, Sheet
from opereg_adapters.tables.spellings import FALSE, TRUE

FLAGS = ("terminated", "truncated", "done")
PROPENSITIES = ("propensity", "log_propensity", "target_propensity", "target_log_propensity")
"""Roles that, for slates, span a column `role_<slot>` beside each `action_<slot>`."""
SINGLE = (
    "episode",
    "step",
    "time",
    "unit",
    "weight",
    "reward",
    *FLAGS,
    "censored",
    "time_limit",
    "logger",
    *PROPENSITIES,
)
FAMILIES = ("target_prob", "available", "action", "next_obs", "obs")
"""Roles that may span the columns `role_*`. Observations come last, to take what is left."""
ROLES = SINGLE + FAMILIES

_ID = r"(_?(id|idx|index|key|no|nr|num|number))?"
LOOKALIKES = {
    "episode": rf".*(episode|trajectory).*|(.*_)?(eps?|traj|rollout|session|run|trial|game|"
    rf"sequence|seq|patient|subject|(icu)?stay|visit|user|customer|dialog(ue)?|conversation){_ID}",
    "step": rf"t|(.*_)?((time_?)?steps?|turn|stage|period|tick|bloc){_ID}|(time|t)_(idx|index)",
    "terminated": r"(.*_)?(terminals?|terminated?|terminations?|absorbing|game_over)(_flag)?",
    "truncated": r"(.*[_.])?(time_?outs?|timed_out|trunc|truncated?|truncations?)(_flag)?",
    "censored": r"(.*_)?(censor(ed|ing)?|drop(ped)?_?out|ltfu)(_flag)?",
    "done": r"(.*_)?(dones?|finished|ended)(_flag)?|(is_|episode_)?(end|last)(_flag|_of_episode)?",
    "next_obs": r"(next|new)_?(obs|observations?|states?|s)([_\d].*)?|"
    r"(obs|observations?|states?|s)(_.*)?(_next|_prime|_tp1|')",
    "obs": r"(observations?|states?|contexts?)([_\d].*)?|obs\d+|s",
}
"""Names that suggest a role. Reading on without such a column could change the answer."""
_NEXT = re.compile(r"^((next|new)_?)?(obs_)?|(_next|_prime|_tp1|')$")
"""What sets the name of a next observation's column apart from the observation's."""
_ABOUT_THE_ACTION = re.compile(r"action_(log_?)?(p|probs?|probability|propensity)")


@dataclass(frozen=True)
class Columns:
    """The positions of the columns that play each role which the table has.

    `suffixes` holds what follows `role_` in the name of each column that was found that way.
    `set_aside` holds the roles that, the user says, no column plays.
    `ignored` holds the unused columns about which nothing is asked.
    `unsorted` holds the observation's columns in the table's order, if sorting changed it.
    `wide` says whether the user's table has a row for each episode, and so other columns.
    """

    positions: dict[str, list[int]]
    suffixes: dict[int, str]
    set_aside: frozenset[str] = frozenset()
    ignored: frozenset[int] = frozenset()
    unsorted: list[int] = field(default_factory=list)
    wide: bool = False

    def __contains__(self, role: str) -> bool:
        return role in self.positions

    def __getitem__(self, role: str) -> int:
        return self.positions[role][0]

    def unused(self, sheet: Sheet) -> list[int]:
        used = {column for columns in self.positions.values() for column in columns}
        return [column for column in range(len(sheet.names)) if column not in used]

    def unexplained(self, sheet: Sheet) -> list[int]:
        """The unused columns of single values that the user has said nothing about."""
        dismissed = self.set_aside - {"weight"}  # which may then be part of the state
        return [
            column
            for column in self.unused(sheet)
            if column not in self.ignored
            and sheet.names[column]
            and sheet.holds_scalars(column)
            and not dismissed & {_seeming_role(sheet.names[column]), plain(sheet.names[column])}
        ]


def plain(name: str) -> str:
    """A name without its case, and with underscores between its words."""
    return re.sub(r"[\s-]", "_", name.strip().lower())


def spelling(name: str) -> str:
    """`plain`, with camelCase taken apart too."""
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


def listing(names: list[str], most: int = 12) -> str:
    """Names in a row, cut short where there are many."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(name or "(unnamed)" for name in names[:most]) + rest


def how_to_map(role: str, name: str, **more: str) -> str:
    mapping = {role: name, **more}
    options = (f"--column {shlex.quote(f'{key}={value}')}" for key, value in mapping.items())
    return f"{' '.join(options)} (in Python, columns={mapping})"


def find_columns(sheet: Sheet, mapping: Mapping[str, str]) -> Columns:
    """Give each role its columns: those that `mapping` names, else those of its own name."""
    names = [name.strip() for name in sheet.names]
    for role, wanted in mapping.items():
        if not isinstance(wanted, str):
            raise InputError(f'map {role} to text, such as "x" or "x,y", not to {wanted!r}.')
        if role.startswith(tuple(f"{family}_" for family in FAMILIES + PROPENSITIES)):
            names[named(sheet.names, wanted, role)] = role
        elif role not in (*ROLES, "ignore"):
            hint = suggestion(role, (*ROLES, "ignore"))
            raise InputError(f"cannot map {role!r}.{hint} A table has: {', '.join(ROLES)}.")
    # A column may be part of the observation and keep its own role, as the step often does.
    sole = set(ROLES) - {"obs", "logger", "unit"}
    claimed = {plain(wanted) for role, wanted in mapping.items() if role in sole}
    # Among the observation's columns, a weight is someone's body weight, and flags are features.
    observed = map(plain, mapping.get("obs", "").split(","))
    claimed |= {name for name in observed if name == "weight" or name.startswith("available")}
    every, ignore = list(range(len(names))), mapping.get("ignore", "")
    ignored = [] if ignore == "*" else mapped(sheet.names, every, "ignore", ignore)
    set_aside = frozenset(role for role, name in mapping.items() if not name)
    found = Columns({}, {}, set_aside, frozenset(every if ignore == "*" else ignored))
    for role in ROLES:
        free = [column for column in found.unused(sheet) if column not in ignored]
        if role in mapping:
            columns = mapped(sheet.names, free, role, mapping[role])
        elif role == "time":  # a column of this name may as well be a duration
            columns = []
        else:
            free = [column for column in free if plain(names[column]) not in claimed]
            columns = _by_own_name(names, free, role, found.suffixes)
        if role == "available" and role not in mapping:
            columns = columns if _are_masks(sheet, columns) else []
        if columns:
            found.positions[role] = columns
        if role == "action":
            _find_slots_and_loggers(names, found, ignored, mapping)
    if "step" in found and sheet.holds_dates(found["step"]):
        found.positions["time"] = found.positions.pop("step")
    _check_complete(sheet, found)
    _check_order(sheet, names, found, mapping)
    _check_lookalikes(sheet, found, mapping)
    return found


def _find_slots_and_loggers(
    names: list[str], found: Columns, ignored: list[int], mapping: Mapping[str, str]
) -> None:
    """Add the propensities that come in a column for each slot, or for each logger."""

    def suffixed(role: str) -> dict[str, int]:
        used = {*ignored, *(it for columns in found.positions.values() for it in columns)}
        own = [i for i, name in enumerate(names) if plain(name).startswith(f"{role}_")]
        _check_distinct([names[i] for i in own])
        return {plain(names[i])[len(role) + 1 :]: i for i in own if i not in used}

    actions = found.positions.get("action", [])
    slots = [plain(found.suffixes.get(i) or names[i].rpartition("_")[2]) for i in actions]
    for pair in PROPENSITIES[:2], PROPENSITIES[2:]:
        for role in pair if len(slots) > 1 and not {*pair} & {*found.positions, *mapping} else ():
            lacking = [slot for slot in slots if slot not in suffixed(role)]
            if not lacking:
                found.positions[role] = [suffixed(role)[slot] for slot in slots]
            elif len(lacking) < len(slots):
                raise InputError(
                    f"there is no column {role}_{lacking[0]}, though other slots have one. Add "
                    f"it, or set them aside with {how_to_map(role, '')}."
                )
    wanted = "logger" in found and "propensity" not in found.set_aside
    if wanted and len(each := [*suffixed("propensity").values()]) > 1:
        found.positions["logger_propensity"] = each
        found.suffixes.update({i: names[i][len("propensity_") :] for i in each})


def _are_masks(sheet: Sheet, columns: list[int]) -> bool:
    """Whether these are lists, or several flags. A count such as available_beds is neither."""
    cells = [sheet.columns[column][:GLANCE].to_pylist() for column in columns]
    if len(cells) == 1:
        marks = r"[\[({;|]" if sheet.decimal_comma else r"[\[({;|,]"
        is_list = plain(sheet.names[columns[0]]) in ("available", "available_actions")
        return is_list and any(re.search(marks, str(it)) for it in cells[0])
    words = {str(it).strip().lower() for column in cells for it in column if it is not None}
    return words <= {*TRUE, *FALSE, ""}


def named(names: list[str], wanted: str, role: str) -> int:
    matches = [i for i, name in enumerate(names) if name == wanted] or [
        i for i, name in enumerate(names) if plain(name) == plain(wanted)
    ]
    if not matches:
        raise InputError(
            f"there is no column {wanted!r} to use as {role}.{suggestion(wanted, names)} "
            f"The columns are: {listing(names, 30)}."
        )
    _check_distinct([names[i] for i in matches])
    return matches[0]


def _check_distinct(names: list[str]) -> None:
    seen = set()
    for name in map(plain, names):
        if name in seen:
            raise InputError(f"two columns are called {name!r}. Rename or remove one.")
        seen.add(name)


def mapped(names: list[str], free: list[int], role: str, wanted: str) -> list[int]:
    """The columns of one name, or of a comma list of names and globs. An empty name means none."""
    if not wanted:
        return []
    if role in SINGLE or wanted in names:
        return [named(names, wanted, role)]
    columns = []
    for part in wanted.split(","):
        matches = [i for i in free if fnmatchcase(plain(names[i]), plain(part))]
        if part in names or not matches:
            matches = [named(names, part, role)]
        columns += _in_natural_order(names, matches)
    _check_distinct([names[i] for i in dict.fromkeys(columns)])
    return list(dict.fromkeys(columns))


def _by_own_name(
    names: list[str], free: list[int], role: str, suffixes: dict[int, str]
) -> list[int]:
    exact = [i for i in free if plain(names[i]) == role and role != "target_prob"]
    family = [
        i
        for i in free
        if role in FAMILIES
        and plain(names[i]).startswith(f"{role}_")
        and not _ABOUT_THE_ACTION.fullmatch(plain(names[i]))
    ]
    if exact and family and role != "action":
        raise InputError(
            f"both {names[exact[0]]!r} and {names[family[0]]!r} could be {role}. Choose with "
            f"{how_to_map(role, f'{role}_*')}, or with a comma list of names."
        )
    columns = exact or _in_natural_order(names, family)
    _check_distinct([names[i] for i in columns])
    if not exact:
        suffixes.update({i: names[i][len(role) + 1 :] for i in columns})
    return columns


def _in_natural_order(names: list[str], columns: list[int]) -> list[int]:
    """With obs_2 before obs_10."""

    def key(column: int) -> list[str | int]:
        parts = re.split(r"(\d+)", plain(names[column]))
        return [int(it) if it.isdecimal() else it for it in parts]

    return sorted(columns, key=key)


def _check_order(
    sheet: Sheet, names: list[str], found: Columns, mapping: Mapping[str, str]
) -> None:
    """Find the columns that sorting moved, and pair each next observation with its own."""

    def unsorted(role: str) -> list[int]:
        columns, parts = found.positions.get(role, []), mapping.get(role, "*").split(",")
        if all(re.fullmatch(rf"{role}_\d+", plain(names[i])) for i in columns):
            return []  # the numbers state the order

        def part(column: int) -> int:
            name = plain(sheet.names[column])
            fits = [name == it or fnmatchcase(name, it) for it in map(plain, parts)]
            return [*fits, True].index(True)

        for order in (range(len(names)), *sheet.orders):
            if (written := sorted((i for i in order if i in columns), key=part)) != columns:
                return written
        return []

    # Only a policy that reads by position makes the observation's order matter, so that waits.
    found.unsorted.extend(unsorted("obs"))
    if written := [sheet.names[i] for i in unsorted("action")]:
        raise InputError(
            f"the action's columns, {listing(written)}, are not in sorted order, so a policy could "
            f"mean either. List them in its order, as in {how_to_map('action', ','.join(written))}."
        )
    now, after = (
        {_NEXT.sub("", plain(names[i])): i for i in found.positions.get(role, [])}
        for role in ("obs", "next_obs")
    )
    if after and now.keys() == after.keys() and len(after) == len(found.positions["next_obs"]):
        found.positions["next_obs"] = [after[name] for name in now]


def _check_complete(sheet: Sheet, found: Columns) -> None:
    needed = ("reward",) if {*PROPENSITIES[2:]} & {*found.positions} else ("action", "reward")
    if missing := [role for role in needed if role not in found]:
        raise InputError(
            f"there is no column for {' or '.join(missing)}.{suggestion(missing[0], sheet.names)} "
            f"The columns are: {listing(sheet.names, 30)}. "
            f"Name one with {how_to_map(missing[0], 'NAME')}."
        )
    if "time" in found and ("episode" not in found or "step" in found):
        raise InputError(
            f"the times in {sheet.names[found['time']]!r} order an episode's rows, in place of "
            f"steps. Give an episode column, as with {how_to_map('episode', 'NAME')}, and no steps."
        )
    for role, logarithm in PROPENSITIES[:2], PROPENSITIES[2:]:
        if role in found and logarithm in found:
            raise InputError(
                f"there are columns for both {role} and {logarithm}. Set one aside with "
                f"{how_to_map(logarithm, '')}."
            )


def _check_lookalikes(sheet: Sheet, found: Columns, mapping: Mapping[str, str]) -> None:
    """Ask about any unused column that seems to play a role which nothing else plays."""
    settled = {*found.positions, *mapping}
    if "step" in found:  # the steps then check where episodes start
        settled.add("episode")
    if "time" in found:
        settled.add("step")
    if len(settled.intersection(FLAGS)) > 1:
        settled.update(FLAGS, ["censored"])
    if "terminated" in found and "episode" in found:  # every other episode is truncated
        settled.update(FLAGS, ["censored"])
    questions: dict[str, str] = {}
    for column in found.unused(sheet):
        role = None if column in found.ignored else _seeming_role(sheet.names[column])
        if role and role not in settled and _could_hold(sheet, column, role):
            questions.setdefault(role, sheet.names[column])
    if questions:
        guesses = ", ".join(f"{name!r} looks like {role}" for role, name in questions.items())
        role, name = next(iter(questions.items()))
        raise InputError(
            f"column {guesses}. Say which column plays each of these roles, as in "
            f"{how_to_map(role, name)}, or that none does, as in {how_to_map(role, '')}."
            + (f" If it groups separate episodes, map unit={name}." if role == "episode" else "")
        )


@lru_cache(4096)
def _seeming_role(name: str) -> str | None:
    # In this order, so that episode_step is a step, and state_next no observation.
    for role in ("next_obs", "obs", *FLAGS, "censored", "step", "episode"):
        misspelt = len(role) > 6 and suggestion(spelling(name), [role], cutoff=0.85)
        if misspelt or re.fullmatch(LOOKALIKES[role], spelling(name)):
            return role
    return None


def _could_hold(sheet: Sheet, column: int, role: str) -> bool:
    """Ids that never repeat would give one-step episodes in any case."""
    if role not in ("episode", "censored"):
        return True
    if not sheet.holds_scalars(column):
        return False
    cells = sheet.columns[column].unique()
    if role == "episode":
        return len(cells) < len(sheet)
    return {str(it).strip().lower() for it in cells[:9].to_pylist()} <= {*TRUE, *FALSE}
