"""`opereg benchmark`."""

from pathlib import Path
from typing import Any

import click

from opereg.api.tasks.benchmarking import benchmark
from opereg.cli.estimation import estimation_options, print_result


@click.command("benchmark", context_settings={"show_default": True})
@click.argument("environment", metavar="ENV")
@estimation_options
@click.option(
    "--episodes",
    type=int,
    multiple=True,
    help="A size of log; repeat for more. The default is the environment's own.",
)
@click.option("--repeats", default=20, help="Fresh logs of each size.")
@click.option(
    "--candidates", type=int, metavar="K", help="Also score how well estimators rank K policies."
)
@click.option("--jobs", default=1, help="Worker processes; -1 for one per core.")
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also plot RMSE against episodes, to a .png, .svg or .pdf file.",
)
def command(
    environment: str,
    estimators: tuple[str, ...],
    episodes: tuple[int, ...],
    as_json: bool,
    plot: Path | None,
    **options: Any,
) -> None:
    """Score estimators on fresh logs of a task whose true value is known.

    ENV is a name from `opereg list environments`, with any options: ring:horizon=40,gamma=0.9.
    """
    if plot is not None:
        from opereg.views.rmse_plot import check_path  # it imports matplotlib

        check_path(plot)
    board = benchmark(
        environment, estimators=list(estimators) or None, episodes=episodes or None, **options
    )
    print_result(board, as_json)
    if plot is not None:
        board.plot(plot)
