"""The options and the output that `evaluate` and `benchmark` share."""

import json
from collections.abc import Callable
from typing import Any

import click
from rich.console import Console

_OPTIONS = (
    click.option(
        "-e",
        "--estimator",
        "estimators",
        multiple=True,
        metavar="NAME[:k=v]",
        help="An estimator; repeat for more. The first is a report's headline.",
    ),
    click.option("--q", metavar="LEARNER", help="The learner of the value function."),
    click.option("--ratio", metavar="LEARNER", help="The learner of the marginal ratio."),
    click.option(
        "--behavior",
        metavar="LEARNER|P",
        help="The learner of the propensities, or the logging policy.",
    ),
    click.option("--folds", default=5, help="Folds in cross-fitting; 1 for none."),
    click.option("--seed", default=0, help="The same seed gives the same estimates."),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object, not tables."),
)


def estimation_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `as_json`, and the settings that it passes on to `evaluate`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def print_result(result: Any, as_json: bool) -> None:
    """Print a report or a scoreboard to stdout."""
    if as_json:
        click.echo(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    else:
        Console().print(result)
