"""A benchmark's scores as terminal tables. Names are never read as markup."""

from __future__ import annotations

import math
from collections.abc import Iterator

from rich import box
from rich.console import RenderableType, group
from rich.table import Table
from rich.text import Text

from opereg.api.tasks.scoreboard import Row, Scoreboard
from opereg.api.tasks.selection import Selection
from opereg.views.terminal import text

BOUND_NAMES = {"nmdp": "NMDP", "mdp": "MDP", "pooled": "pooled"}
SHORTLIST = 3


@group()
def render(board: Scoreboard) -> Iterator[RenderableType]:
    """A heading, then a table for each size."""
    task, (value, stderr) = board.environment, board.truth
    source = f"standard error {stderr:.2g}" if stderr else "exact"
    yield Text.assemble(
        text(board.name, "bold cyan"),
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
            yield from _selections(board, selections)
        for refusal in dict.fromkeys(row.refusal for row in rows if row.refusal):
            yield text(f"Some logs were refused: {refusal}", "yellow")
    yield Text("\nWidth and seconds are medians. Estimators run together share their time.", "dim")


def _selections(board: Scoreboard, rows: list[Selection]) -> Iterator[RenderableType]:
    truths, k = rows[0].truths, min(SHORTLIST, len(board.candidates))
    yield Text(
        f"\nRanking {len(truths)} candidates worth {truths.min():.4g} to {truths.max():.4g}; "
        f"the logging policy is worth {rows[0].logged:.4g}"
    )
    table = _blank_table("Spearman", "Regret@1", f"Regret@{k}", f"SharpeRatio@{k}")
    for row in rows:
        figures = row.spearman, row.regret(1), row.regret(k), row.sharpe_ratio(k)
        table.add_row(text(row_name(board, row)), *(_cell(figure, ".3g") for figure in figures))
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
        table.add_row(text(row_name(board, row)), *(_cell(*each) for each in formats))
    return table


def row_name(board: Scoreboard, row: Row | Selection) -> str:
    return row.estimator if len(board.settings) == 1 else f"{row.estimator} ({row.setting})"
