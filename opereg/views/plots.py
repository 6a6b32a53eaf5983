"""Charts as matplotlib figures, for `plot()`."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from matplotlib.axes import Axes

from opereg.base.checks import check_choice
from opereg.base.errors import InputError
from opereg.base.text import visible
from opereg.report.report import Report
from opereg.views import curves, forests
from opereg.views.charts import COLOURS, Chart

OF_REPORT: Mapping[str, Callable[[Any], Chart]] = {
    "estimates": forests.estimates,
    "effective_size": curves.effective_size,
    "weights": curves.weights,
    "returns": curves.returns,
    "sensitivity": curves.sensitivity,
    "subgroups": forests.subgroups,
    "by_step": curves.by_step,
}
OF_COMPARISON: Mapping[str, Callable[[Any], Chart]] = {
    "gains": forests.gains,
    "values": forests.values,
    "by_step": curves.by_step,
}
NAME_WIDTH = 32


def plot(result: Any, kind: str | None, ax: Axes | None) -> Any:
    """The axes of one `kind`, or with neither a kind nor axes, a figure of all that there are."""
    kinds = OF_REPORT if isinstance(result, Report) else OF_COMPARISON
    if kind is not None:
        check_choice("kind", kind, *kinds)
    described = [kinds[name](result) for name in ([kind] if kind else kinds)]
    charts = [chart for chart in described if chart.draw]
    if not charts:
        raise InputError(f"there is no {kind} plot. {described[0].caption}")
    if ax is not None:
        return draw(charts[0], ax)
    from matplotlib import pyplot  # it picks a window system, which saving a file does not need

    heights = [1.3 + 0.4 * len(chart.rows) if chart.rows else 3.2 for chart in charts]
    figure = pyplot.figure(figsize=(9, sum(heights)), layout="constrained")
    panels = figure.subplots(len(charts), height_ratios=heights, squeeze=False).ravel()
    axes = [draw(chart, panel) for chart, panel in zip(charts, panels, strict=True)]
    return axes[0] if kind else figure


def draw(chart: Chart, ax: Axes, **legend: Any) -> Axes:
    """The chart with its title, legend and row labels. `legend` goes to `Axes.legend`."""
    assert chart.draw
    if keys := chart.draw(ax):
        # Labels are given outright, since matplotlib hides those that start with an underscore.
        ax.legend(keys, [_name(str(key.get_label())) for key in keys], fontsize="small", **legend)
    if chart.rows:
        places = range(len(chart.rows))
        ax.set_yticks(places, [_name(row.label) for row in chart.rows])
        ax.set_ylim(top=-0.5 - bool(keys))  # a row's room for the legend
        for place, row in enumerate(chart.rows):
            figures = f"   {row.figures}, {row.tag}"
            ax.text(1, place, figures, transform=ax.get_yaxis_transform(), va="center", size=9)
    ax.set_title(visible(chart.title), loc="left", fontweight="bold", parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="x" if chart.rows else "y", color=COLOURS["edge"])
    ax.set_axisbelow(True)
    return ax


def _name(text: str) -> str:
    """On two lines at most, keeping both ends. Between dollar signs it would be mathtext."""
    text = visible(text)
    if len(text) > 2 * NAME_WIDTH:
        text = f"{text[: NAME_WIDTH - 1]}\u2026\n{text[-NAME_WIDTH:]}"
    else:
        text = textwrap.fill(text, NAME_WIDTH)
    return text.replace("$", r"\$")
