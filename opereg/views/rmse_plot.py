"""A benchmark's RMSE against the number of episodes, saved to a file."""

import math
from itertools import cycle
from os import PathLike
from pathlib import Path

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from opereg.api.tasks.scoreboard import Scoreboard
from opereg.base.errors import InputError
from opereg.base.files import atomic_path
from opereg.views import plots
from opereg.views.charts import Chart, set_axis
from opereg.views.scoreboards import BOUND_NAMES, row_name

BOUND_LINES = {"nmdp": ":", "mdp": "--", "pooled": "-."}
HEADROOM = 100
"""A bound this many times the worst RMSE is left off the plot, which it would flatten."""


def check_path(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"cannot plot to {path}. End its name with .png, .svg or .pdf.")
    if not path.parent.is_dir():
        raise InputError(f"cannot plot to {path}: there is no folder {path.parent}. Create it.")


def save(board: Scoreboard, path: str | PathLike[str]) -> None:
    """On log axes, with the efficiency bounds in grey."""
    check_path(Path(path))
    sizes, curves = board.sizes, dict[str, list[float]]()
    for row in board.rows:
        # A log axis has no place for 0 or inf: they leave a gap, as a missing answer does.
        rmse = row.rmse if 0 < row.rmse < math.inf else math.nan
        curves.setdefault(row_name(board, row), []).append(rmse)

    def draw(ax: Axes) -> list[Artist]:
        span = sizes[0] / 1.15, sizes[-1] * 1.15
        set_axis(ax.xaxis, "Episodes", span, log=True)
        ax.set(xticks=sizes, yscale="log")
        for (name, curve), marker in zip(curves.items(), cycle("os^vDPX")):
            ax.plot(sizes, curve, marker=marker, markerfacecolor="none", label=name)
        worst = max((row.rmse for row in board.rows if math.isfinite(row.rmse)), default=math.inf)
        for key, at_one in board.bounds_as_rmse(1).items():
            curve, label = [at_one / math.sqrt(size) for size in span], f"{BOUND_NAMES[key]} bound"
            if 0 < curve[-1] < HEADROOM * worst:
                ax.plot(span, curve, BOUND_LINES[key], color="0.4", label=label)
        low, high = ax.get_ylim()
        set_axis(ax.yaxis, f"RMSE ({board.repeats} logs)", (low, high), log=True)
        if 10 * low < high < 300 * low:  # powers of ten alone would be too few
            ax.locator_params("y", subs=(1, 2, 5))
        return list(ax.lines)

    figure = Figure((7.5, 4.5), 150, layout="constrained")
    chart = Chart(f"{board.name}: true value {board.truth.value:.4g}", "", draw)
    plots.draw(chart, figure.subplots(), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    with atomic_path(path) as temporary:
        figure.savefig(temporary)
