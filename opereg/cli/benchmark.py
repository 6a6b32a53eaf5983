"""`opereg benchmark`."""

import json
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from opereg.benchmarking import benchmark
from opereg.scoreboard_views import blank_figure


@click.command("benchmark", context_settings={"show_default": True})
@click.argument("environment", metavar="ENV")
@click.option(
    "-e",
    "--estimator",
    "estimators",
    multiple=True,
    metavar="NAME[:k=v]",
    help="An estimator to score; repeat for more. The default is that of `evaluate`.",
)
@click.option("--q", metavar="LEARNER", help="The learner of the value function.")
@click.option("--ratio", metavar="LEARNER", help="The learner of the marginal ratio.")
@click.option("--behavior", metavar="LEARNER", help="Estimate the propensities with this learner.")
@click.option("--folds", default=5, help="Folds for cross-fitting; 1 for no splitting.")
@click.option(
    "--episodes",
    type=int,
    multiple=True,
    help="A size of log; repeat for more. The default is the environment's own.",
)
@click.option("--repeats", default=20, help="Fresh logs of each size.")
@click.option("--jobs", default=1, help="Worker processes; -1 for one per core.")
@click.option("--seed", default=0, help="Fixes the logs and their folds.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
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
        blank_figure(plot)
    board = benchmark(
        environment, estimators=list(estimators) or None, episodes=episodes or None, **options
    )
    if as_json:
        click.echo(json.dumps(board.to_dict(), indent=2, allow_nan=False))
    else:
        Console().print(board)
    if plot is not None:
        board.plot(plot)
