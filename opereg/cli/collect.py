"""`opereg collect`: log episodes from an environment."""

import re
from pathlib import Path

import click
import gymnasium

from opereg import registry
from opereg.cli.log_files import check_destination, store
from opereg.collection import collect
from opereg.trajectories import Trajectories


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
@click.option(
    "--episodes",
    type=click.IntRange(min=1),
    help="How many to log. [default: a registered environment's own number, else 1000]",
)
@click.option("--horizon", type=click.IntRange(min=1), help="Cut episodes after this many steps.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
def command(
    env: str, out: Path, policy: str | None, episodes: int | None, horizon: int | None, seed: int
) -> None:
    """Log episodes, with propensities, from ENV: a gymnasium id or a name from `opereg list`."""
    check_destination(out)
    logs = _collect(env, policy, episodes, horizon, seed)
    click.echo(f"{store(logs, out)} Mean undiscounted return: {logs.returns().mean():.6g}.")


def _collect(
    env: str, policy: str | None, episodes: int | None, horizon: int | None, seed: int
) -> Trajectories:
    if _is_gymnasium_id(env):
        return collect(env, policy or "uniform", episodes or 1000, seed, horizon)
    if horizon is not None:
        env += f"{',' if ':' in env else ':'}horizon={horizon}"
    task = registry.component("environment", env)
    return task.collect(episodes or task.episodes, seed, policy=policy)


def _is_gymnasium_id(env: str) -> bool:
    """Whether `env` has a version or is a name that gymnasium knows, and is not one of ours."""
    name = env.partition(":")[0]
    if any(name in (entry.name, entry.full_name) for entry in registry.specs("environment")):
        return False
    known = {spec.name for spec in gymnasium.registry.values()}
    return env in known or re.search(r"-v\d+$", env) is not None
