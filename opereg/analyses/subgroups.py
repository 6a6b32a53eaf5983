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

from opereg.analyses.base import Analysis, Context
from opereg.analyses.results import Subgroup, Subgroups
from opereg.base.arrays import Array, Observations, distinct, take
from opereg.base.errors import InputError
from opereg.contracts.tags import Tags
from opereg.data.sample import Sample
from opereg.data.subsets import select
from opereg.data.trajectories import Trajectories
from opereg.engine.settings import Settings
from opereg.report.report import Report
from opereg.stats import inference

FEWEST = 20
"""The fewest episodes, or units, for which a group gets a value."""
MOST_NUMBERS, PARTS = 12, 4
"""Numbers with more distinct values than this are cut into parts of equal size."""
MOST_GROUPS = 100


@dataclass(frozen=True, eq=False)
class SubgroupAnalysis(Analysis):
    """The value for each group of initial states. `by` names a column of the observation."""

    by: str | Any = "0"

    tags = Tags(sample_weights=True)

    @classmethod
    def asked(cls, settings: Settings) -> SubgroupAnalysis | None:
        return None if settings.by is None else cls(settings.by)

    def needs(self, sample: Sample) -> list[str]:
        if sample.census.loose:
            sample.census.require_whole_episodes()
        return []

    def check(self, context: Context) -> object:
        return self.groups(context.logs)

    def groups(self, logs: Trajectories) -> tuple[list[str], Array]:
        """The groups' labels, and (n,) each episode's group."""
        values = np.asarray(self._values(logs))
        if values.shape not in ((logs.n_episodes,), (logs.n_episodes, 1)):
            raise InputError(
                f"by gives values of shape {values.shape}. Give one column's name, or one label "
                f"for each of the {logs.n_episodes} episodes."
            )
        labels, groups = _grouped(values.ravel())
        if len(labels) > MOST_GROUPS:
            raise InputError(f"by makes {len(labels):,} groups. Merge them to {MOST_GROUPS}.")
        return labels, groups

    def conclude(self, report: Report, measured: Sequence[Any], context: Context) -> Report:
        logs, again = context.logs, context.again()
        labels, groups = self.groups(logs)

        def evaluate(group: Trajectories) -> Report:
            return _with_events_of(report, again(group), context.census.possible)

        found = {label: _subgroup(logs, groups == k, evaluate) for k, label in enumerate(labels)}
        return report.with_section("subgroups", Subgroups(self._title(), found))

    def _title(self) -> str:
        if isinstance(self.by, str | Integral):
            return f"initial observation {self.by}"
        name = str(getattr(self.by, "__name__", getattr(self.by, "name", None) or ""))
        return name if name.isidentifier() else "the given labels"

    def _values(self, logs: Trajectories) -> Any:
        initial = take(logs.observations, logs.offsets[:-1])
        if isinstance(self.by, str | Integral):
            return _column(initial, logs.observation_names, str(self.by))
        if callable(self.by):
            return self.by(initial)
        return _by_id(self.by, logs.episode_ids) if hasattr(self.by, "keys") else self.by


def _column(initial: Observations, names: Sequence[str], name: str) -> Array:
    """By its name, with or without the prefix obs_, or else by its number."""
    if isinstance(initial, Mapping):
        names, parts = [str(key) for key in initial], list(initial.values())
    else:
        parts = list(initial if isinstance(initial, tuple) else initial.reshape(len(initial), -1).T)
        names = names if len(names) == len(parts) else ()
    numbers = [str(number) for number in range(len(parts))]
    for spellings in names, numbers, [it.removeprefix("obs_") for it in names]:
        if name in spellings:
            return parts[spellings.index(name)]
    known = ", ".join((names or numbers)[:12]) + ", ..." * (len(parts) > 12)
    raise InputError(
        f"by is {name!r}, but the observation's columns are {known}. Use one of those, or from "
        "Python give a label for each episode, as a dict or Series by episode id."
    )


def _by_id(labels: Any, ids: Array) -> list[Any]:
    """From a dict or a pandas Series, whose order need not be the episodes'."""
    if getattr(labels, "ndim", 1) > 1:
        raise InputError("by is a data frame. Give one of its columns.")
    found = {str(key): label for key, label in labels.items()}
    if len(found) != len(labels) or len(found) > len(ids):
        raise InputError(
            f"by has {len(labels):,} labels under {len(found):,} ids, for {len(ids):,} episodes. "
            "Give one for each episode, such as frame.groupby('episode')[column].first()."
        )
    if absent := [it for it in map(str, ids.tolist()) if it not in found]:
        raise InputError(
            f"by has no label for episode {absent[0]}. Index it by episode id, or give a list in "
            "the order of the logs' episode_ids."
        )
    return [found[it] for it in map(str, ids.tolist())]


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


def _with_events_of(whole: Report, group: Report, possible: tuple[float, float]) -> Report:
    """A group's report, with room for the rare events that only other groups have shown."""
    result, sizes = group[group.estimator], whole[whole.estimator].estimate.event_sizes
    if not np.isfinite(sizes).all():
        return group
    below, above = np.maximum(sizes, np.nan_to_num(result.estimate.event_sizes, posinf=0))
    estimate = replace(result.estimate, event_sizes=(below, above))
    reach = inference.unseen_reach(estimate, group.level)
    low, high = np.clip(estimate.value + reach * [-1, 1], *possible).tolist()
    if np.isfinite(result.estimate.event_sizes).all():
        interval = min(result.interval[0], low), max(result.interval[1], high)
    else:
        interval = inference.interval(estimate, group.level, possible)
    result = replace(result, interval=interval)
    return replace(group, estimates={group.estimator: result})


def _subgroup(
    logs: Trajectories, members: Array, evaluate: Callable[[Trajectories], Report]
) -> Subgroup:
    size = int(members.sum())
    share = float(np.average(members, weights=logs.weights))
    empty = Subgroup(n_episodes=size, share=share, reasons=())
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
