"""The forest plots: of estimators, subgroups, policies, and gains over the logging policy."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from opereg.analyses.results import Subgroup
from opereg.report.comparison import Comparison
from opereg.report.differences import NO_BASELINE, Difference
from opereg.report.report import Report, Result
from opereg.report.wording import digits
from opereg.views.charts import COLOURS, Chart, Row, limits, rule, set_axis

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
        return Chart(title, "No groups were asked for. Give --by, or by= in Python.")
    rows = [
        _row(f"{label} ({it.share:.0%} of episodes)", it, it.verdict, it.verdict)
        for label, it in report.subgroups.items()
    ]
    caption = f"Episodes are grouped by {report.subgroups.by}."
    return _forest(title, caption, RETURN, rows, {})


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
        return Chart(title, f"No gain can be given: {NO_BASELINE}")
    tags = {1: ("better", "reliable"), 0: ("cannot tell", "muted"), -1: ("worse", "unreliable")}
    rows = [
        _row(name, gain, *(tags[gain.sign] if gain.trusted else ("unreliable", "muted")))
        for name in comparison.ranking
        for gain in [comparison.gain(name)]
    ]
    caption = (
        "A policy is shown to be better only if its whole bar lies right of the dashed line. The "
        f"bars are wide enough that all hold together with {comparison.level * 100:g}% confidence."
    )
    unit = f"{'Drop' if comparison.first.minimize else 'Gain'} in return per episode"
    return _forest(title, caption, unit, rows, {"no gain": 0.0})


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


def _logged(report: Report) -> dict[str, float]:
    logged = report.logged_return
    return {} if logged is None else {f"the logging policy ({logged:.4g})": logged}


def _forest(
    title: str, caption: str, unit: str, rows: Sequence[Row], references: dict[str, float]
) -> Chart:
    def points(rows: Sequence[Row]) -> list[float]:
        return [at for row in rows for at in (row.value, *row.interval) if math.isfinite(at)]

    # An outlying estimate must not squeeze the sound ones into a dot.
    every, sound = points(rows), points([row for row in rows if row.tag != "unreliable"])
    core = [*(sound or every), *references.values()]
    reach = 2 * np.ptp(core) if core else 0
    left, right = limits(
        core + [at for at in every if min(core) - reach <= at <= max(core) + reach]
    )
    if any(row.interval[0] < left or row.interval[1] > right for row in rows):
        caption += " An arrow marks an interval that runs off the chart, or has no end."

    def draw(ax: Axes) -> list[Artist]:
        set_axis(ax.xaxis, unit, (left, right))
        ax.set(ylim=(len(rows) - 0.5, -0.5), yticks=[])
        for y, row in enumerate(rows):
            (low, high), colour = row.interval, COLOURS[row.tone]
            if math.isfinite(row.value):
                ax.plot(np.clip(row.interval, left, right), [y, y], solid_capstyle="butt", c=colour)
            dot = row.value, "o", left <= row.value <= right
            for x, marker, shown in dot, (left, "<", low < left), (right, ">", high > right):
                if shown:
                    ax.plot(x, y, marker, markersize=8, c=colour, clip_on=False)
        return [rule(ax.axvline, at, label) for label, at in references.items()]

    return Chart(title, caption, draw, rows)
