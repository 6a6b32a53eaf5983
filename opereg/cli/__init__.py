"""The `opereg` command. A subcommand's module is imported only when it runs."""

import importlib
import io
import sys
from typing import Any

import click

from opereg.base.errors import InputError
from opereg.base.text import visible_lines

# The summaries live here so that `opereg --help` imports no subcommand.
_SUBCOMMANDS = {
    "evaluate": ("evaluate", "Estimate a policy's value from logs."),
    "compare": ("compare", "Rank policies, and say whether any is an improvement."),
    "inspect": ("inspection", "Describe logs, and what in them will matter."),
    "convert": ("convert", "Store logs in opereg's Parquet format."),
    "collect": ("collect", "Log episodes from an environment."),
    "benchmark": ("benchmark", "Score estimators on a task with a known value."),
    "list": ("listing", "List the installed components."),
    "show": ("show", "Describe a component and its options."),
    "check": ("check", "Test that a component does what it claims."),
}
_INTERRUPTED = 130


class _BadInput(click.ClickException):
    exit_code = 2


class _LazyGroup(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUBCOMMANDS:
            return None
        module, _ = _SUBCOMMANDS[cmd_name]
        return importlib.import_module(f"opereg.cli.{module}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _SUBCOMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(str(error)) from error
        except click.UsageError as error:  # it may quote names that the shell took from a folder
            raise click.UsageError(visible_lines(error.format_message()), error.ctx) from error
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(_INTERRUPTED)


@click.group(
    "opereg",
    cls=_LazyGroup,
    # Names only, from which click completes and suggests; `get_command` supplies the real ones.
    commands=[click.Command(name) for name in _SUBCOMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="opereg", message="opereg %(version)s")
def main() -> None:
    """Estimate what a policy would earn from logs of another, and how far to trust that."""
    # A symbol that the terminal's encoding lacks must not cost the user a finished result.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
