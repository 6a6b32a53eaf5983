"""A report for the terminal. Everything is `Text`, so that no name is read as markup."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from dataclasses import replace

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from opereg.base.text import visible_lines
from opereg.report.report import Report
from opereg.report.wording import digits, direction

STYLES = {"reliable": "green", "caution": "yellow", "unreliable": "red"}


def render(report: Report) -> RenderableType:
    """The answer and its verdict first, then each estimate, then what it all rests on."""
    value, interval, _ = digits(report[report.estimator])
    method = "" if report.interval_method == "normal" else f" {report.interval_method}"
    headline = Text.assemble(
        text(f"Value of {report.policy}: {value}", "bold"),
        f"  ({report.level * 100:g}%{method} interval {interval}, by {report.estimator})",
        "\nVerdict: ",
        (report.verdict, f"bold {STYLES[report.verdict]}"),
    )
    reasons = fact_grid([("  -", reason) for reason in report.reasons])
    found = [(name.title(), "\n".join(it.lines())) for name, it in report.sections.items()]
    found += [(name.title(), why) for name, why in report.skipped.items()]
    return Group(headline, reasons, _estimates(report), fact_grid(basis(report, found)))


def as_text(result: RenderableType) -> str:
    output = io.StringIO()
    Console(file=output, width=100, color_system=None, force_jupyter=False).print(result)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def _estimates(report: Report) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("estimator", overflow="fold")
    for title in "value", "interval", "stderr", "ESS", "support":
        table.add_column(title, justify="right", overflow="fold")
    table.add_column("verdict", no_wrap=True)
    for name, result in report.estimates.items():
        size = "-" if result.effective_size is None else f"{result.effective_size:,.0f}"
        cells = (name, *digits(result), size, f"{1 - result.unsupported:.0%}")
        table.add_row(*map(text, cells), Text(result.verdict, STYLES[result.verdict]))
    return table


def basis(report: Report, found: Sequence[tuple[str, str]] = ()) -> list[tuple[str, str]]:
    """What the report rests on, as titled lines, with what the analyses `found` among them."""
    logs = f"{report.n_episodes:,} episodes, {report.n_steps:,} steps"
    if report.logged_return is not None:
        logs += f"; their own return is {report.logged_return:.4g}"
    estimand = f"horizon {report.horizon} ({report.horizon_origin}){direction(report)}"
    facts = [("Estimand", f"expected return at gamma {report.gamma:g}, {estimand}"), ("Logs", logs)]
    facts.append(("Assumes", "; ".join(report.assumptions)))
    if beside := report.interval_without_markov:
        ends = digits(replace(report[report.estimator], interval=beside))[1]
        facts.append(("", f"without the Markov assumption, the interval is {ends}"))
    if overlap := report.overlap:
        ratios = f"average {overlap.mean_ratio:.3g}, largest {overlap.largest_ratio:.3g}"
        possible = f"the target might take {overlap.possible:.0%} of the logged actions"
        facts.append(("Overlap", f"{possible}; action ratios {ratios}"))
        if overlap.possible < 1:
            facts.append(("Following", _following(overlap.following)))
    if report.bounds:
        nmdp, mdp, pooled = (math.sqrt(bound / report.n_episodes) for bound in report.bounds)
        least = f"{nmdp:.3g} for any process, {mdp:.3g} if Markov"
        if math.isfinite(pooled):
            least += f", {pooled:.3g} if also unchanging"
        facts.append(("Bounds", f"the least standard error is about {least}"))
    facts += found
    learners = [f"{part['role']}={part['label']}" for part in report.components if "role" in part]
    split = f"{report.folds} folds"
    if report.repeats > 1:
        split += f" x {report.repeats}"
    facts.append(("Learners", f"{'  '.join(learners)}  ({split}, seed {report.seed})"))
    doubted: dict[str, list[str]] = {}
    for name, result in report.estimates.items():
        if figures := [f"{title} {figure:.3g}" for title, figure in result.diagnostics.items()]:
            facts.append((name, "; ".join(figures)))
        own = [reason for reason in result.reasons if reason not in report.reasons]
        if own and result.verdict != "reliable":
            doubted.setdefault(own[0], []).append(name)
    facts += [("Doubt", f"{', '.join(names)}: {reason}") for reason, names in doubted.items()]
    return facts + [("Note", note) for note in report.notes]


def _following(counts: Sequence[int], most: int = 12) -> str:
    """The episodes that still follow the target, at each step or at some of many."""
    last = next((step for step, count in enumerate(counts) if count == 0), len(counts) - 1)
    steps = sorted({round(k * last / (most - 1)) for k in range(most)})
    shown = ", ".join(f"{step}: {counts[step]:,}" for step in steps)
    return f"episodes that have acted as the target might, by step: {shown}"


def fact_grid(rows: list[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(style="dim", overflow="fold")
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*map(text, row))
    return grid


def text(lines: str, style: str = "") -> Text:
    """Users' names may be in it, so neither markup nor a terminal's own codes take effect."""
    return Text(visible_lines(lines), style)
