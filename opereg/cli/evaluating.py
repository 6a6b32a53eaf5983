"""What `evaluate` and `compare` share: their options, and the way from those to an answer."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import click

from opereg.base.checks import check_number
from opereg.base.errors import InputError, import_extra
from opereg.cli.decisions import GATE, conclude
from opereg.cli.estimation import estimation_options
from opereg.cli.log_files import column_option
from opereg.cli.options import together
from opereg.cli.pages import destination, with_page
from opereg.cli.policies import policy_options
from opereg.engine.settings import INTERVALS
from opereg.report.differences import check_paired
from opereg.report.sizing import check_sizable, check_width

PATIENCE = 10
"""The seconds to wait for a scheduler."""

evaluating_options = together(
    policy_options,
    click.option("--gamma", type=float, default=1.0, help="The discount."),
    click.option(
        "--horizon", type=float, help="Steps to count, or inf. By default, the time limit."
    ),
    click.option("--minimize", is_flag=True, help="Lower is better, as for a cost or a risk."),
    click.option("--repeats", default=1, help="Splits into folds to average over."),
    click.option("--level", default=0.95, help="The intervals' coverage."),
    estimation_options,
    click.option("--censoring", metavar="LEARNER", help="The learner of who stays in the logs."),
    click.option(
        "--action-features", metavar="FILE", help="A table with a row of features for each action."
    ),
    click.option("--risk", is_flag=True, help="Estimate quantiles and CVaR of the return too."),
    click.option(
        "--threshold",
        type=float,
        metavar="X",
        help="A return that matters: the chance of worse, and a reference for --sensitivity.",
    ),
    click.option(
        "--by",
        metavar="COLUMN",
        help="Give the value by this column of the initial observation: its name or number.",
    ),
    click.option(
        "--by-step", is_flag=True, help="Give the value so far at each step, with a band."
    ),
    click.option("--sensitivity", is_flag=True, help="Bound the value under hidden confounding."),
    click.option(
        "--analysis",
        "analyses",
        multiple=True,
        metavar="NAME",
        help="A further analysis, from `opereg list analyses`; repeat for more.",
    ),
    click.option(
        "--interval", type=click.Choice(INTERVALS), default="normal", help="How intervals are made."
    ),
    click.option(
        "--return-range",
        type=(float, float),
        metavar="LO HI",
        help="The least and greatest possible return, for bernstein, betting and likelihood.",
    ),
    click.option("--resamples", default=200, help="Refits in the bootstrap."),
    click.option(
        GATE,
        "margin",
        type=float,
        metavar="[MARGIN]",
        help="Exit with status 1 unless a policy is shown to beat the logging policy, by more "
        "than MARGIN if given. A negative one allows that much loss.",
    ),
    click.option(
        "--width", type=float, help="Say how many episodes would narrow an interval to this length."
    ),
    click.option(
        "--html",
        metavar="FILE",
        help="Write a page to share too, with risk and sensitivity where they can run.",
    ),
    column_option,
    click.option(
        "--jobs", "n_jobs", default=1, help="Workers on this machine; -1 for one per core."
    ),
    click.option(
        "--scheduler", metavar="ADDRESS", help="A Dask scheduler, whose workers read the logs."
    ),
)


def answer(
    run: Callable[..., Any],
    as_json: bool,
    margin: float | None,
    width: float | None,
    html: str | None,
    scheduler: str | None,
    **settings: Any,
) -> None:
    """Refuse what cannot be answered, before the long work; then run and print the result."""
    if margin is not None:
        check_number("the margin", margin)
        check_paired(settings["interval"], GATE)
    if width is not None:
        check_width(width)
        check_sizable(settings["interval"])
    page = None if html is None else destination(html)
    with nullcontext() if scheduler is None else _connect(scheduler) as client:
        result = with_page(run, {**settings, "client": client}, page)
    conclude(result, as_json, margin, width)


def _connect(scheduler: str) -> AbstractContextManager[Any]:
    distributed = import_extra("distributed", "dask")
    try:
        return distributed.Client(scheduler, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {scheduler} ({error}). Check the address."
        ) from error
