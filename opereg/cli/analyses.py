"""The options that ask for more than the value."""

import click

from opereg.cli.options import together
from opereg.engine.settings import INTERVALS

analysis_options = together(
    click.option("--risk", is_flag=True, help="Estimate quantiles and CVaR of the return too."),
    click.option(
        "--threshold",
        type=float,
        metavar="X",
        help="A return that matters: the chance below it, and a reference for --sensitivity.",
    ),
    click.option(
        "--by",
        metavar="COLUMN",
        help="Give the value by this column of the initial observation: its name or number.",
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
        help="The least and greatest possible return, for bernstein and betting.",
    ),
    click.option("--resamples", default=200, help="Refits in the bootstrap."),
)
