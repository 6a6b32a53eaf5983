"""`compare`: several policies on one log. Each gets the report that it would get alone."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

from opereg.api.candidates import distinct, gather
from opereg.api.evaluation import reports_of, with_extras
from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.base.memo import Memo
from opereg.engine.problem import Problem, Recipe
from opereg.engine.settings import Settings
from opereg.engine.source import LogSource
from opereg.io.policies import as_policy
from opereg.report.comparison import Comparison
from opereg.report.differences import check_paired


def compare(logs: Any, policies: Any, **settings: Any) -> Comparison:
    """Evaluate several policies on the same logs, and say which of them is better.

    Args:
        logs: as for `opereg.evaluate`.
        policies: a dict of them by name, a list, or a folder or pattern of their files.
        settings: those of `opereg.evaluate`. The first estimator is the one compared, and
            `extras`, which can take far longer than the comparison, go to the `leader` alone.

    Raises:
        InputError: for bad input, or a combination that cannot work.
    """
    chosen, (found, notes) = Settings.of(settings), gather(policies)
    check_paired(chosen.interval, "a comparison")
    sources = {id(source): _named(name, source) for name, source in found}
    shared = Memo() if len(sources) > 1 else None
    opened = LogSource.open(logs, chosen)
    problems = {key: Problem.of(opened, source, chosen, shared) for key, source in sources.items()}
    by_source = dict(
        zip(sources, reports_of([*map(Problem.afresh, problems.values())]), strict=True)
    )
    names = distinct([name or by_source[id(source)].policy for name, source in found])
    reports = {
        name: replace(by_source[id(source)], policy=name)
        for name, (_, source) in zip(names, found, strict=True)
    }
    if chosen.extras:
        leader = Comparison(reports).leader
        reports[leader] = with_extras(reports[leader], problems[id(found[names.index(leader)][1])])
    return Comparison(reports, tuple(notes))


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
