"""The page's charts, drawn with matplotlib."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from opereg.base.checks import check_choice
from opereg.base.errors import InputError, import_extra
from opereg.report.report import Report
from opereg.views import curves, forests
from opereg.views.shapes import COLOURS, Absent, Axis, Chart, Curves, Forest
from opereg.views.terminal import visible

OF_REPORT: Mapping[str, Callable[[Any], Chart]] = {
    "estimates": forests.estimates,
    "effective_size": curves.effective_size,
    "weights": curves.weights,
    "returns": curves.returns,
    "sensitivity": curves.sensitivity,
    "subgroups": forests.subgroups,
}
OF_COMPARISON: Mapping[str, Callable[[Any], Chart]] = {
    "gains": forests.gains,
    "values": forests.values,
}
NAME_WIDTH = 32


def plot(result: Any, kind: str | None, ax: Any) -> Any:
    """The axes of one `kind`, or with neither a kind nor axes, a figure of all that there are."""
    kinds = OF_REPORT if isinstance(result, Report) else OF_COMPARISON
    if kind is not None:
        check_choice("kind", kind, *kinds)
    described = [kinds[name](result) for name in ([kind] if kind else kinds)]
    charts = [chart for chart in described if not isinstance(chart, Absent)]
    if not charts:
        raise InputError(f"there is no {kind} plot. {described[0].caption}")
    if ax is not None:
        return _draw(charts[0], ax)
    heights = [_height(chart) for chart in charts]
    figure = import_extra("matplotlib.pyplot", "plot").figure(
        figsize=(9, sum(heights)), layout="constrained"
    )
    panels = figure.subplots(len(charts), height_ratios=heights, squeeze=False).ravel()
    axes = [_draw(chart, panel) for chart, panel in zip(charts, panels, strict=True)]
    return axes[0] if kind else figure


def _height(chart: Curves | Forest) -> float:
    return 1.3 + 0.4 * len(chart.rows) if isinstance(chart, Forest) else 3.2


def _draw(chart: Curves | Forest, ax: Any) -> Any:
    keys = _forest(chart, ax) if isinstance(chart, Forest) else _curves(chart, ax)
    for rule in chart.rules:
        across = ax.axvline if rule.upright else ax.axhline
        keys.append((across(rule.at, color=_colour(rule.tone), ls="--", lw=1.2), rule.label))
    if keys:
        # Labels are given outright, since matplotlib hides those that start with an underscore.
        handles, labels = zip(*keys, strict=True)
        ax.legend(handles, [*map(_name, labels)], fontsize="small", framealpha=0.8)
    ax.set_title(chart.title, loc="left", fontweight="bold")
    ax.set(xlim=(chart.x.low, chart.x.high))
    _label(ax.xaxis, chart.x)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def _curves(chart: Curves, ax: Any) -> list[tuple[Any, str]]:
    keys = []
    for line in chart.lines:
        dot = "o" if len(line.x) == 1 else None
        keys.append((ax.plot(line.x, line.y, color=_colour(line.tone), marker=dot)[0], line.label))
    for band in chart.bands:
        style = {"color": _colour(band.tone), "alpha": band.opacity, "lw": 0}
        ends = chart.y.clip(band.low), chart.y.clip(band.high)
        keys.append((ax.fill_between(band.x, *ends, **style), band.label))
    ax.set(ylim=(chart.y.low, chart.y.high))
    _label(ax.yaxis, chart.y)
    ax.grid(axis="y", alpha=0.3)
    return keys


def _forest(chart: Forest, ax: Any) -> list[tuple[Any, str]]:
    for place, row in enumerate(chart.rows):
        colour = _colour(row.tone)
        if math.isfinite(row.value):
            ax.plot(chart.x.clip(row.interval), [place, place], color=colour, lw=2)
        if chart.x.holds(row.value):
            ax.plot(row.value, place, "o", color=colour)
        for edge, side in chart.arrows(row):
            ax.plot(edge, place, "<>"[side > 0], color=colour, clip_on=False)
        ax.annotate(
            f"{row.figures}, {row.tag}",
            (1, place),
            (10, 0),
            xycoords=ax.get_yaxis_transform(),
            textcoords="offset points",
            va="center",
            fontsize="small",
        )
    ax.set_yticks(range(len(chart.rows)), [_name(row.label) for row in chart.rows])
    ax.set(ylim=(len(chart.rows) - 0.5, -0.5 - bool(chart.rules)))  # a row's room for the legend
    ax.grid(axis="x", alpha=0.3)
    return []


def _label(target: Any, axis: Axis) -> None:
    target.set_ticks([at for at, _ in axis.ticks], [label for _, label in axis.ticks])
    target.set_label_text(axis.title)


def _name(text: str) -> str:
    """On two lines at most, keeping both ends. Between dollar signs it would be mathtext."""
    text = visible(text)
    if len(text) > 2 * NAME_WIDTH:
        text = f"{text[: NAME_WIDTH - 1]}\u2026\n{text[-NAME_WIDTH:]}"
    else:
        text = textwrap.fill(text, NAME_WIDTH)
    return text.replace("$", r"\$")


def _colour(tone: str) -> str:
    return COLOURS[tone][0]
