"""`opereg collect`: log episodes from an environment."""

from pathlib import Path
from typing import Any

import click

from opereg.api.rollouts.actors import labels_of
from opereg.api.rollouts.collection import action_space_of, collect
from opereg.cli.log_files import check_destination, store
from opereg.cli.policies import PolicyChoice, chosen_policy, policy_options


@click.command("collect")
@click.argument("env")
@click.option(
    "--out",
    required=True,
    metavar="LOGS",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The Parquet file to write.",
)
@click.option(
    "--policy",
    help="A model file, a table, module:attribute, file.py:attribute or uniform. "
    "[default: a registered environment's behaviour policy, else uniform]",
)
@policy_options
@click.option(
    "--episodes",
    type=click.IntRange(min=1),
    help="How many to log. [default: a registered environment's own number, else 1000]",
)
@click.option("--horizon", type=click.IntRange(min=1), help="Cut episodes after this many steps.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
def command(
    env: str,
    out: Path,
    policy: str | None,
    choice: PolicyChoice,
    episodes: int | None,
    horizon: int | None,
    seed: int,
) -> None:
    """Log episodes, with propensities, from ENV: a gymnasium id or a name from `opereg list`."""
    check_destination(out)
    acting: Any = policy
    if choice != PolicyChoice():
        labels = labels_of(action_space_of(env))
        acting = chosen_policy(policy, choice, labels, continuous=labels is None)
    logs = collect(env, acting, episodes, seed, horizon)
    click.echo(f"{store(logs, out)} Mean undiscounted return: {logs.returns().mean():.6g}.")
