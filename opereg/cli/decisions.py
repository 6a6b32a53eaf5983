"""From a result to a decision: a release gate, and the episodes still needed."""

from itertools import pairwise
from typing import Any

import click

from opereg.base.text import is_number
from opereg.cli.estimation import print_result
from opereg.report.comparison import Comparison
from opereg.report.sizing import Sizing

NO_IMPROVEMENT = 1
GATE = "--require-improvement"


class DecidingCommand(click.Command):
    """A command on which the gate may be given without its margin."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click's optional values cannot be negative, and would swallow LOGS.
        pairs = pairwise([*args, ""])
        args = [f"{GATE}=0" if it == GATE and not is_number(after) else it for it, after in pairs]
        return super().parse_args(ctx, args)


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
    claim += " within the guardrails" * bool(comparison.guardrails)
    name = comparison.leader if comparison.leader in passing or not passing else passing[0]
    gain = comparison.gain(name)
    evidence = f"The gain of {name} is {gain.interval[0]:.3g} to {gain.interval[1]:.3g}"
    if passing:
        doubt = ", and its verdict is caution" if comparison[name].verdict == "caution" else ""
        return f"Gate passed, as {claim}: {', '.join(passing)}. {evidence}{doubt}."
    if held_back := comparison.held_back(margin):
        return f"Gate failed.{held_back}"
    doubt = "" if gain.trusted else ", and its estimate is unreliable"
    return f"Gate failed: no policy is {claim}. {evidence}{doubt}."
