"""The value from each group of initial states.

Each group's episodes are evaluated on their own. Marginal and pooled weights mix the groups, so
the whole logs' scores, averaged within a group, would not be its doubly robust estimate.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from opereg.analyses.base import Context
from opereg.analyses.results import Subgroup, Subgroups
from opereg.arrays import Array, Observations, distinct, take
from opereg.errors import InputError
from opereg.nuisances import Nuisances
from opereg.report import Report
from opereg.sample import Sample
from opereg.settings import Settings
from opereg.subsets import select
from opereg.trajectories import Trajectories

FEWEST = 20
"""The fewest episodes, or units, for which a group gets a value."""
MOST_NUMBERS, PARTS = 12, 4
"""Numbers with more distinct values than this are cut into parts of equal size."""
MOST_GROUPS = 100


@dataclass(frozen=True, eq=False)
class SubgroupAnalysis:
    by: Any

    @classmethod
    def asked(cls, settings: Settings) -> SubgroupAnalysis | None:
        return None if settings.by is None else cls(settings.by)

    def needs(self, sample: Sample) -> list[str]:
        if sample.census.loose:
            sample.census.require_whole_episodes()
        if sample.n_episodes == sample.census.n_episodes:
            self.measure(sample)  # so that a mistake in `by` shows before any fit
        return []

    def measure(self, sample: Sample, _: Nuisances | None = None) -> tuple[list[str], Array]:
        """The groups' labels, and (n,) each episode's group."""
        values = np.asarray(self._values(take(sample.observations, sample.first)))
        if values.shape not in ((sample.n_episodes,), (sample.n_episodes, 1)):
            raise InputError(
                f"by gives values of shape {values.shape}. Give one label for each of the "
                f"{sample.n_episodes} episodes."
            )
        labels, groups = _grouped(values.ravel())
        if len(labels) > MOST_GROUPS:
            raise InputError(f"by makes {len(labels):,} groups. Merge them to {MOST_GROUPS}.")
        return labels, groups

    def conclude(self, report: Report, measured: Sequence[Any], context: Context) -> Report:
        (labels, groups), logs, evaluate = measured[-1], context.logs, context.again()
        found = {label: _subgroup(logs, groups == k, evaluate) for k, label in enumerate(labels)}
        return replace(report, subgroups=Subgroups(self._title(), found))

    def _title(self) -> str:
        if isinstance(self.by, str | Integral):
            return f"initial observation {self.by}"
        name = getattr(self.by, "__name__", "")
        return name if name.isidentifier() else "the given labels"

    def _values(self, initial: Observations) -> Any:
        if not isinstance(self.by, str | Integral):
            return self.by(initial) if callable(self.by) else self.by
        columns = {str(key): column for key, column in _columns(initial).items()}
        if str(self.by) not in columns:
            known = ", ".join(list(columns)[:12]) + ", ..." * (len(columns) > 12)
            raise InputError(f"by is {self.by!r}, but the observation's columns are {known}.")
        return columns[str(self.by)]


def _columns(initial: Observations) -> Mapping[Any, Array]:
    if isinstance(initial, Mapping):
        return initial
    parts = initial if isinstance(initial, tuple) else initial.reshape(len(initial), -1).T
    return dict(enumerate(parts))


def _grouped(values: Array) -> tuple[list[str], Array]:
    """Labels in rising order, and each value's place among them. NaN is a group of its own."""
    positions, groups = distinct(values)
    if values.dtype.kind not in "iuf" or len(positions) <= MOST_NUMBERS:
        return [str(value) for value in values[positions]], groups
    shares = np.arange(1, PARTS) / PARTS
    cuts = np.unique(np.nanquantile(values, shares, method="lower"))
    digits = next(d for d in range(4, 18) if len({f"{cut:.{d}g}" for cut in cuts}) == len(cuts))
    ends = [f"{cut:.{digits}g}" for cut in cuts]
    between = [f"over {low}, up to {high}" for low, high in pairwise(ends)]
    names = [f"up to {ends[0]}", *between, f"over {ends[-1]}", "nan"]
    parts = np.where(np.isnan(values), len(cuts) + 1, cuts.searchsorted(values))
    used, groups = np.unique(parts, return_inverse=True)
    return [names[part] for part in used], groups


def _subgroup(
    logs: Trajectories, members: Array, evaluate: Callable[[Trajectories], Report]
) -> Subgroup:
    size = int(members.sum())
    empty = Subgroup(n_episodes=size, share=size / len(members), reasons=())
    count, noun = size, "episodes"
    if logs.units is not None:
        count, noun = len(distinct(logs.units[members])[0]), "units"
    if count < FEWEST:
        reason = f"Too few {noun}: {count}, of {FEWEST} needed. Merge groups, or log more."
        return replace(empty, reasons=(reason,))
    try:
        report = evaluate(select(logs, members))
    except InputError as error:
        return replace(empty, reasons=(f"On these episodes alone, {error}",))
    figures = "value", "stderr", "interval", "logged_return", "verdict", "reasons"
    return replace(empty, **{name: getattr(report, name) for name in figures})
