"""A comparison as a table. All names are text, never markup."""

from __future__ import annotations

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table

from opereg.report.comparison import Comparison
from opereg.report.wording import digits, direction
from opereg.views.terminal import STYLES, fact_grid, text


def render(comparison: Comparison) -> RenderableType:
    """The recommendation first, then the candidates by estimate, then what it all rests on."""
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
            gain = comparison.gain(name)
            cells += [text(it, ("", "green", "red")[gain.sign]) for it in digits(gain)[:2]]
        table.add_row(*cells, text(report.verdict, STYLES[report.verdict]))
    return table


def facts(comparison: Comparison) -> list[tuple[str, str]]:
    """What the comparison found and rests on, as titled lines."""
    first, logged = comparison.first, comparison.logged_return
    rows = [("Could be best", ", ".join(comparison.could_be_best))]
    if comparison.leader != comparison.ranking[0]:
        weighed = "how sure each one is" + ", and the guardrails" * bool(comparison.guardrails)
        rows.append(("Order", f"by estimate alone; the choice also weighs {weighed}"))
    if logged is not None:
        kind = f"{first.level * 100:g}% {first.interval_method}".removesuffix(" normal")
        side = "the drop from" if first.minimize else "over"
        gain = f"{side} the logging policy's {logged:.4g}; these {kind} intervals"
        rows += [
            ("Improvements", ", ".join(comparison.improvements) or "none shown"),
            ("Gain", f"{gain} all hold together"),
        ]
    rows += [("Contrast", "\n".join(it.lines())) for it in comparison.contrasts]
    rows += [row for outcome in comparison.outcomes for row in _outcome(comparison, outcome)]
    estimand = f"expected return at gamma {first.gamma:g}, horizon {first.horizon}"
    rows += [
        (
            "Estimand",
            f"{estimand} ({first.horizon_origin}), by {first.estimator}{direction(first)}",
        ),
        ("Logs", f"{first.n_episodes:,} episodes, {first.n_steps:,} steps"),
    ]
    assumed = (it for name in comparison for it in comparison[name].assumptions)
    rows.append(("Assumes", "; ".join(dict.fromkeys(assumed))))
    doubted: dict[str, list[str]] = {}
    for name, report in comparison.reports.items():
        if report.verdict != "reliable":
            doubted.setdefault(report.reasons[0], []).append(name)
    rows += [("Doubt", f"{', '.join(names)}: {reason}") for reason, names in doubted.items()]
    shared = [it for it in first.notes if all(it in comparison[name].notes for name in comparison)]
    return rows + [("Note", note) for note in (*comparison.notes, *shared)]


def _outcome(comparison: Comparison, outcome: str) -> list[tuple[str, str]]:
    """A further outcome: the logging policy's value, then each policy's and its change."""
    its, limit = comparison.outcomes[outcome], comparison.guardrails.get(outcome)
    heading = outcome
    if its.logged_return is not None:
        heading += f", {its.logged_return:.4g} under the logging policy"
    if limit is not None:
        heading += f"; guardrail: a {'rise' if limit > 0 else 'fall'} of less than {abs(limit):g}"
    rows = [("Outcome", heading)]
    for name in comparison.ranking:
        report = its[name]
        line = "{}: {} ({})".format(name, *digits(report[report.estimator])[:2])
        if its.logged_return is not None:
            line += ", change {} ({})".format(*digits(its.difference(name))[:2])
        line += f", {report.verdict}"
        if limit is not None:
            line += "; not shown to hold" if outcome in comparison.unproven(name) else "; holds"
        rows.append(("", line if report.verdict == "reliable" else f"{line}. {report.reasons[0]}"))
    return rows
