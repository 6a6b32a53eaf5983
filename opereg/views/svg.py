"""Charts for the page. Places are percentages, so shapes stretch while text keeps its size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from opereg.views.markup import tag
from opereg.views.shapes import Axis, Band, Curves, Forest, Line, Row, Rule


def draw(chart: Curves | Forest) -> Element:
    return _forest(chart) if isinstance(chart, Forest) else _curves(chart)


def _curves(chart: Curves) -> Element:
    x, y = chart.x, chart.y
    up = y._replace(low=y.high, high=y.low)

    def points(xs: Any, ys: Any) -> str:
        pairs = zip(_place(x, xs), _place(up, ys), strict=True)
        return " ".join(f"{a:.2f},{b:.2f}" for a, b in pairs)

    shapes = [
        tag(
            f"polygon.{band.tone}",
            points=f"{points(band.x, band.high)} {points(band.x[::-1], band.low[::-1])}",
            fill_opacity=band.opacity,
        )
        for band in chart.bands
    ]
    shapes += [tag(f"polyline.{it.tone}", points=points(it.x, it.y)) for it in chart.lines]
    plot = tag(
        "svg.plot",
        *(_across("grid", up, at, upright=False) for at, _ in y.ticks),
        *(tag("text.left", label, x=-8, y=_percent(up, at)) for at, label in y.ticks),
        tag("svg", *shapes, viewBox="0 0 100 100", preserveAspectRatio="none"),
        *(
            tag(f"circle.{it.tone}", cx=_percent(x, it.x[0]), cy=_percent(up, it.y[0]), r=4)
            for it in chart.lines
            if len(it.x) == 1
        ),
        *(
            _across(f"rule.{it.tone}", x if it.upright else up, it.at, it.upright)
            for it in chart.rules
        ),
        role="img",
        aria_label=f"{y.title}, by {x.title.lower()}",
    )
    room = max(len(label) for _, label in y.ticks) + 1
    frame = tag("div.frame", plot, _axis(x), style=f"margin-left:{room}ch")
    keys = _legend([*chart.lines, *chart.bands, *chart.rules])
    return tag("div.chart", tag("div.unit", y.title), frame, keys)


def _forest(chart: Forest) -> Element:
    rows = [
        tag(
            "div.row",
            tag("div.name", row.label),
            _bar(chart, row),
            tag("div.figures", tag("span", row.figures), tag(f"span.tag.{row.tone}", row.tag)),
        )
        for row in chart.rows
    ]
    foot = tag("div.row.foot", tag("div.scale", _axis(chart.x), _legend(chart.rules)))
    return tag("div.chart.forest", *rows, foot)


def _bar(chart: Forest, row: Row) -> Element:
    x = chart.x
    marks = [_across("grid", x, at) for at, _ in x.ticks]
    marks += [_across(f"rule.{rule.tone}", x, rule.at) for rule in chart.rules]
    if math.isfinite(row.value):
        low, high = (_percent(x, end) for end in row.interval)
        marks.append(tag(f"line.span.{row.tone}", x1=low, x2=high, y1="50%", y2="50%"))
    for edge, side in chart.arrows(row):
        head = tag(f"path.arrow.{row.tone}", d=f"M{3 * side},0l{-10 * side},-6v12z")
        marks.append(tag("svg", head, x=_percent(x, edge), y="50%"))
    if x.holds(row.value):
        marks.append(tag(f"circle.{row.tone}", cx=_percent(x, row.value), cy="50%", r=4.5))
    return tag("div.bar", tag("svg", *marks, aria_hidden="true"))


def _axis(x: Axis) -> Element:
    # Long labels would collide on a narrow screen.
    crowded = sum(len(label) + 2 for _, label in x.ticks) > 40
    ticks = [
        mark
        for at, label in x.ticks[:: 1 + crowded]
        for place in [_percent(x, at)]
        for mark in (tag("line", x1=place, x2=place, y2=4), tag("text", label, x=place, y=18))
    ]
    line = tag("svg.axis", tag("line", x2="100%"), *ticks, aria_hidden="true")
    return tag("div", line, tag("div.unit.centred", x.title))


def _legend(marks: Sequence[Line | Band | Rule]) -> Element:
    keys = []
    for mark in marks:
        if isinstance(mark, Band):
            key = tag(f"rect.{mark.tone}", width=18, height=12, fill_opacity=mark.opacity)
        elif isinstance(mark, Line):
            key = tag(f"polyline.{mark.tone}", points="0,6 18,6")
        else:
            ends = {"x1": 9, "x2": 9, "y2": 12} if mark.upright else {"x2": 18, "y1": 6, "y2": 6}
            key = tag(f"line.rule.{mark.tone}", **ends)
        keys.append(tag("span", tag("svg", key, aria_hidden="true"), mark.label))
    return tag("div.legend", *keys)


def _across(classes: str, axis: Axis, at: float, upright: bool = True) -> Element:
    place = _percent(axis, at)
    if upright:
        return tag(f"line.{classes}", x1=place, x2=place, y2="100%")
    return tag(f"line.{classes}", y1=place, y2=place, x2="100%")


def _place(axis: Axis, values: Any) -> Any:
    with np.errstate(over="ignore"):
        return 100 * np.clip((np.asarray(values) - axis.low) / (axis.high - axis.low), 0, 1)


def _percent(axis: Axis, value: float) -> str:
    return f"{_place(axis, value) + 0.0:.2f}%"
