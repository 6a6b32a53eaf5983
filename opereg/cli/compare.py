"""`opereg compare`."""

import glob
import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from opereg.api.candidates import Candidate, Candidates, distinct, expand
from opereg.api.comparing import compare
from opereg.base.errors import InputError
from opereg.base.text import is_number
from opereg.cli.decisions import DecidingCommand
from opereg.cli.evaluating import answer, evaluating_options
from opereg.cli.policies import OF_ONE_FORMAT, PolicyChoice, chosen_policy
from opereg.engine.problem import Recipe
from opereg.io.policies import policy_adapter
from opereg.io.rules import is_rule
from opereg.report.comparison import Comparison


def _guardrails(_context: object, _option: object, items: tuple[str, ...]) -> dict[str, float]:
    limits = {}
    for item in items:
        if not (match := re.fullmatch(r"(.+)=([-+](\d+\.?\d*|\.\d+)(e[-+]?\d+)?)", item)):
            raise InputError(
                f"--guardrail {item!r}: write COLUMN=+X to allow a rise of X, or COLUMN=-X a fall."
            )
        if match[1] in limits:
            raise InputError(f"--guardrail {match[1]} is given twice. Keep one.")
        limits[match[1]] = float(match[2])
    return limits


@click.command("compare", cls=DecidingCommand, context_settings={"show_default": True})
@click.argument("logs")
@click.option(
    "--policy",
    "policies",
    multiple=True,
    required=True,
    metavar="[NAME=]P",
    help="A policy as for evaluate, or a folder or quoted pattern of them; repeat for more.",
)
@click.option(
    "--contrast",
    "contrasts",
    type=(str, str),
    multiple=True,
    metavar="A B",
    help="Give A minus B and A over B, with their own intervals. B may be logged; repeat for more.",
)
@click.option(
    "--outcome",
    "outcomes",
    multiple=True,
    metavar="COLUMN",
    help="A further outcome in the table, to evaluate beside the reward; repeat for more.",
)
@click.option(
    "--guardrail",
    "guardrails",
    multiple=True,
    metavar="COLUMN=+X|-X",
    callback=_guardrails,
    help="An outcome that an improvement must be shown to raise, or lower, by less than X.",
)
@evaluating_options
def command(
    logs: str,
    policies: tuple[str, ...],
    contrasts: tuple[tuple[str, str], ...],
    outcomes: tuple[str, ...],
    guardrails: dict[str, float],
    choice: PolicyChoice,
    **options: Any,
) -> None:
    """Rank policies on the same LOGS, and say whether any beats the logging policy."""
    found, notes = expand(map(_candidate, policies))
    choices = dict.fromkeys((source for _, source in found), choice)
    if not all(map(_has_no_forms, choices)):  # a table beside models is taken as it is
        plain = replace(choice, form=None, temperature=None, frames=None, **_unset(*OF_ONE_FORMAT))
        choices |= dict.fromkeys(filter(_has_no_forms, choices), plain)
    for option, suffix in OF_ONE_FORMAT.items():
        if any(source.lower().endswith(suffix) for source in choices):
            for source in filter(partial(_is_other_file, suffix), choices):
                choices[source] = replace(choices[source], **_unset(option))
    recipes = {source: Recipe(partial(chosen_policy, source, it)) for source, it in choices.items()}
    named = [Candidate(name or source, recipes[source]) for name, source in found]
    names = distinct([str(name) for name, _ in named])
    pairs = [_pair(*contrast, names) for contrast in contrasts]

    def run(**settings: Any) -> Comparison:
        comparison = compare(
            logs, Candidates(named, notes), outcomes=outcomes, guardrails=guardrails, **settings
        )
        for pair in pairs:
            comparison = comparison.with_contrast(*pair)
        return comparison

    answer(run, **options)


def _pair(name: str, other: str, names: list[str]) -> tuple[str, str | None]:
    """Unless a candidate is called so, `logged` stands for the logs' own return."""
    pair = name, None if other == "logged" and other not in names else other
    if unknown := [it for it in pair if it is not None and it not in names]:
        raise InputError(f"--contrast: no policy is called {unknown[0]!r}. Use {', '.join(names)}.")
    return pair


def _has_no_forms(source: str) -> bool:
    path = Path(source).expanduser()
    named = source in ("uniform", "logged") or is_rule(source) or is_number(source)
    return named or (path.is_file() and not hasattr(policy_adapter(path), "forms"))


def _unset(*options: str) -> dict[str, Any]:
    return dict.fromkeys(options)


def _is_other_file(suffix: str, source: str) -> bool:
    return Path(source).expanduser().is_file() and not source.lower().endswith(suffix)


def _candidate(text: str) -> Candidate:
    """NAME=P, unless the whole is a rule, or a path, as checkpoints such as epoch=3.zip are."""
    name, equals, source = text.partition("=")
    if is_rule(text) and (name.endswith(tuple("<>! ")) or source.startswith("=")):
        return Candidate(None, text)
    if not text or (equals and not (name and source)):
        raise InputError(f"--policy {text!r} is incomplete. Give P, or NAME=P.")
    whole = os.path.expanduser(text)
    if not equals or os.path.exists(whole) or os.sep in name or glob.glob(whole):
        return Candidate(None, text)
    return Candidate(name, source)
