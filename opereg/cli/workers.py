"""The options that say who does the work: this machine's cores, or a Dask cluster."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from opereg.base.errors import InputError, import_extra

PATIENCE = 10
"""The seconds to wait for a scheduler."""


def worker_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `n_jobs`, and a `client` that is open while it runs."""

    @click.option(
        "--jobs", "n_jobs", default=1, help="Workers on this machine; -1 for one per core."
    )
    @click.option(
        "--scheduler", metavar="ADDRESS", help="A Dask scheduler, whose workers read the logs."
    )
    @wraps(command)
    def connected(scheduler: str | None, **given: Any) -> None:
        if scheduler is None:
            return command(**given)
        distributed = import_extra("distributed", "dask")
        try:
            client = distributed.Client(scheduler, timeout=PATIENCE, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers at {scheduler} ({error}). Check the address."
            ) from error
        with client:
            return command(client=client, **given)

    return connected
