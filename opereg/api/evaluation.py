"""`evaluate`: logs -> sample -> folds -> nuisances -> estimates -> intervals -> report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opereg.analyses.base import Context
from opereg.analyses.distribution import RiskOptions
from opereg.analyses.extras import with_extras
from opereg.analyses.selection import chosen_analyses
from opereg.analyses.subgroups import SubgroupAnalysis
from opereg.api.reporting import Findings, make_report
from opereg.base.errors import InputError
from opereg.base.memo import Memo
from opereg.base.progress import progress_bar
from opereg.contracts.estimate import Estimate
from opereg.contracts.predictions import Weights
from opereg.data.densities import why_no_ratio
from opereg.data.estimand import confirm_horizon, late_weights
from opereg.data.sample import Sample
from opereg.data.target import blend
from opereg.engine.crossfit import Fitting
from opereg.engine.nuisances import Nuisances
from opereg.engine.plan import Plan
from opereg.engine.settings import Settings
from opereg.engine.source import steady
from opereg.engine.study import Study
from opereg.report.report import Report
from opereg.score import score
from opereg.stats import merging
from opereg.stats.diagnostics import Overlap


def evaluate(
    logs: Any,
    policy: Any = None,
    *,
    gamma: float = 1.0,
    horizon: float | None = None,
    estimators: Any = None,
    q: Any = None,
    ratio: Any = None,
    behavior: Any = None,
    folds: int = 5,
    repeats: int = 1,
    level: float = 0.95,
    seed: int = 0,
    bounds: bool = False,
    risk: bool | RiskOptions = False,
    threshold: float | None = None,
    by: Any = None,
    sensitivity: bool | Sequence[float] = False,
    extras: bool = False,
    interval: str = "normal",
    return_range: tuple[float, float] | None = None,
    resamples: int = 200,
    columns: Mapping[str, str] | None = None,
    n_jobs: int = 1,
    client: Any = None,
    progress: bool | None = None,
) -> Report:
    """Estimate E[sum over t < horizon of gamma^t r_t] under `policy`, from another policy's logs.

    Args:
        logs: anything that `opereg.load` takes, with `columns` as there. Parquet files are read
            a block at a time.
        policy: anything that `opereg.as_policy` takes; None for target_prob_* columns.
        horizon: by default the logs' time limit; `math.inf` needs gamma below 1.
        estimators: names such as "drl:clip=20", or objects. The first is the headline.
        q, ratio: a learner or its name, a scikit-learn regressor, or a known table or function.
        behavior: a learner or its name, a scikit-learn classifier, or the logging policy.
            By default the logged propensities, which are estimated where there are none.
        folds: the number of folds in cross-fitting; 1 fits and scores on all episodes.
        repeats: the number of splits into folds to average over.
        level: the intervals' nominal coverage.
        bounds: whether to estimate the efficiency bounds too, as `report.bounds`.
        risk: whether to estimate the return's distribution, as `report.risk`.
        threshold: a return that matters, for the chance below it and for `sensitivity`.
        by: what forms `report.subgroups`: a function of the initial observations, one of their
            columns or keys, or a label for each episode, in order or by episode id.
        sensitivity: whether, or at which factors, to bound the value under hidden confounding.
        extras: whether to add `risk` and `sensitivity` where they can run and leave every other
            figure as it is. `report.skipped` says why one could not.
        interval: "normal"; "bootstrap", from `resamples` refits; or "bernstein" or "betting",
            which hold at any size if no return can lie outside `return_range`.
        n_jobs: the workers that fit folds and read blocks; -1 for one per core.
        client: a `dask.distributed.Client`, whose workers then read the blocks.
        progress: whether to show a bar on stderr; by default, only on a terminal.

    Raises:
        InputError: for bad input, or a combination that cannot work.
    """
    # Every keyword above is a field of `Settings`, so this must stay the first statement.
    given = {name: value for name, value in locals().items() if name not in ("logs", "policy")}
    return _evaluate_one(logs, policy, Settings(**given))


def _evaluate_one(logs: Any, policy: Any, settings: Settings) -> Report:
    study = Study(logs, [policy], settings)
    return extended(evaluate_each(study)[0], study, 0)


def extended(report: Report, study: Study, target: int) -> Report:
    """The report of one of the study's targets, with what the setting `extras` adds."""
    return with_extras(report, Context(study, target, _evaluate_one))


