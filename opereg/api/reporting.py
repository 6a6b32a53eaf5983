"""One policy's report, from the results of its jobs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from opereg.components import registry
from opereg.contracts.estimate import Estimate, Finding
from opereg.contracts.tags import Tags
from opereg.data.densities import why_no_ratio
from opereg.data.policies.logged import LoggingPolicy
from opereg.engine.crossfit import Job
from opereg.engine.problem import Problem
from opereg.engine.roles import KNOWN_BEHAVIORS, MIXED_BEHAVIOR
from opereg.report.report import Report, Result
from opereg.stats import diagnostics, inference, merging
from opereg.stats.assumptions import assumptions
from opereg.stats.diagnostics import FEWEST_EFFECTIVE, Overlap
from opereg.stats.horizon import confirm_horizon

Results: TypeAlias = Mapping[Job, Mapping[str, list[Any]]]
"""What `cross_fit` gives for one split into folds."""


def make_report(
    problem: Problem,
    estimators: Mapping[Job, Job | None],
    checks: Mapping[str, Job],
    splits: Sequence[Results],
) -> Report:
    """`estimators` gives each one's counterpart `without_markov`."""
    settings, census, episodes = problem.settings, problem.census, problem.source.episodes
    last = {name: splits[-1][job] for name, job in checks.items()}
    if "horizon" in last:
        confirm_horizon(census, last["horizon"]["horizon"])
    overlap = Overlap.of(last["overlap"]["overlap"]) if "overlap" in last else None
    source = overlap and registry.label("learner", problem.roles.learner("behavior"))
    estimated_by = None if source in KNOWN_BEHAVIORS else source
    at_risk = sum(last["positivity"]["positivity"]) if "positivity" in last else 0.0
    doubts = list(diagnostics.check_positivity(at_risk / census.n_episodes))
    spread = float(np.ptp(last["returns"]["returns"]))
    results = {
        job.name: _result(job, counterpart, splits, overlap, bool(estimated_by), doubts, spread)
        for job, counterpart in estimators.items()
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
        minimize=census.minimize,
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
        notes=tuple(_notes(problem, results, source)),
    )


def _result(
    job: Job,
    counterpart: Job | None,
    splits: Sequence[Results],
    overlap: Overlap | None,
    estimated: bool,
    doubts: Sequence[Finding],
    spread: float,
) -> Result:
    """One estimator's answer, which no other estimator has a say in."""
    census, (ids, units) = job.problem.census, job.problem.source.episodes.clusters
    estimate, interval = _answer(job, splits)
    figures, noun = diagnostics.measure(estimate), "episodes" if units is None else "units"
    findings = [
        *diagnostics.check_estimate(estimate, figures, census, ids, noun),
        *diagnostics.check_logs(census, len(ids), noun),
        *doubts,
    ]
    if overlap and (not estimated or "behavior" in job.needs):
        findings += diagnostics.check_overlap(overlap, estimated)
    if census.reaches_horizon:
        findings += diagnostics.check_width(interval, spread, census.rounding)
    tags, size = estimate.assumes or Tags.of(job.estimator), estimate.effective_size
    no_markov, on_policy = None, isinstance(job.problem.policy, LoggingPolicy)
    if counterpart and tags.markov:
        other, no_markov = _answer(counterpart, splits)
        if not (math.isfinite(other.value) and (other.effective_size or 0) >= FEWEST_EFFECTIVE):
            no_markov = -math.inf, math.inf
    return Result(
        value=float(estimate.value),
        stderr=inference.standard_error(estimate),
        interval=interval,
        # Weights are worth nothing for the episodes that they do not reach.
        effective_size=None if size is None else float(size * (1 - estimate.unsupported)),
        unsupported=float(estimate.unsupported),
        diagnostics=figures,
        sizes_by_step=estimate.sizes_by_step,
        estimate=estimate,
        assumptions=assumptions(tags, estimate, census, bool(overlap) and not estimated, on_policy),
        interval_without_markov=no_markov,
        **diagnostics.judge(findings),
    )


def _answer(job: Job, splits: Sequence[Results]) -> tuple[Estimate, tuple[float, float]]:
    estimate, problem = merging.of_splits([job.merge(it[job]) for it in splits]), job.problem
    return estimate, inference.interval(estimate, problem.settings.level, problem.census.possible)


def _notes(problem: Problem, results: Mapping[str, Result], source: Any) -> Iterator[str]:
    census, episodes = problem.census, problem.source.episodes
    yield from (
        f"{name}: {it.estimate.choice}" for name, it in results.items() if it.estimate.choice
    )
    yield from episodes.notes
    if isinstance(problem.behavior, Mapping):
        yield f"Propensities come from the given loggers, {', '.join(problem.behavior)}."
    elif problem.behavior:
        yield f"Propensities come from the given behaviour policy, {problem.behavior.name}."
    if source == MIXED_BEHAVIOR:
        yield (
            "The loggers count as one: their mixture, in proportion to their episodes. That "
            "assumes that they served the same population."
        )
    if source and source not in KNOWN_BEHAVIORS:
        yield f"Propensities were estimated from the logs, by {source}."
        if problem.sample.loggers and problem.sample.log_propensities is not None:
            yield (
                "They are those of all loggers together, since a logger's own mislead where it "
                "leaves out what the target does. To have them exact, for loggers that served the "
                "same population, log each one's probability in every row as propensity_<logger>."
            )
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
    if problem.features:
        yield f"Learners saw each action as its {problem.features.values.shape[1]:,} features."
    if census.weighted:
        yield "Episodes count by their sampling weights, so the value is the weighted population's."
    if episodes.units is not None:
        yield f"Intervals are clustered by unit, of which there are {len(episodes.clusters[0]):,}."
    yield from diagnostics.disagreements({name: it.interval for name, it in results.items()})


def _component(kind: str, instance: Any) -> dict[str, Any]:
    label = registry.label(kind, instance)
    return {"kind": kind, "label": label, **registry.describe(kind, instance)}
