"""`opereg evaluate`."""

from typing import Any

import click

from opereg.actions import known_actions
from opereg.cli.estimation import estimation_options, print_result
from opereg.cli.log_files import column_option
from opereg.cli.policies import PolicyChoice, chosen_policy, policy_options
from opereg.evaluation import evaluate
from opereg.loading import load


@click.command("evaluate", context_settings={"show_default": True})
@click.argument("logs")
@click.option(
    "--policy",
    metavar="P",
    help="A model file, a table, module:attribute, file.py:attribute, or uniform. "
    "By default, the logs' target_prob_* columns.",
)
@policy_options
@click.option("--gamma", type=float, default=1.0, help="The discount.")
@click.option("--horizon", type=float, help="Steps to count, or inf. By default, the time limit.")
@estimation_options
@column_option
@click.option("--repeats", default=1, help="Splits into folds to average over.")
@click.option("--level", default=0.95, help="The intervals' coverage.")
@click.option("--bounds", is_flag=True, help="Estimate the efficiency bounds too.")
def command(
    logs: str,
    policy: Any,
    choice: PolicyChoice,
    columns: dict[str, str],
    as_json: bool,
    **settings: Any,
) -> None:
    """Estimate what a policy would earn, from the LOGS of another."""
    trajectories = load(logs, columns)
    labels = known_actions(trajectories) if policy and trajectories.discrete else None
    policy = chosen_policy(policy, choice, labels, not trajectories.discrete)
    print_result(evaluate(trajectories, policy, **settings), as_json)
