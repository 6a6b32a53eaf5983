"""Risk and sensitivity where they can run. They follow the estimates, and change none of them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from opereg.analyses.base import Analysis, Context
from opereg.analyses.risk import RiskAnalysis
from opereg.analyses.sensitivity import SensitivityAnalysis
from opereg.crossfit import Fitting
from opereg.errors import InputError
from opereg.plan import Plan
from opereg.report import Report
from opereg.settings import Settings
from opereg.study import Study


def unasked(settings: Settings) -> dict[str, Analysis]:
    """What `extras` adds to the analyses that were asked for, by the report's name for each."""
    kinds: dict[str, Any] = {"risk": RiskAnalysis, "sensitivity": SensitivityAnalysis}
    every = replace(settings, risk=True, sensitivity=True)
    return {
        name: kind.asked(every)
        for name, kind in kinds.items()
        if settings.extras and kind.asked(settings) is None
    }


class Extras:
    """Those of the target that `plan` estimates."""

    def __init__(self, study: Study, plan: Plan) -> None:
        self._study, self._plan, self._analyses = study, plan, unasked(study.settings)
        self._measured: dict[str, list[Any]] = {name: [] for name in self._analyses}
        self._skipped: dict[str, str] = {}

    def measure(self, fitting: Fitting) -> None:
        """On one split into folds, with the fits that the estimators left in `fitting`."""
        for name, analysis in list(self._analyses.items()):
            try:
                fitted = self._study.fit(fitting, self._needs(name, analysis))
                found = self._study.run(fitting, fitted, {name: analysis.measure})
                self._measured[name] += found[name]
            except InputError as error:
                self._skipped[name] = str(error)
                del self._analyses[name]

    def conclude(self, report: Report, context: Context) -> Report:
        for name, analysis in self._analyses.items():
            report = analysis.conclude(report, self._measured[name], context)
        return replace(report, skipped=self._skipped)

    def _needs(self, name: str, analysis: Analysis) -> Any:
        title, own = f"The {name} analysis", Plan(self._plan.sample, {}, self._plan.roles)
        own.require(title, analysis)
        if self._study.streaming:
            raise InputError(
                f"{title} did not run: it needs all episodes at once, and these logs were "
                f"evaluated in parts. Ask for it with --{name} if they fit in memory."
            )
        # The verdict warns of estimated propensities only where an estimator used them.
        if "behavior" not in self._plan.needs:
            raise InputError(
                f"{title} did not run: the logs have no propensities. Ask for it with --{name} "
                "to have them estimated."
            )
        return own.needs
