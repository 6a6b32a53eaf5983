"""The jobs behind one policy's report, and the report from their results."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from opereg.base.errors import InputError
from opereg.components import registry
from opereg.contracts.components import Need, Nuisances
from opereg.contracts.estimate import Estimate, Finding
from opereg.contracts.predictions import Values, Weights
from opereg.contracts.tags import Tags
from opereg.data.densities import why_no_ratio
from opereg.data.sample import Sample
from opereg.engine.crossfit import Job, Statistic
from opereg.engine.problem import LOGGED_BEHAVIOR, Problem
from opereg.report.report import Report, Result
from opereg.score import normalised_score, score, step_means
from opereg.stats import diagnostics, inference, merging
from opereg.stats.diagnostics import Overlap
from opereg.stats.horizon import confirm_horizon, weigh_endings
from opereg.stats.positivity import exposed

Results: TypeAlias = Mapping[Job, Mapping[str, list[Any]]]
"""What `cross_fit` gives for one split into folds."""


def checks_of(problem: Problem, jobs: Sequence[Job]) -> dict[str, Job]:
    """What a report needs beside the `jobs` that were asked for."""
    sample, provisional = problem.sample, problem.estimand.provisional
    has_ratio = why_no_ratio(sample) is None
    if provisional and not has_ratio:
        raise InputError(
            "the logs have no time limit, and without action ratios nothing shows whether the "
            "target would outlast their longest episode. Give a horizon (--horizon)."
        )
    weighs = any("behavior" in job.needs for job in jobs) or sample.log_propensities is not None
    poolable = sample.target.movable and sample.transitions.any()
    pooled = [Need("pooled_q", optional=True)] if poolable else []
    checks: dict[str, tuple[Any, ...]] = {
        "horizon": (provisional, weigh_endings, "behavior", *pooled),
        "overlap": (has_ratio and (provisional or weighs), Overlap.sums, "behavior"),
        "positivity": (problem.staying, exposed),
    }
    parts: dict[str, Any] = {
        name: Statistic(lambda _, it=roles: it, compute, Tags(streams=True))  # type: ignore[misc]
        for name, (wanted, compute, *roles) in checks.items()
        if wanted
    }
    if problem.census.reaches_horizon:
        parts["logged"] = LoggedReturn()
    return {name: Job.of(name, part, problem) for name, part in parts.items()}


@dataclass(frozen=True)
class LoggedReturn:
    """The same estimand under the logging policy.

    Kaplan and Meier's weights average 1 at each step, and a model's are made to. On one step q is
    the same for every policy, so it makes this doubly robust too.
    """

    tags = Tags(streams=True)

    def needs(self, sample: Sample) -> Sequence[Need]:
        return [Need("q", optional=True)] if sample.modelled and sample.horizon == 1 else []

    def partial(self, sample: Sample, nuisances: Nuisances) -> Any:
        if not sample.modelled:
            return None
        return step_means(sample, np.zeros(sample.n_steps), self._values(sample, nuisances))

    def _values(self, sample: Sample, nuisances: Nuisances) -> Values | None:
        if sample.horizon > 1 or "q" not in nuisances:
            return None
        return Values(q := nuisances.q.q, np.pad(q, (0, len(sample.points) - len(q))))

    def finish(self, sample: Sample, nuisances: Nuisances, total: Any) -> Estimate:
        # Without a q, rewards that a difference's other side predicts would pass for rare events.
        if sample.modelled:
            values = self._values(sample, nuisances)
            estimate = normalised_score(sample, np.zeros(sample.n_steps), values, total)
            return replace(estimate, moments=None)
        ones = np.broadcast_to(1.0, sample.n_steps)
        return replace(score(sample, Weights(ones, ones)), support=None, moments=None)


def make_report(
    problem: Problem,
    estimators: Sequence[Job],
    checks: Mapping[str, Job],
    splits: Sequence[Results],
) -> Report:
    settings, census, episodes = problem.settings, problem.census, problem.source.episodes
    last = {name: splits[-1][job] for name, job in checks.items()}
    if "horizon" in last:
        confirm_horizon(census, last["horizon"]["horizon"])
    overlap = Overlap.of(last["overlap"]["overlap"]) if "overlap" in last else None
    source = overlap and registry.label("learner", problem.roles.learner("behavior"))
    estimator = None if source == LOGGED_BEHAVIOR else source
    at_risk = sum(last["positivity"]["positivity"]) if "positivity" in last else 0.0
    doubts = list(diagnostics.check_positivity(at_risk / census.n_episodes))
    results = {
        job.name: _result(job, splits, overlap, bool(estimator), doubts) for job in estimators
    }
    learners = {
        job.problem.roles.key(need): job.problem.roles.learner(need)
        for job in splits[-1]
        for need in job.needs
    }
    if problem.staying:
        learners[problem.roles.key("censoring")] = problem.roles.learner("censoring")
    return Report(
        estimates=results,
        policy=problem.policy.name if problem.policy else "the logged target",
        gamma=census.gamma,
        horizon=census.horizon,
        horizon_origin=problem.estimand.origin,
        level=settings.level,
        seed=int(settings.seed),
        folds=int(settings.folds),
        repeats=int(settings.repeats),
        n_episodes=len(episodes),
        n_steps=int(episodes.lengths.sum()),
        logged=checks["logged"].merge(last["logged"]) if "logged" in last else None,
        overlap=overlap,
        components=(
            *(_component("estimator", job.estimator) for job in estimators),
            *({"role": role, **_component("learner", it)} for (role, _), it in learners.items()),
        ),
        notes=tuple(_notes(problem, results, estimator)),
    )


def _result(
    job: Job,
    splits: Sequence[Results],
    overlap: Overlap | None,
    estimated: bool,
    doubts: Sequence[Finding],
) -> Result:
    """One estimator's answer, which no other estimator has a say in."""
    census, (ids, units) = job.problem.census, job.problem.source.episodes.clusters
    estimate = merging.of_splits([job.merge(split[job]) for split in splits])
    figures, noun = diagnostics.measure(estimate), "episodes" if units is None else "units"
    findings = [
        *diagnostics.check_estimate(estimate, figures, census, ids, noun),
        *diagnostics.check_logs(census, len(ids), noun),
        *doubts,
    ]
    if overlap and (not estimated or "behavior" in job.needs):
        findings += diagnostics.check_overlap(overlap, estimated)
    size = estimate.effective_size
    return Result(
        value=float(estimate.value),
        stderr=inference.standard_error(estimate),
        interval=inference.interval(estimate, job.problem.settings.level, census.possible),
        effective_size=None if size is None else float(size),
        unsupported=float(estimate.unsupported),
        diagnostics=figures,
        sizes_by_step=estimate.sizes_by_step,
        estimate=estimate,
        **diagnostics.judge(findings),
    )


