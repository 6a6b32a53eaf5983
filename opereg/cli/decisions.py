"""The options that turn a result into a decision: a release gate, and the episodes still needed."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import click

from opereg.base.errors import InputError
from opereg.cli.estimation import print_result
from opereg.report.comparison import Comparison
from opereg.report.differences import check_paired
from opereg.report.sizing import Sizing, check_sizable, check_width

NO_IMPROVEMENT = 1
GATE = "--require-improvement"


class DecidingCommand(click.Command):
    """A command with `decision_options`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click's optional values cannot be negative, and would swallow LOGS.
        pairs = pairwise([*args, ""])
        args = [f"{GATE}=0" if it == GATE and not _is_number(after) else it for it, after in pairs]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if ctx.params["margin"] is not None:
            check_paired(ctx.params["interval"], GATE)
        if ctx.params["width"] is not None:
            check_sizable(ctx.params["interval"])
        return super().invoke(ctx)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _width(context: click.Context, option: click.Parameter, width: float | None) -> float | None:
    if width is not None:
        check_width(width)
    return width


def _margin(context: click.Context, option: click.Parameter, margin: float | None) -> float | None:
    if margin is not None and not math.isfinite(margin):
        raise InputError(f"the margin is {margin}. Give a finite number, in the rewards' units.")
    return margin


def decision_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `margin` and `width`, each None unless asked for."""
    gate = click.option(
        GATE,
        "margin",
        type=float,
        metavar="[MARGIN]",
        callback=_margin,
        help="Exit with status 1 unless a policy is shown to beat the logging policy, by more "
        "than MARGIN if given. A negative one allows that much loss.",
    )
    width = click.option(
        "--width",
        type=float,
        callback=_width,
        help="Say how many episodes would narrow an interval to this length.",
    )
    return gate(width(command))


def conclude(result: Any, as_json: bool, margin: float | None, width: float | None) -> None:
    """Print a report or a comparison with the answers asked for, then exit if the gate is shut."""
    lines, extra, passed = [], dict[str, Any](), True
    many = isinstance(result, Comparison)
    if width is not None and many:
        sizings = {name: _sizing(result, name, width) for name in result.ranking}
        subject = "" if result.logged_return is None else "Gain of "
        lines += [f"{subject}{name}: {sizing}" for name, sizing in sizings.items()]
        extra["episodes_for"] = {name: sizing.to_dict() for name, sizing in sizings.items()}
    elif width is not None:
        sizing = result.episodes_for(width)
        lines, extra = [str(sizing)], {"episodes_for": sizing.to_dict()}
    if margin is not None:
        comparison = result if many else Comparison({result.policy: result})
        passing = comparison.improving_by(margin)
        passed = bool(passing)
        lines.append(_gate_line(comparison, passing, margin))
        extra["gate"] = {"margin": margin, "passed": passed, "passing": passing}
    print_result(result, as_json, extra, lines)
    if not passed:
        click.get_current_context().exit(NO_IMPROVEMENT)


def _sizing(comparison: Comparison, name: str, width: float) -> Sizing:
    """For the gain over the logging policy, or where there is none to see, for the value."""
    if comparison.logged_return is None:
        return comparison[name].episodes_for(width)
    return comparison.difference(name).episodes_for(width)


def _gate_line(comparison: Comparison, passing: list[str], margin: float) -> str:
    claim = f"shown to gain more than {margin:g} over the logging policy"
    if margin < 0:
        claim = f"shown to lose less than {-margin:g} against the logging policy"
    name = (passing or comparison.ranking)[0]
    gain = comparison.difference(name)
    evidence = f"The gain of {name} is {gain.interval[0]:.3g} to {gain.interval[1]:.3g}"
    if passing:
        doubt = ", and its verdict is caution" if comparison[name].verdict == "caution" else ""
        return f"Gate passed, as {claim}: {', '.join(passing)}. {evidence}{doubt}."
    doubt = "" if gain.trusted else ", and its estimate is unreliable"
    return f"Gate failed: no policy is {claim}. {evidence}{doubt}."
