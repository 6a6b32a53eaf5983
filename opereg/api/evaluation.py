"""`evaluate`: logs -> sample -> folds -> nuisances -> estimates -> intervals -> report."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from opereg.analyses.base import Analysis, Context
from opereg.analyses.distribution import RiskOptions
from opereg.analyses.selection import chosen_analyses, extra_analyses
from opereg.api.checks import checks_of, without_markov
from opereg.api.reporting import Results, make_report
from opereg.base.errors import InputError
from opereg.base.progress import progress_bar
from opereg.contracts.tags import Tags
from opereg.engine.censoring import with_censoring
from opereg.engine.crossfit import Job, Statistic, cross_fit
from opereg.engine.problem import Problem
from opereg.engine.roles import UNWEIGHTED
from opereg.engine.settings import Settings
from opereg.engine.source import LogSource, one_blas_thread
from opereg.report.report import Report


def evaluate(
    logs: Any,
    policy: Any = None,
    *,
    gamma: float = 1.0,
    horizon: float | None = None,
    minimize: bool = False,
    estimators: Any = None,
    q: Any = None,
    ratio: Any = None,
    behavior: Any = None,
    censoring: Any = None,
    action_features: Any = None,
    folds: int = 5,
    repeats: int = 1,
    level: float = 0.95,
    seed: int = 0,
    bounds: bool = False,
    risk: bool | RiskOptions = False,
    threshold: float | None = None,
    by: Any = None,
    by_step: bool | Sequence[int] = False,
    sensitivity: bool | Sequence[float] = False,
    extras: bool = False,
    analyses: Any = (),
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
        policy: anything that `opereg.as_policy` takes; None for target_prob_* or
            target_propensity columns.
        horizon: by default the logs' time limit; `math.inf` needs gamma below 1.
        minimize: whether lower is better, as for a cost or an adverse event. Values keep their
            sign; rankings, gains, gates and risk figures turn round.
        estimators: names such as "drl:clip=20", or objects. The first is the headline.
        q, ratio: a learner or its name, a scikit-learn regressor, or a known table or function.
        behavior: a learner or its name, a scikit-learn classifier, or the logging policy, or a
            dict of those by logger.
            By default the logged propensities, which are estimated where there are none.
        censoring: a learner or its name, or a scikit-learn classifier, for the probability that a
            log goes on and that an outcome is observed.
        action_features: numbers that describe each discrete action, so that like ones share
            strength: a table with a column `action`, a dict by action, or an (actions, d) array.
        folds: the number of folds in cross-fitting; 1 fits and scores on all episodes.
        repeats: the number of splits into folds to average over.
        level: the intervals' nominal coverage.
        bounds: whether to estimate the efficiency bounds too, as `report.bounds`.
        risk: whether to estimate the return's distribution, as `report.risk`.
        threshold: a return that matters, for the chance of a worse one and for `sensitivity`.
        by: what forms `report.subgroups`: a function of the initial observations, one of their
            columns or keys, or a label for each episode, in order or by episode id.
        by_step: whether, or after which numbers of steps, to give the value so far with a band.
        sensitivity: whether, or at which factors, to bound the value under hidden confounding.
        extras: whether to add `risk` and `sensitivity` where they can run and leave every other
            figure as it is. `report.skipped` says why one could not.
        analyses: further analyses, by name or as objects. Each adds to `report.sections`.
        interval: "normal"; "bootstrap", from `resamples` refits; or "bernstein" or "betting",
            which hold at any size if no return can lie outside `return_range`; or
            "likelihood", which is empirical likelihood over that range.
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
    return report_of(Problem.of(LogSource.open(logs, settings), policy, settings))


def report_of(problem: Problem) -> Report:
    return with_extras(reports_of([problem])[0], problem)


class Evaluation:
    """The jobs behind one policy's report. Making it fits the censoring, and nothing else."""

    def __init__(self, problem: Problem) -> None:
        chosen = problem.settings.chosen_estimators()
        self.problem = problem = with_censoring(problem)
        jobs = [Job.of(name, estimator, problem) for name, estimator in chosen.items()]
        self.estimators = {job: without_markov(job) for job in jobs}
        analyses = chosen_analyses(problem.settings)
        self.analyses = {_job(name, it, problem): it for name, it in analyses.items()}
        self.checks = checks_of(problem, [*self.estimators, *self.analyses])
        self.jobs = [*self.estimators, *self.analyses, *self.checks.values()]
        self.jobs += filter(None, self.estimators.values())

    def run(self, advance: Callable[[], Any]) -> Report:
        splits = _splits(self.jobs, advance)
        report = make_report(self.problem, self.estimators, self.checks, splits)
        for job, analysis in self.analyses.items():
            report = _conclude(analysis, job, splits, report)
        return report


