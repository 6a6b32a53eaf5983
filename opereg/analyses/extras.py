"""Risk and sensitivity where they can run. They follow the estimates, and change none of them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from opereg.analyses.base import Analysis, Context
from opereg.analyses.risk import RiskAnalysis
from opereg.analyses.sensitivity import SensitivityAnalysis
from opereg.base.errors import InputError
from opereg.base.progress import progress_bar
from opereg.engine.crossfit import Fitting
from opereg.engine.plan import Plan
from opereg.engine.settings import Settings
from opereg.engine.source import steady
from opereg.report.report import Report


def unasked(settings: Settings) -> dict[str, Analysis]:
    """What `extras` adds to the analyses that were asked for, by the report's name for each."""
    kinds: dict[str, Any] = {"risk": RiskAnalysis, "sensitivity": SensitivityAnalysis}
    every = replace(settings, risk=True, sensitivity=True)
    return {
        name: kind.asked(every)
        for name, kind in kinds.items()
        if settings.extras and kind.asked(settings) is None
    }


def with_extras(report: Report, context: Context) -> Report:
    """The report with each of the `unasked` analyses, or the reason why it has not."""
    study, analyses = context.study, unasked(context.study.settings)
    if not analyses:
        return report
    with (
        steady(),
        np.errstate(over="ignore", invalid="ignore"),
        progress_bar("Risk and sensitivity", len(analyses), study.settings.progress) as advance,
    ):
        for name, analysis in analyses.items():
            try:
                measured = _measure(name, analysis, report, context)
                report = analysis.conclude(report, measured, context)
            except InputError as error:
                report = replace(report, skipped={**report.skipped, name: str(error)})
            advance()
    return report


def _measure(name: str, analysis: Analysis, report: Report, context: Context) -> list[Any]:
    study, target, title = context.study, context.target, f"The {name} analysis"
    plan = Plan(study.samples[target], {}, study.roles(target))
    plan.require(title, analysis)
    if study.streaming:
        raise InputError(
            f"{title} did not run: it needs all episodes at once, and these logs were evaluated "
            f"in parts. Ask for it with --{name} if they fit in memory."
        )
    # The verdict warns of estimated propensities only where an estimator used them.
    if report.overlap is None:
        raise InputError(
            f"{title} did not run: the logs have no propensities. Ask for it with --{name} to "
            "have them estimated."
        )
    measured = []
    for repeat in range(study.settings.repeats):
        fitting = Fitting(plan.sample, plan.roles, study.split(repeat), study.sweep(target))
        fitted = study.fit(fitting, plan.needs)
        measured += study.run(fitting, fitted, {name: analysis.measure})[name]
    return measured
