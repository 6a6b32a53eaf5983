"""A chart in the page: matplotlib's SVG, made to fit any width and either colour scheme."""

import io
import re
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import matplotlib.style
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from opereg.views.charts import COLOURS, Chart
from opereg.views.markup import tag

SIZE = 400
"""The side of the square in which a chart is drawn, in points, before the page stretches it."""
STYLE = {
    "svg.fonttype": "none",
    "font.size": 12,
    "lines.linewidth": 2,
    "grid.color": COLOURS["edge"],
    "ytick.left": False,
    "ytick.alignment": "baseline",
    **dict.fromkeys(["axes.edgecolor", "xtick.color"], COLOURS["muted"]),
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
    "axes.axisbelow": True,
}
TONES = {colour: f"var(--{tone})" for tone, colour in COLOURS.items()}


def inline(chart: Chart) -> Element:
    """The axes as SVG, between their titles, legend and row labels as HTML."""
    assert chart.draw
    with matplotlib.style.context(["default", STYLE]):
        figure = Figure((SIZE / 72, SIZE / 72), frameon=False)
        ax = figure.add_axes((0, 0, 1, 1), facecolor="none")
        keys, x_title, y_title = chart.draw(ax), ax.get_xlabel(), ax.get_ylabel()
        ax.set(xlabel="", ylabel="")
        ax.grid(axis="x" if chart.rows else "y")
        FigureCanvasSVG(figure).print_svg(source := io.StringIO())
    marks = _stretchable(source.getvalue())
    below = tag("div.below", tag("div.unit", x_title), tag("div.legend", *map(_key, keys)))
    if chart.rows:
        rows = (
            tag(
                "div.row",
                tag("div.name", it.label),
                tag("div.figures", tag("span", it.figures), tag(f"span.tag.{it.tone}", it.tag)),
            )
            for it in chart.rows
        )
        bars = tag("div.bars", tag("svg", *marks, aria_hidden="true"))
        return tag("div.chart.forest", *rows, bars, below, style=f"--rows: {len(chart.rows)}")
    plot = tag("svg.plot", *marks, role="img", aria_label=f"{y_title}, by {x_title.lower()}")
    room = 1 + max(len(mark.text or "") for mark in marks if mark.get("text-anchor") == "end")
    frame = tag("div.frame", plot, below, style=f"margin-left: {room}ch")
    return tag("div.chart", tag("div.unit", y_title), frame)


def _stretchable(source: str) -> list[Element]:
    """The SVG's marks, so placed that paths stretch while text and markers keep their size."""
    root = fromstring(re.sub("|".join(TONES), lambda found: TONES[found[0]], source))
    paths = tag("svg", viewBox=f"0 0 {SIZE} {SIZE}", preserveAspectRatio="none")
    marks = [paths]
    for node in root.iterfind(".//{*}g/*"):
        kind, style = node.tag.partition("}")[2], node.get("style", "")
        if kind == "path":
            paths.append(tag("path", d=_rounded(node), style=style))
        elif kind == "use":
            name = node.attrib["{http://www.w3.org/1999/xlink}href"].removeprefix("#")
            marker = tag("path", d=_rounded(root.findall(f".//*[@id='{name}']")[0]), style=style)
            marks.append(tag("svg", marker, **_place(node)))
        elif kind == "text":
            anchor = re.findall(r"text-anchor: (\w+)", style)[0]
            marks.append(tag("text", node.text, text_anchor=anchor, **_place(node)))
    return marks


def _place(node: Element) -> dict[str, str]:
    """A percentage of the axes, and for a label outside them, the rest of the way in pixels."""
    place = {}
    for name in "xy":
        at = float(node.attrib[name])
        inside = min(max(at, 0), SIZE)
        place[name] = f"{inside / SIZE:.2%}"
        if at != inside:
            place[f"d{name}"] = f"{at - inside:.0f}"
    return place


def _rounded(path: Element) -> str:
    """To a tenth of a point, which keeps the page small."""
    return re.sub(r"(?<=\.\d)\d+|\s+(?=[A-Za-z]|$)|(?<=[A-Z]) ", "", path.get("d", ""))


def _key(artist: Any) -> Element:
    """The legend's entry for a line or a patch."""
    if isinstance(artist, Patch):
        colour = TONES[matplotlib.colors.to_hex(artist.get_facecolor())]
        key = tag("i.band", style=f"background: {colour}; opacity: {artist.get_alpha()}")
    else:
        upright = artist.get_transform() is artist.axes.get_xaxis_transform("grid")
        kind = ".upright" if upright else ".dashed" if artist.is_dashed() else ""
        key = tag(f"i{kind}", style=f"color: {TONES[artist.get_color()]}")
    return tag("span", key, str(artist.get_label()))
