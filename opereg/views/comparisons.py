"""A comparison as a sentence, JSON, a frame and a table. All names are text, never markup."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table

from opereg.base.errors import import_extra
from opereg.base.jsonable import jsonable
from opereg.report.report import FORMAT_VERSION, json_scalar
from opereg.views.terminal import STYLES, digits, fact_grid, text

if TYPE_CHECKING:
    from opereg.report.comparison import Comparison

SHARED = ("estimator", "gamma", "horizon", "level", "interval_method", "seed", "n_episodes")


def recommendation(comparison: Comparison) -> str:
    chosen, best = comparison.recommended, comparison.could_be_best
    sole = len(best) == 1 < len(comparison)
    if comparison.logged_return is None:
        if chosen is None:
            return "The logs cannot tell which policy is best."
        return (
            f"Choose {chosen}: it beats every other candidate. The logs do not show the logging "
            "policy's own value."
        )
    if chosen is not None:
        gain, interval, _ = digits(comparison.difference(chosen))
        answer = f"Choose {chosen}: it beats the logging policy by {gain} ({interval})."
        if rivals := [name for name in best if name != chosen]:
            return f"{answer} The logs cannot rule out that {_either(rivals)} is better still."
        return f"{answer} It also beats every other candidate." if sole else answer
    which = "any candidate" if len(comparison) > 1 else comparison.ranking[0]
    if all(comparison.difference(name).sign < 0 for name in comparison):
        return f"Keep the logging policy: it is better than {which}."
    answer = f"The logs cannot tell whether {which} beats the logging policy."
    return f"{answer} Among the candidates, {best[0]} is the best." if sole else answer


def _either(names: list[str]) -> str:
    if len(names) > 3:
        return f"one of {len(names)} other candidates"
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def as_dict(comparison: Comparison) -> dict[str, Any]:
    """Among the `differences`, an `against` of None is the logging policy."""
    ranking, shared = comparison.ranking, comparison.first.to_dict()
    pairs: list[tuple[str, str | None]] = list(combinations(ranking, 2))
    if comparison.logged_return is not None:
        pairs = [*((name, None) for name in ranking), *pairs]
    differences = []
    for name, other in pairs:
        found = comparison.difference(name, other)
        figures = {key: getattr(found, key) for key in ("value", "stderr", "interval", "trusted")}
        differences.append({"policy": name, "against": other, **figures})
    answers = ("recommendation", "recommended", "ranking", "could_be_best", "improvements")
    return jsonable(
        {
            "format_version": FORMAT_VERSION,
            **{key: getattr(comparison, key) for key in (*answers, "pair_level", "notes")},
            **{key: shared[key] for key in (*SHARED, "logged_return")},
            "differences": differences,
            "policies": {name: comparison[name].to_dict() for name in comparison},
        },
        json_scalar,
    )


def as_frame(comparison: Comparison) -> Any:
    rows, best = [], comparison.could_be_best
    for place, name in enumerate(comparison.ranking, 1):
        report = comparison[name]
        row = {"policy": name, "rank": place, "value": report.value, "stderr": report.stderr}
        row |= {"low": report.interval[0], "high": report.interval[1], "verdict": report.verdict}
        if comparison.logged_return is not None:
            gain = comparison.difference(name)
            row |= {"gain": gain.value, "gain_low": gain.interval[0], "gain_high": gain.interval[1]}
        row |= {"improves": name in comparison.improvements, "could_be_best": name in best}
        rows.append(row)
    return import_extra("pandas", "pandas").DataFrame(rows).set_index("policy")


def render(comparison: Comparison) -> RenderableType:
    """The recommendation first, then the candidates, best first, then what it all rests on."""
    advice = text(comparison.recommendation, "bold")
    found = [
        (title.title(), "\n".join([name, *(f"  {line}" for line in section.lines())]))
        for name in comparison.ranking
        for title, section in comparison[name].sections.items()
    ]
    return Group(advice, _table(comparison), fact_grid(found + facts(comparison)))


def _table(comparison: Comparison) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    has_gain = comparison.logged_return is not None
    table.add_column("policy", overflow="fold")
    for title in ("value", "interval", "gain", "interval") if has_gain else ("value", "interval"):
        table.add_column(title, justify="right", overflow="fold")
    table.add_column("verdict", no_wrap=True)
    for name in comparison.ranking:
        report = comparison[name]
        cells = [*map(text, (name, *digits(report[report.estimator])[:2]))]
        if has_gain:
            gain = comparison.difference(name)
            cells += [text(it, ("", "green", "red")[gain.sign]) for it in digits(gain)[:2]]
        table.add_row(*cells, text(report.verdict, STYLES[report.verdict]))
    return table


def facts(comparison: Comparison) -> list[tuple[str, str]]:
    """What the comparison found and rests on, as titled lines."""
    first, logged = comparison.first, comparison.logged_return
    rows = [("Could be best", ", ".join(comparison.could_be_best))]
    if logged is not None:
        kind = f"{first.level * 100:g}% {first.interval_method}".removesuffix(" normal")
        gain = f"over the logging policy's {logged:.4g}; these {kind} intervals"
        rows += [
            ("Improvements", ", ".join(comparison.improvements) or "none shown"),
            ("Gain", f"{gain} all hold together"),
        ]
    estimand = f"expected return at gamma {first.gamma:g}, horizon {first.horizon}"
    rows += [
        ("Estimand", f"{estimand} ({first.horizon_origin}), by {first.estimator}"),
        ("Logs", f"{first.n_episodes:,} episodes, {first.n_steps:,} steps"),
    ]
    doubted: dict[str, list[str]] = {}
    for name, report in comparison.reports.items():
        if report.verdict != "reliable":
            doubted.setdefault(report.reasons[0], []).append(name)
    rows += [("Doubt", f"{', '.join(names)}: {reason}") for reason, names in doubted.items()]
    shared = [it for it in first.notes if all(it in comparison[name].notes for name in comparison)]
    return rows + [("Note", note) for note in (*comparison.notes, *shared)]
