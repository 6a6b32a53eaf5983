"""A benchmark's scores as terminal tables and as a plot. Names are never read as markup."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import cycle
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from opereg.base.errors import InputError, import_extra
from opereg.base.files import atomic_path

if TYPE_CHECKING:
    from opereg.api.tasks.scoreboard import Row, Scoreboard
    from opereg.api.tasks.selection import Selection

BOUND_NAMES = {"nmdp": "NMDP", "mdp": "MDP", "pooled": "pooled"}
BOUND_LINES = {"nmdp": ":", "mdp": "--", "pooled": "-."}
SHORTLIST = 3
HEADROOM = 100
"""A bound this many times the worst RMSE is left off the plot, which it would flatten."""


def blocks(board: Scoreboard) -> Iterator[RenderableType]:
    """A heading, then a table for each size."""
    task, (value, stderr) = board.environment, board.truth
    source = f"standard error {stderr:.2g}" if stderr else "exact"
    yield Text.assemble(
        (board.name, "bold cyan"),
        f": true value {value:.5g} ({source}), horizon {task.horizon}, gamma {task.gamma:g}",
    )
    for size in board.sizes:
        rows = [row for row in board.rows if row.episodes == size]
        yield Text(f"\nLogs of {size:,} episodes: {board.repeats}", "bold")
        yield _table(board, rows)
        if bounds := board.bounds_as_rmse(size):
            figures = ", ".join(f"{BOUND_NAMES[key]} {rmse:.3g}" for key, rmse in bounds.items())
            kind = "Efficiency bounds" if board.bounds_exact else "Bounds estimated from one log"
            yield Text(f"{kind}, as RMSE: {figures}")
        if selections := [it for it in board.selections if it.episodes == size]:
            yield from _selection_blocks(board, selections)
        for refusal in dict.fromkeys(row.refusal for row in rows if row.refusal):
            yield Text(f"Some logs were refused: {refusal}", "yellow")
    yield Text("\nWidth and seconds are medians. Estimators run together share their time.", "dim")


def _selection_blocks(board: Scoreboard, rows: list[Selection]) -> Iterator[RenderableType]:
    truths, k = rows[0].truths, min(SHORTLIST, len(board.candidates))
    yield Text(
        f"\nRanking {len(truths)} candidates worth {truths.min():.4g} to {truths.max():.4g}; "
        f"the logging policy is worth {rows[0].logged:.4g}"
    )
    table = _blank_table("Spearman", "Regret@1", f"Regret@{k}", f"SharpeRatio@{k}")
    for row in rows:
        figures = row.spearman, row.regret(1), row.regret(k), row.sharpe_ratio(k)
        table.add_row(Text(_name(board, row)), *(_cell(figure, ".3g") for figure in figures))
    yield table


def _blank_table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Estimator", style="cyan", overflow="fold")
    for header in headers:
        table.add_column(header, justify="right", no_wrap=True)
    return table


def _cell(figure: float, spec: str) -> str:
    return "-" if math.isnan(figure) else format(figure, spec)


def _table(board: Scoreboard, rows: list[Row]) -> Table:
    table = _blank_table("Bias", "RMSE", "Coverage", "Width", "Seconds", "No answer")
    for row in rows:
        formats = [
            (row.bias, "+.3g"),
            (row.rmse, ".3g"),
            (row.coverage, ".0%"),
            (row.width, ".3g"),
            (row.seconds, ".2f"),
            (row.no_answer, "d"),
        ]
        table.add_row(Text(_name(board, row)), *(_cell(*each) for each in formats))
    return table


def _name(board: Scoreboard, row: Row | Selection) -> str:
    return row.estimator if len(board.settings) == 1 else f"{row.estimator} ({row.setting})"


def blank_figure(path: str | PathLike[str]) -> Any:
    """A figure that can be saved at `path`, so that a long run can check that beforehand."""
    figure = import_extra("matplotlib.figure", "plot").Figure((7.5, 4.5), 150, layout="constrained")
    path = Path(path)
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"cannot plot to {path}. End its name with .png, .svg or .pdf.")
    if not path.parent.is_dir():
        raise InputError(f"cannot plot to {path}: there is no folder {path.parent}. Create it.")
    return figure


def save_plot(board: Scoreboard, path: str | PathLike[str]) -> None:
    """RMSE against episodes, on log axes, with the bounds in grey."""
    figure, sizes = blank_figure(path), board.sizes
    axes = figure.subplots()
    axes.set(xscale="log", yscale="log", xlabel="Episodes", ylabel=f"RMSE ({board.repeats} logs)")
    axes.set_title(f"{board.name}: true value {board.truth.value:.4g}", parse_math=False)
    curves: dict[str, list[float]] = {}
    for row in board.rows:
        curves.setdefault(_name(board, row), []).append(_drawable(row.rmse))
    for (name, curve), marker in zip(curves.items(), cycle("os^vDPX")):
        axes.plot(sizes, curve, marker=marker, markerfacecolor="none", label=name)
    worst = max((row.rmse for row in board.rows if math.isfinite(row.rmse)), default=math.inf)
    span = [sizes[0] / 1.15, sizes[-1] * 1.15]
    for key, at_one in board.bounds_as_rmse(1).items():
        curve = [at_one / math.sqrt(size) for size in span]
        if 0 < curve[-1] < HEADROOM * worst:
            axes.plot(span, curve, BOUND_LINES[key], color="0.4", label=f"{BOUND_NAMES[key]} bound")
    axes.set_xlim(span)
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter("{x:g}")
    low, high = axes.get_ylim()
    if high < 300 * low:  # powers of ten alone would leave too few labels
        axes.yaxis.set_minor_formatter(lambda y, _: f"{y:g}" if f"{y:e}"[0] in "235" else "")
    axes.grid(alpha=0.25, which="both")
    for text in figure.legend(loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)
    with atomic_path(path) as temporary:
        figure.savefig(temporary)


def _drawable(rmse: float) -> float:
    """A log axis has no place for 0 or inf: they leave a gap, as a missing answer does."""
    return rmse if 0 < rmse < math.inf else math.nan
