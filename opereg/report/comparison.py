"""`compare`: several policies on one log, their differences, and which to choose."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

from opereg.api.candidates import distinct, gather
from opereg.api.evaluation import evaluate_each, extended
from opereg.base.arrays import Array
from opereg.base.checks import check_number
from opereg.base.errors import InputError
from opereg.engine.settings import Settings
from opereg.engine.study import Recipe, Study
from opereg.io.policies import as_policy
from opereg.report.differences import Difference, check_paired, headline, simultaneous_level
from opereg.report.ranking import rank
from opereg.report.report import Report
from opereg.views import comparisons as views
from opereg.views.terminal import as_text

if TYPE_CHECKING:
    from rich.console import RenderableType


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
    known = [field.name for field in fields(Settings)]
    if unknown := [name for name in settings if name not in known]:
        raise InputError(f"there is no setting {unknown[0]}. Use {', '.join(known)}.")
    chosen, (found, notes) = Settings(**settings), gather(policies)
    check_paired(chosen.interval, "a comparison")
    sources = {id(source): _named(name, source) for name, source in found}
    study = Study(logs, list(sources.values()), chosen)
    by_source = dict(zip(sources, evaluate_each(study), strict=True))
    names = distinct([name or by_source[id(source)].policy for name, source in found])
    reports = {
        name: replace(by_source[id(source)], policy=name)
        for name, (_, source) in zip(names, found, strict=True)
    }
    if chosen.extras:
        leader = Comparison(reports).leader
        target = list(sources).index(id(found[names.index(leader)][1]))
        reports[leader] = extended(reports[leader], study, target)
    return Comparison(reports, tuple(notes))


def _named(name: str | None, source: Any) -> Any:
    """The source of a policy that goes by `name`, so that messages say which one is at fault."""

    def make(labels: Array | None, continuous: bool) -> Any:
        try:
            given = source.make(labels, continuous) if isinstance(source, Recipe) else source
            return replace(as_policy(given, labels, continuous), name=str(name))
        except InputError as error:
            problem = str(error).removeprefix(f"{name}: ")
            raise InputError(f"candidate {name}: {problem}") from error

    return source if not name or source is None else Recipe(make)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Reports from the same logs and settings. `comparison[name]` is one of them.

    The intervals of all differences, between candidates and against the logging policy, hold
    together with probability `level`. No claim rests on an estimate whose verdict is unreliable.
    """

    reports: Mapping[str, Report]
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Report:
        return self.reports[self._name(name)]

    def _name(self, name: Any) -> str:
        if str(name) not in self.reports:
            raise KeyError(f"no policy {name!r}; this comparison has {', '.join(self.reports)}")
        return str(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.reports)

    def __len__(self) -> int:
        return len(self.reports)

    @property
    def first(self) -> Report:
        """The first report, for what all share: the estimand, the logs and the settings."""
        return next(iter(self.reports.values()))

    @property
    def level(self) -> float:
        return self.first.level

    @property
    def logged_return(self) -> float | None:
        """The logging policy's value, where the logs show it."""
        return self.first.logged_return

    @cached_property
    def pair_level(self) -> float:
        """The level of each difference's interval, at which all of them hold together."""
        estimates = [*map(headline, self.reports.values()), *filter(None, [self.first.logged])]
        if self.first.shares:  # a bound for any size cannot lean on a Gaussian simulation
            return 1 - (1 - self.level) / max(math.comb(len(estimates), 2), 1)
        return simultaneous_level(estimates, self.level, self.first.seed)

    def difference(self, name: str, other: str | None = None) -> Difference:
        """The value of `name` minus that of `other`, by default the logging policy."""
        return Difference.of(self[name], None if other is None else self[other], self.pair_level)

    def beats(self, name: str, other: str) -> bool:
        """Whether the logs show one candidate to be better than another."""
        return (self._name(name), self._name(other)) in self._wins

    @cached_property
    def _wins(self) -> set[tuple[str, ...]]:
        signs = {pair: self.difference(*pair).sign for pair in combinations(self, 2)}
        return {pair[::sign] for pair, sign in signs.items() if sign}

    @cached_property
    def ranking(self) -> list[str]:
        """The names, best first. An uncertain estimate counts for less than it says."""
        if self.logged_return is None:
            proven = {winner for winner, _ in self._wins}
        else:
            proven = {name for name in self if self.difference(name).exceeds(0)}
        return rank(self.reports, self.beats, proven)

    @property
    def could_be_best(self) -> list[str]:
        """The candidates that no other is shown to beat, in the order of `ranking`."""
        return [name for name in self.ranking if not any(self.beats(it, name) for it in self)]

    @cached_property
    def improvements(self) -> list[str]:
        """The candidates shown to beat the logging policy, in the order of `ranking`."""
        return [] if self.logged_return is None else self.improving_by(0)

    def improving_by(self, margin: float) -> list[str]:
        """The candidates shown to beat the logging policy by more than `margin`."""
        check_number("margin", margin)
        return [name for name in self.ranking if self.difference(name).exceeds(margin)]

    @property
    def recommended(self) -> str | None:
        """The best improvement, or with no value for the logging policy, a clear winner."""
        if self.logged_return is not None:
            return next(iter(self.improvements), None)
        return self.ranking[0] if len(self.could_be_best) == 1 < len(self) else None

    @property
    def leader(self) -> str:
        """The recommended policy, or failing that the first in `ranking`."""
        return self.recommended or self.ranking[0]

    @property
    def recommendation(self) -> str:
        """What to do, in plain words."""
        return views.recommendation(self)

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON's types, as in `Report.to_dict`."""
        return views.as_dict(self)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each policy, best first."""
        return views.as_frame(self)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One self-contained page, which is also written to `path` if one is given."""
        from opereg.views.page import document

        return document(self, path)

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """The matplotlib axes of one chart, or with no arguments a figure of all there are.

        `kind` is "gains" or "values". `comparison[name].plot()` draws one policy's other charts.
        """
        from opereg.views.plots import plot

        return plot(self, kind, ax)

    def _repr_html_(self) -> str:
        from opereg.views.page import fragment

        return fragment(self)

    def __rich__(self) -> RenderableType:
        return views.render(self)

    def __repr__(self) -> str:
        return as_text(self)
