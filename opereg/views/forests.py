"""The forest plots: of estimators, subgroups, policies, and gains over the logging policy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from opereg.analyses.results import Subgroup
from opereg.report.differences import NO_BASELINE, Difference
from opereg.report.report import Report, Result
from opereg.views.shapes import Absent, Axis, Chart, Forest, Row, Rule
from opereg.views.terminal import digits

if TYPE_CHECKING:
    from opereg.report.comparison import Comparison

RETURN = "Expected return per episode"


def estimates(report: Report) -> Chart:
    rows = [_row(name, it, it.verdict, it.verdict) for name, it in report.estimates.items()]
    caption = (
        "The dot is the estimate. The bar, its interval, is meant to hold the true value with "
        f"{report.level * 100:g}% confidence."
    )
    if len(rows) > 1:
        caption += " Each row is another method on the same logs; the first gives the answer."
    return _forest("What the policy would earn", caption, RETURN, rows, _logged(report))


def subgroups(report: Report) -> Chart:
    title = "Value by group"
    if report.subgroups is None:
        return Absent(title, "No groups were asked for. Give --by, or by= in Python.")
    rows = [
        _row(f"{label} ({it.share:.0%} of episodes)", it, it.verdict, it.verdict)
        for label, it in report.subgroups.items()
    ]
    caption = f"Episodes are grouped by {report.subgroups.by}."
    return _forest(title, caption, RETURN, rows, [])


def values(comparison: Comparison) -> Chart:
    reports = [(name, comparison[name]) for name in comparison.ranking]
    rows = [_row(name, it[it.estimator], it.verdict, it.verdict) for name, it in reports]
    caption = (
        "Best first, where an uncertain estimate counts for less than it says. The dot is the "
        f"estimate, and the bar is its own {comparison.level * 100:g}% interval."
    )
    return _forest("What each policy would earn", caption, RETURN, rows, _logged(comparison.first))


def gains(comparison: Comparison) -> Chart:
    title = "Gain over the logging policy"
    if comparison.logged_return is None:
        return Absent(title, f"No gain can be given: {NO_BASELINE}")
    tags = {1: ("better", "reliable"), 0: ("cannot tell", "muted"), -1: ("worse", "unreliable")}
    rows = [
        _row(name, gain, *(tags[gain.sign] if gain.trusted else ("unreliable", "muted")))
        for name in comparison.ranking
        for gain in [comparison.difference(name)]
    ]
    caption = (
        "A policy is shown to be better only if its whole bar lies right of the dashed line. The "
        f"bars are wide enough that all hold together with {comparison.level * 100:g}% confidence."
    )
    return _forest(title, caption, "Gain in return per episode", rows, [Rule("no gain", 0.0)])


def in_words(result: Result | Difference | Subgroup) -> tuple[str, str]:
    """The value and its interval, with words in place of infinities."""
    value, interval, _ = digits(result)
    if result.interval == (-math.inf, math.inf):
        return value, "unbounded"
    return value, interval.replace("-inf", "no limit").replace("inf", "no limit")


def _row(label: str, result: Result | Difference | Subgroup, tag: str, tone: str) -> Row:
    value, interval = in_words(result)
    figures = f"{value} ({interval})" if math.isfinite(result.value) else value
    return Row(label, result.value, result.interval, figures, tag, tone)


def _logged(report: Report) -> list[Rule]:
    logged = report.logged_return
    return [] if logged is None else [Rule(f"the logging policy ({logged:.4g})", logged)]


def _forest(title: str, caption: str, unit: str, rows: Sequence[Row], rules: list[Rule]) -> Forest:
    def points(keep: Callable[[Row], bool]) -> list[float]:
        found = [point for row in rows if keep(row) for point in (row.value, *row.interval)]
        return list(filter(math.isfinite, found))

    # One wild estimate must not squeeze the sound ones into a dot.
    every = points(lambda row: True)
    core = [*(points(lambda row: row.tag != "unreliable") or every), *(it.at for it in rules)]
    reach = 2 * np.ptp(core) if core else 0
    near = [point for point in every if min(core) - reach <= point <= max(core) + reach]
    forest = Forest(title, caption, Axis.around(unit, core + near), rows, rules)
    if any(map(forest.arrows, rows)):
        caption += " An arrow marks an interval that runs off the chart, or has no end."
    return Forest(title, caption, forest.x, rows, rules)