def _notes(problem: Problem, results: Mapping[str, Result], estimator: Any) -> Iterator[str]:
    """`estimator` names what estimated the propensities, if anything did."""
    census, episodes = problem.census, problem.source.episodes
    yield from (
        f"{name}: {it.estimate.choice}" for name, it in results.items() if it.estimate.choice
    )
    yield from episodes.notes
    if problem.behavior:
        yield f"Propensities come from the given behaviour policy, {problem.behavior.name}."
    if estimator:
        yield f"Propensities were estimated from the logs, by {estimator}."
    if why := why_no_ratio(problem.sample):
        yield f"No action ratios were used: {why.partition('. ')[0]}."
    if census.horizon < math.inf and census.n_cut:
        yield f"{census.n_cut:,} episodes were cut before the horizon and are treated as censored."
    if census.n_unobserved and not problem.staying:
        yield (
            f"{census.n_unobserved:,} missing outcomes are made up for by others of their step. "
            "That assumes that they are missing at random."
        )
    if problem.staying:
        yield (
            "Who stays in the logs was modelled from each episode's history, by "
            f"{registry.label('learner', problem.roles.learner('censoring'))}. That assumes that "
            "what is missing is missing at random given the logged history."
        )
    if census.weighted:
        yield "Episodes count by their sampling weights, so the value is the weighted population's."
    if episodes.units is not None:
        yield f"Intervals are clustered by unit, of which there are {len(episodes.clusters[0]):,}."
    yield from diagnostics.disagreements({name: it.interval for name, it in results.items()})


def _component(kind: str, instance: Any) -> dict[str, Any]:
    label = registry.label(kind, instance)
    return {"kind": kind, "label": label, **registry.describe(kind, instance)}