def evaluate_each(study: Study) -> list[Report]:
    """A report for each of the study's targets. What does not depend on them is done once."""
    settings = study.settings
    plans = _plans(study)
    if study.streaming and (why := next(filter(None, (plan.whole for plan in plans)), None)):
        study.hold_whole(why)
        plans = _plans(study)
    if subgroups := SubgroupAnalysis.asked(settings):
        subgroups.groups(study.logs)  # so that a mistake in `by` shows before any fit
    found: list[list[Findings]] = [[] for _ in plans]
    steps = settings.repeats * sum(len(plan.needs) + 1 for plan in plans)
    with (
        steady(),
        np.errstate(over="ignore", invalid="ignore"),  # the verdict names weights that overflow
        progress_bar("Fitting", steps, settings.progress) as advance,
    ):
        for repeat in range(settings.repeats):
            split = study.split(repeat)
            fittings = [
                Fitting(it.sample, it.roles, split, study.sweep(k)) for k, it in enumerate(plans)
            ]
            common = _common(fittings)
            for plan, fitting, findings in zip(plans, fittings, found, strict=True):
                fitting.common = common
                fitted = study.fit(fitting, plan.needs, advance)
                fitting.memo.clear()  # the models hold what they still need
                findings.append(_findings(study, plan, study.run(fitting, fitted, plan.jobs)))
                advance()
        return [_report(study, index, plan, found[index]) for index, plan in enumerate(plans)]


def _report(study: Study, target: int, plan: Plan, splits: Sequence[Findings]) -> Report:
    report, context = make_report(study, plan, splits), Context(study, target, _evaluate_one)
    for name, analysis in chosen_analyses(study.settings).items():
        report = analysis.conclude(report, [split.measured[name] for split in splits], context)
    return report


def _plans(study: Study) -> list[Plan]:
    chosen, plans = study.settings.chosen_estimators(), []
    for index, sample in enumerate(study.samples):
        plan = Plan(sample, chosen, study.roles(index))
        for name, analysis in chosen_analyses(study.settings).items():
            plan.require(name, analysis)
            plan.jobs[name] = analysis.measure
        has_ratio = why_no_ratio(sample) is None
        if study.estimand.provisional and not has_ratio:
            raise InputError(
                "the logs have no time limit, and without action ratios nothing shows whether the "
                "target would outlast their longest episode. Give a horizon (--horizon)."
            )
        if study.estimand.provisional:
            plan.jobs["horizon"] = late_weights
        if has_ratio and (study.estimand.provisional or sample.log_propensities is not None):
            plan.need("behavior")
        if "behavior" in plan.needs:
            plan.jobs["overlap"] = Overlap.sums
        if sample.census.reaches_horizon:
            plan.jobs["logged"] = _logged_return
        plans.append(plan)
    return plans


def _common(fittings: Sequence[Fitting]) -> Fitting | None:
    if len(fittings) == 1:
        return None
    target = blend([fitting.sample.target for fitting in fittings])
    return replace(fittings[0], sample=replace(fittings[0].sample, target=target), memo=Memo())


def _logged_return(sample: Sample, _: Nuisances) -> Estimate:
    """The same estimand under the logging policy."""
    ones = np.broadcast_to(1.0, sample.n_steps)
    return replace(score(sample, Weights(ones, ones)), support=None)


def _findings(study: Study, plan: Plan, results: Mapping[Any, list[Any]]) -> Findings:
    units = study.episodes.clusters[1]
    if "horizon" in results:
        confirm_horizon(study.census, np.hstack(results["horizon"]))
    logged = None
    if "logged" in results:
        logged = merging.of_units(merging.of_blocks(results["logged"], study.census), units)
    return Findings(
        estimates=plan.estimates(results, units),
        logged=logged,
        overlap=Overlap.of(results["overlap"]) if "overlap" in results else None,
        measured={name: results[name][0] for name in chosen_analyses(study.settings)},
    )
