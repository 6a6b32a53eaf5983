"""Further outcomes of a comparison, to which only a guardrail gives a direction."""

from typing import Any

from opereg.report.differences import Difference


def holds(change: Difference, limit: float) -> bool:
    """Whether it is shown to lie below a positive `limit`, or above a negative one."""
    low, high = change.interval
    return change.trusted and bool(high < limit if limit > 0 else low > limit)


def outcome_figures(comparison: Any, limit: float | None) -> dict[str, Any]:
    """The JSON of the `Comparison` on one outcome, whose guardrail has this `limit`."""
    known = comparison.logged_return is not None
    changes = {name: comparison.difference(name) for name in comparison if known}
    return {
        "logged_return": comparison.logged_return,
        "guardrail": limit,
        "holding": None if limit is None else [it for it in changes if holds(changes[it], limit)],
        "changes": {name: change.figures() for name, change in changes.items()},
        "policies": {name: comparison[name].to_dict() for name in comparison},
    }
