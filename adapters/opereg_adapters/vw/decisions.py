"""One line of DSJSON as a decision."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from opereg import InputError

OTHER_PROBLEMS = {"_outcomes": "slates or conditional bandits", "_label_ca": "continuous actions"}


class Decision(NamedTuple):
    """Actions are numbered from 1, by their place in the line's `_multi`.

    Attributes:
        offered: the actions that were ranked.
        names: each action's `_tag` or `id`, if they tell all apart.
        kept: the probability that the line was kept in the log.
        context: the shared features.
    """

    action: int
    offered: list[int]
    names: list[str] | None
    reward: float
    propensity: float
    kept: float
    context: dict[str, Any]


def decision_of(line: bytes) -> Decision | str:
    """The decision, or what the line holds instead."""
    try:
        event = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not JSON. Give one whole event on a line. ({error})") from error
    if not isinstance(event, dict):
        raise InputError("this is no event. Give one JSON object on each line.")
    for key, problem in OTHER_PROBLEMS.items():
        if key in event:
            raise InputError(f"{key} marks {problem}, which are not read. Give them as a table.")
    if "RewardValue" in event and "c" not in event:
        return "rewards that were joined to no decision"
    if event.get("_skipLearn") is True:
        return "decisions that were never activated (_skipLearn)"
    cost, propensity, action = (
        _number(event, f"_label_{key}") for key in ("cost", "probability", "Action")
    )
    offered, context = event.get("a"), event.get("c", {})
    if not (isinstance(offered, list) and all(type(it) is int and it > 0 for it in offered)):
        raise InputError(f"a is {offered!r:.60}. List the actions' numbers, from 1.")
    if action not in offered:
        raise InputError(f"_label_Action is {action:g}, which is not among those in a. Correct it.")
    items = context.get("_multi", []) if isinstance(context, dict) else None
    if not isinstance(items, list) or 0 < len(items) < max(offered):
        raise InputError("c._multi does not describe every action in a. Give an object for each.")
    if not 0 <= (dropped := _number(event, "pdrop") if "pdrop" in event else 0) < 1:
        raise InputError(f"pdrop is {dropped:g}. Give a probability below 1.")
    shared = {"_".join(path): value for path, value in _features(context)}
    return Decision(int(action), offered, _names(items), 0 - cost, propensity, 1 - dropped, shared)


def _number(event: dict[str, Any], key: str) -> float:
    value = event.get(key)
    if not isinstance(value, int | float) or isinstance(value, bool) or not abs(value) < math.inf:
        found = repr(value)[:60] if key in event else "missing"
        raise InputError(f"{key} is {found}. Every decision needs a finite number there.")
    return value


def _features(node: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each feature under its namespaces. As in Vowpal Wabbit, most keys with `_` are none."""
    if isinstance(node, dict):
        for key, value in node.items():
            if key == "_text" or not key.startswith("_"):
                yield from _features(value, (*path, key.removeprefix("_")))
    elif isinstance(node, list):
        for place, value in enumerate(node):
            apart = len(node) > 1 or not isinstance(value, dict)
            yield from _features(value, (*path, str(place)) if apart else path)
    elif node is not None:
        yield path, node


def _names(items: list[Any]) -> list[str] | None:
    names = [_name(item) for item in items]
    return names if names and all(names) and len(set(names)) == len(names) else None


def _name(item: Any) -> str:
    if isinstance(item, dict) and item.get("_tag") is not None:
        return str(item["_tag"])
    return next((str(it) for path, it in _features(item) if path[-1:] in (("id",), ("Id",))), "")
