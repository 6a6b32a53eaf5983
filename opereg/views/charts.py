"""What every chart shares: its record, its colours and its axes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

SCHEMES = {
    "main": ("#2563c9", "#7db0ff"),
    "second": ("#b4531a", "#f2a56b"),
    "third": ("#0b8074", "#55d0c0"),
    "fourth": ("#8347c4", "#c6a1f5"),
    "muted": ("#5c6675", "#a0aab8"),
    "edge": ("#dde2e9", "#323b48"),
    "reliable": ("#18763b", "#5fd088"),
    "caution": ("#946200", "#e9bb4f"),
    "unreliable": ("#c22f2f", "#ff8d85"),
}
"""Each tone's colour on a light and on a dark background."""
COLOURS = {tone: light for tone, (light, _) in SCHEMES.items()}
LABEL_ROOM = 44
"""The characters that fit along an x axis on a phone."""


class Row(NamedTuple):
    """An estimate in a forest plot, with its `figures` in words and a `tag` that its tone marks."""

    label: str
    value: float
    interval: tuple[float, float]
    figures: str
    tag: str
    tone: str


class Chart(NamedTuple):
    """`draw` fills the axes, and returns the legend's artists. If it is None, the caption says why.

    The title, the legend and a forest plot's `rows` hold users' text, so `draw` writes none of
    them: the page sets them as HTML, which wraps, and `plots` adds them to the axes.
    """

    title: str
    caption: str
    draw: Callable[[Axes], Sequence[Artist]] | None = None
    rows: Sequence[Row] = ()


def number(value: float) -> str:
    """A tick's label: no more digits than it has, and an exponent where that is shorter."""
    if value == 0 or 1e-4 <= abs(value) < 1e7:
        return f"{value + 0.0:,.12g}"
    return np.format_float_scientific(value, 11, trim="-", exp_digits=1).replace(".e", "e")


def limits(values: Any) -> tuple[float, float]:
    """An axis's ends, a little beyond the finite `values`."""
    values = np.asarray(values, float)
    values = values[np.abs(values) < 1e300]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    if (size := max(-low, high)) < 1e-200:  # matplotlib takes such a range for none
        return -1.0, 1.0
    margin = size / 10 if high - low <= 1e-9 * size else (high - low) / 20
    return low - margin, high + margin


def set_axis(
    axis: XAxis | YAxis,
    title: str,
    ends: tuple[float, float],
    form: Callable[[float], str] = number,
    log: bool = False,
    integer: bool = False,
) -> None:
    """A few round ticks, labelled by `form`; powers of ten on a `log` axis that spans several."""
    name = axis.axis_name
    axis.axes.set(**{f"{name}scale": "log" if log else "linear", f"{name}lim": ends})
    ticks: Any = MaxNLocator(6, steps=[1, 2, 5, 10], integer=integer)
    if log and ends[1] > 10 * ends[0]:
        ticks = LogLocator(numticks=7)
    elif name == "x" and sum(len(form(at)) for at in ticks.tick_values(*ends)) > LABEL_ROOM:
        ticks.set_params(nbins=3)
    axis.set(major_locator=ticks, minor_locator=NullLocator(), label_text=title)
    axis.set_major_formatter(lambda at, _: form(at))


def rule(across: Callable[..., Artist], at: float, label: str, tone: str = "muted") -> Artist:
    """A dashed reference line. `across` is the axes' `axhline` or `axvline`."""
    return across(at, label=label, color=COLOURS[tone], ls="--", lw=1.3)
