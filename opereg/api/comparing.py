"""`compare`: several policies on one log. Each gets the report that it would get alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from opereg.api.candidates import Candidate, distinct, gather
from opereg.api.evaluation import reports_of, with_extras
from opereg.api.outcomes import Outcomes, about, check_same_policy
from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.base.memo import Memo
from opereg.engine.problem import Problem, Recipe
from opereg.engine.settings import Settings
from opereg.engine.source import LogSource
from opereg.io.policies import as_policy
from opereg.report.comparison import Comparison
from opereg.report.differences import check_paired
from opereg.report.report import Report


def compare(
    logs: Any,
    policies: Any,
    *,
    outcomes: str | Sequence[str] = (),
    guardrails: Mapping[str, float] | None = None,
    **settings: Any,
) -> Comparison:
    """Evaluate several policies on the same logs, and say which of them is better.

    Args:
        logs: as for `opereg.evaluate`.
        policies: a dict of them by name, a list, or a folder or pattern of their files.
        outcomes: columns of a table that hold further outcomes, each evaluated as the reward is.
        guardrails: by such a column, the rise (positive) or fall (negative) from the logging
            policy's value that a policy must be shown to stay within, to count as an improvement.
        settings: those of `opereg.evaluate`. The first estimator is the one compared, and
            `extras`, which can take far longer than the comparison, go to the `leader` alone.

    Raises:
        InputError: for bad input, or a combination that cannot work.
    """
    chosen, (found, notes) = Settings.of(settings), gather(policies)
    check_paired(chosen.interval, "a comparison")
    further = Outcomes.of(outcomes, guardrails)
    further.check(logs, chosen)
    main = _problems(logs, found, further.settings(chosen))
    others = {}
    for name in further.names:
        with about(name):
            problems = _problems(logs, found, further.settings(chosen, name))
            for ours, theirs in zip(problems, main, strict=True):
                check_same_policy(ours, theirs)
            others[name] = Comparison(_reports(found, problems))
    reports = _reports(found, main)
    comparison = Comparison(reports, tuple(notes), outcomes=others, guardrails=further.guardrails)
    if not chosen.extras:
        return comparison
    leader = comparison.leader
    extended = with_extras(reports[leader], main[list(reports).index(leader)])
    return replace(comparison, reports=reports | {leader: extended})


def _problems(logs: Any, found: Sequence[Candidate], chosen: Settings) -> list[Problem]:
    """One for each candidate. A policy that is given twice has the same one twice."""
    sources = {id(source): _named(name, source) for name, source in found}
    shared = Memo() if len(sources) > 1 else None
    opened = LogSource.open(logs, chosen)
    problems = {key: Problem.of(opened, source, chosen, shared) for key, source in sources.items()}
    return [problems[id(source)] for _, source in found]


def _reports(found: Sequence[Candidate], problems: list[Problem]) -> dict[str, Report]:
    once = list(dict.fromkeys(problems))
    made = dict(zip(once, reports_of([*map(Problem.afresh, once)]), strict=True))
    names = distinct(
        [name or made[it].policy for (name, _), it in zip(found, problems, strict=True)]
    )
    return {name: replace(made[it], policy=name) for name, it in zip(names, problems, strict=True)}


def _named(name: str | None, source: Any) -> Any:
    """The source of a policy that goes by `name`, so that messages say which one is at fault."""

    def make(labels: Array | None, continuous: bool) -> Any:
        try:
            given = source.make(labels, continuous) if isinstance(source, Recipe) else source
            # Not `replace`, since a subclass of a policy may have an `__init__` of its own.
            policy = copy(as_policy(given, labels, continuous))
            object.__setattr__(policy, "name", str(name))
            return policy
        except InputError as error:
            problem = str(error).removeprefix(f"{name}: ")
            raise InputError(f"candidate {name}: {problem}") from error

    return source if not name or source is None else Recipe(make)
