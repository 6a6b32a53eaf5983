"""The contract of an analysis, and the figures that their results share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from opereg.base.arrays import Array
from opereg.contracts.components import Need, Nuisances
from opereg.data.census import Census
from opereg.data.policies.actions import known_actions, listed_actions
from opereg.data.sample import Sample
from opereg.data.sampling import used_finals
from opereg.data.trajectories import Trajectories
from opereg.engine.problem import Problem
from opereg.engine.settings import Settings
from opereg.report.report import Report


class Figure(NamedTuple):
    """A value with its interval, at the report's level."""

    value: float
    interval: tuple[float, float]

    def __str__(self) -> str:
        value = "unknown" if math.isnan(self.value) else f"{self.value:.4g}"
        return f"{value} ({self.interval[0]:.4g} to {self.interval[1]:.4g})"


class Analysis(ABC):
    """Adds to a report. It declares its nuisances as an estimator does, and shares their fits."""

    def needs(self, sample: Sample) -> Sequence[str | Need]:
        """The roles it reads. Raises `InputError` where it cannot work on this sample."""
        return ()

    def check(self, context: Context) -> object:
        """Raises `InputError` for an option that does not suit the logs, before any fit."""
        return None

    def measure(self, sample: Sample, nuisances: Nuisances) -> Any:
        """What it needs from one split into folds. The sample holds every episode."""
        return None

    @abstractmethod
    def conclude(self, report: Report, measured: Sequence[Any], context: Context) -> Report:
        """The report with its part added, from each split's `measure`."""


@dataclass(frozen=True, eq=False)
class Context:
    """What a report was made from."""

    _problem: Problem
    _evaluate: Callable[[Any, Any, Settings], Report]

    @property
    def settings(self) -> Settings:
        return self._problem.settings

    @property
    def census(self) -> Census:
        return self._problem.census

    @property
    def units(self) -> Array | None:
        """(n,) each episode's unit, from 0, if episodes have units."""
        return self._problem.source.episodes.clusters[1]

    @property
    def logs(self) -> Trajectories:
        """Every episode, with the actions named, since some of the episodes may lack one."""
        logs = self._problem.source.logs
        known = known_actions(logs) if logs.discrete and len(listed_actions(logs)) else None
        labelled = known is not None and (known.dtype.kind not in "iub" or known.ndim > 1)
        slates = logs.slot_log_propensities is not None  # whose items are column numbers
        return replace(logs, action_labels=known) if labelled and not slates else logs

    def possible(self, horizon: int) -> tuple[float, float]:
        """The least and the greatest return at another horizon."""
        episodes = self._problem.source.episodes
        finals = used_finals(episodes, self._problem.policy, horizon)
        return Census.of(episodes, self.census.gamma, horizon, finals).possible

    def again(self, **changes: Any) -> Callable[[Trajectories], Report]:
        """Evaluates other logs for the same target and estimand, without the analyses."""
        policy, evaluate = self._problem.policy, self._evaluate
        changes = {"horizon": self.census.horizon, **changes}
        settings = replace(
            self.settings.plain(),
            behavior=self._problem.behavior or self.settings.behavior,
            action_features=self._problem.features,
            columns=None,
            progress=False,
            **changes,
        )
        return lambda logs: evaluate(logs, policy, settings)
