"""The contract of an analysis, and the figures that their results share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from opereg.contracts.components import Consumer
from opereg.data.policies.actions import known_actions

if TYPE_CHECKING:
    from opereg.data.sample import Sample
    from opereg.data.trajectories import Trajectories
    from opereg.engine.nuisances import Nuisances
    from opereg.engine.settings import Settings
    from opereg.engine.study import Study
    from opereg.report.report import Report


class Figure(NamedTuple):
    """A value with its interval, at the report's level."""

    value: float
    interval: tuple[float, float]

    def __str__(self) -> str:
        value = "unknown" if math.isnan(self.value) else f"{self.value:.4g}"
        return f"{value} ({self.interval[0]:.4g} to {self.interval[1]:.4g})"


class Section(Protocol):
    """An analysis's result, which the report holds."""

    def to_dict(self) -> dict[str, Any]: ...

    def lines(self) -> list[str]:
        """What the terminal shows."""


class Analysis(Consumer, Protocol):
    """Declares its nuisances as an estimator does, so that it shares their fits."""

    def measure(self, sample: Sample, nuisances: Nuisances) -> Any:
        """What it needs from one split into folds. The sample holds every episode."""

    def conclude(self, report: Report, measured: Sequence[Any], context: Context) -> Report:
        """The report with its part filled in, from each split's `measure`."""


@dataclass(frozen=True, eq=False)
class Context:
    """The study behind a report, of whose targets this is number `target`."""

    study: Study
    target: int
    evaluate: Callable[[Any, Any, Settings], Report]

    @property
    def logs(self) -> Trajectories:
        """Every episode, with the actions named, since some of the episodes may lack one."""
        logs = self.study.logs
        known = known_actions(logs) if logs.discrete else None
        labelled = known is not None and (known.dtype.kind not in "iub" or known.ndim > 1)
        return replace(logs, action_labels=known) if labelled else logs

    def again(self, **changes: Any) -> Callable[[Trajectories], Report]:
        """Evaluates other logs for the same target and estimand, without the analyses."""
        study, evaluate = self.study, self.evaluate
        policy = study.policies[self.target]
        settings = replace(
            study.settings.plain(),
            horizon=study.estimand.horizon,
            behavior=study.behavior or study.settings.behavior,
            columns=None,
            progress=False,
            **changes,
        )
        return lambda logs: evaluate(logs, policy, settings)
