"""`opereg evaluate`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from opereg.cli.analyses import analysis_options
from opereg.cli.decisions import DecidingCommand, conclude, decision_options
from opereg.cli.estimation import estimand_options, estimation_options
from opereg.cli.log_files import column_option
from opereg.cli.pages import page_option, with_page
from opereg.cli.policies import PolicyChoice, chosen_policy, policy_options
from opereg.cli.workers import worker_options
from opereg.evaluation import evaluate
from opereg.fitting.study import Recipe


@click.command("evaluate", cls=DecidingCommand, context_settings={"show_default": True})
@click.argument("logs")
@click.option(
    "--policy",
    metavar="P",
    help="A model file, a table, module:attribute, file.py:attribute, or uniform. "
    "By default, the logs' target_prob_* columns.",
)
@policy_options
@estimand_options
@estimation_options
@analysis_options
@decision_options
@page_option
@column_option
@worker_options
@click.option("--bounds", is_flag=True, help="Estimate the efficiency bounds too.")
def command(
    logs: str,
    policy: Any,
    choice: PolicyChoice,
    as_json: bool,
    margin: float | None,
    width: float | None,
    page: Path | None,
    **settings: Any,
) -> None:
    """Estimate what a policy would earn, from the LOGS of another."""
    recipe = Recipe(partial(chosen_policy, policy, choice))
    conclude(with_page(partial(evaluate, logs, recipe), settings, page), as_json, margin, width)
