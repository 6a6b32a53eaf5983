"""`opereg evaluate`."""

from functools import partial
from typing import Any

import click

from opereg.api.evaluation import evaluate
from opereg.cli.decisions import DecidingCommand
from opereg.cli.evaluating import answer, evaluating_options
from opereg.cli.policies import PolicyChoice, chosen_policy
from opereg.engine.problem import Recipe


@click.command("evaluate", cls=DecidingCommand, context_settings={"show_default": True})
@click.argument("logs")
@click.option(
    "--policy",
    metavar="P",
    help="A model file, a table, module:attribute, file.py:attribute, an action, a rule such as "
    "'age > 60', uniform, or logged for the logging policy itself. By default, the logs' "
    "target_prob_* or target_propensity columns.",
)
@evaluating_options
@click.option("--bounds", is_flag=True, help="Estimate the efficiency bounds too.")
def command(logs: str, policy: str | None, choice: PolicyChoice, **options: Any) -> None:
    """Estimate what a policy would earn, from the LOGS of another."""
    recipe = Recipe(partial(chosen_policy, policy, choice))
    answer(partial(evaluate, logs, recipe), **options)
