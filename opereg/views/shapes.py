"""Charts as plain data. Coordinates are linear: a logarithmic axis holds logarithms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opereg.base.arrays import Array

COLOURS = {
    "main": ("#2563c9", "#7db0ff"),
    "second": ("#b4531a", "#f2a56b"),
    "third": ("#0b8074", "#55d0c0"),
    "fourth": ("#8347c4", "#c6a1f5"),
    "muted": ("#5c6675", "#a0aab8"),
    "reliable": ("#18763b", "#5fd088"),
    "caution": ("#946200", "#e9bb4f"),
    "unreliable": ("#c22f2f", "#ff8d85"),
}
"""Each tone on a light and on a dark ground."""
SERIES = ("main", "second", "third", "fourth")


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def around(cls, title: str, values: Any, pad: float = 0.05, least_step: float = 0) -> Axis:
        """Wide enough for the finite `values`, with at most six round ticks."""
        values = np.asarray(values, float)
        values = values[np.abs(values) < 1e300]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
        size = max(abs(low), abs(high))
        if size <= 1e-300:  # a tick's step must not underflow
            size = 0.0
        flat = not size or high - low <= 1e-9 * size
        margin = max(size / 10 or 1.0, least_step) if flat else pad * (high - low)
        low, high = low - margin, high + margin
        rough = max((high - low) / 5.5, least_step)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * k for k in (1, 2, 5, 10) if unit * k >= rough)
        ticks = step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        return cls(title, low, high, [(tick, number(tick + 0.0)) for tick in ticks.tolist()])

    @classmethod
    def of_powers(cls, title: str, powers: Any, suffix: str = "") -> Axis:
        """For values given as powers of ten."""
        axis = cls.around(title, [np.floor(np.min(powers)), np.ceil(np.max(powers))], 0.02, 1)
        return axis._replace(ticks=[(at, number(10**at) + suffix) for at, _ in axis.ticks])

    @classmethod
    def of_shares(cls, title: str, most: float) -> Axis:
        axis = cls.around(title, [0, most], 0)
        return axis._replace(ticks=[(at, f"{at:.0%}") for at, _ in axis.ticks])

    def clip(self, values: Any) -> Array:
        return np.clip(values, self.low, self.high)

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


class Line(NamedTuple):
    """A single point is drawn as a dot."""

    label: str
    x: Array
    y: Array
    tone: str = "main"


class Band(NamedTuple):
    label: str
    x: Array
    low: Array
    high: Array
    opacity: float = 0.2
    tone: str = "main"


class Rule(NamedTuple):
    """A dashed line across the chart, `upright` at an x or else level at a y."""

    label: str
    at: float
    upright: bool = True
    tone: str = "muted"


class Row(NamedTuple):
    """An estimate in a forest plot, with its `figures` in words and a `tag` that its tone marks."""

    label: str
    value: float
    interval: tuple[float, float]
    figures: str
    tag: str
    tone: str


@dataclass(frozen=True, eq=False)
class Curves:
    title: str
    caption: str
    x: Axis
    y: Axis
    lines: Sequence[Line] = ()
    bands: Sequence[Band] = ()
    rules: Sequence[Rule] = ()


@dataclass(frozen=True, eq=False)
class Forest:
    title: str
    caption: str
    x: Axis
    rows: Sequence[Row]
    rules: Sequence[Rule] = ()

    def arrows(self, row: Row) -> list[tuple[float, int]]:
        """The edges past which a row's interval runs, each with its direction."""
        low, high = row.interval
        left = [(self.x.low, -1)] if low < self.x.low else []
        right = [(self.x.high, 1)] if high > self.x.high else []
        return left + right


class Absent(NamedTuple):
    """A chart that cannot be drawn. The caption says why."""

    title: str
    caption: str


Chart = Curves | Forest | Absent


def number(value: float) -> str:
    """A tick's label: no more digits than it has, and an exponent where that is shorter."""
    if value == 0 or 1e-4 <= abs(value) < 1e7:
        return f"{value:,.12g}"
    return np.format_float_scientific(value, 11, trim="-", exp_digits=1).replace(".e", "e")
