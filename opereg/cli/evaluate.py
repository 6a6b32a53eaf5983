"""`opereg evaluate`."""

from typing import Any

import click

from opereg.cli.estimation import estimation_options, print_result
from opereg.cli.log_files import column_option
from opereg.errors import InputError
from opereg.evaluation import evaluate
from opereg.exploration import with_exploration
from opereg.loading import load
from opereg.sampling import policy_for


@click.command("evaluate", context_settings={"show_default": True})
@click.argument("logs")
@click.option(
    "--policy",
    metavar="P",
    help="A model file, a table, module:attribute, file.py:attribute, or uniform. "
    "By default, the logs' target_prob_* columns.",
)
@click.option("--epsilon", type=float, help="Mix the policy with uniform actions by this weight.")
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
    epsilon: float | None,
    columns: dict[str, str],
    as_json: bool,
    **settings: Any,
) -> None:
    """Estimate what a policy would earn, from the LOGS of another."""
    trajectories = load(logs, columns)
    if epsilon is not None:
        if policy is None:
            raise InputError("--epsilon changes a policy. Give one with --policy.")
        policy = with_exploration(policy_for(trajectories, policy), epsilon)
    print_result(evaluate(trajectories, policy, **settings), as_json)