def reports_of(problems: list[Problem]) -> list[Report]:
    """Empties the list as it goes, so that one policy's fits are held at a time."""
    settings, evaluations = problems[0].settings, []
    # An estimator may train a model to learn which nuisances it needs, so this can be slow too.
    with _working("Preparing", len(problems), settings) as advance:
        while problems:
            evaluations.append(Evaluation(problems.pop(0)))
            advance()
    steps = sum(
        len({(it.problem, need) for it in its.jobs for need in it.needs}) for its in evaluations
    )
    with _working("Fitting", settings.repeats * steps, settings) as advance:
        return [evaluations.pop(0).run(advance) for _ in range(len(evaluations))]


def with_extras(report: Report, problem: Problem) -> Report:
    """The report with what the setting `extras` adds, or the reason why that cannot run."""
    if not (extras := extra_analyses(problem.settings)):
        return report
    problem = with_censoring(problem)
    with _working("Risk and sensitivity", len(extras), problem.settings) as advance:
        for name, analysis in extras.items():
            try:
                problem.roles.needs_of(analysis)
                _check_extra(name, report, problem)
                job = _job(name, analysis, problem)
                report = _conclude(analysis, job, _splits([job], lambda: None), report)
            except InputError as error:
                why = f"The {name} analysis did not run: {error}"
                report = replace(report, skipped={**report.skipped, name: why})
            advance()
    return report


def _check_extra(name: str, report: Report, problem: Problem) -> None:
    """Nobody asked for it, so it may neither load long logs nor estimate propensities."""
    if problem.source.streaming:
        raise InputError(
            "it needs all episodes at once, and these logs were evaluated in blocks. Ask for it "
            f"with --{name} if they fit in memory."
        )
    if report.overlap is None:
        raise InputError(
            f"the logs have no propensities. Ask for it with --{name} to have them estimated."
        )


def _job(name: str, analysis: Analysis, problem: Problem) -> Job:
    tags = replace(Tags.of(analysis), streams=False)
    if problem.census.weighted and not tags.sample_weights:
        raise InputError(f"the {name} analysis {UNWEIGHTED}")
    job = Job.of(f"the {name} analysis", Statistic(analysis.needs, analysis.measure, tags), problem)
    analysis.check(Context(job.problem, _evaluate_one))
    return job


def _splits(jobs: Sequence[Job], advance: Callable[[], Any]) -> list[Results]:
    return [cross_fit(jobs, k, advance) for k in range(jobs[0].problem.settings.repeats)]


def _conclude(analysis: Analysis, job: Job, splits: Sequence[Results], report: Report) -> Report:
    measured = [split[job][job.name][0] for split in splits]
    return analysis.conclude(report, measured, Context(job.problem, _evaluate_one))


@contextmanager
def _working(title: str, steps: int, settings: Settings) -> Iterator[Callable[[], Any]]:
    with (
        one_blas_thread(),
        np.errstate(over="ignore", invalid="ignore"),  # the verdict names weights that overflow
        progress_bar(title, steps, settings.progress) as advance,
    ):
        yield advance
