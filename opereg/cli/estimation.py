"""The options and the output that the estimating commands share."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import click
from rich.console import Console, Group

from opereg.cli.options import together
from opereg.views.terminal import text

# All but `as_json` are settings of `evaluate`.
estimation_options = together(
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


def print_result(
    result: Any, as_json: bool, extra: Mapping[str, Any] | None = None, lines: Sequence[str] = ()
) -> None:
    """Print a result to stdout, with `extra` keys in its JSON or `lines` below its tables."""
    if as_json:
        click.echo(json.dumps({**result.to_dict(), **(extra or {})}, indent=2, allow_nan=False))
    else:
        Console().print(Group(result, *map(text, lines)))
