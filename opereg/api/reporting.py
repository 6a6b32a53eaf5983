"""From a target's estimates to its report: intervals, verdicts, and what they rest on."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opereg.components import registry
from opereg.contracts.estimate import Estimate
from opereg.data.densities import why_no_ratio
from opereg.engine.plan import Plan
from opereg.engine.study import LOGGED_BEHAVIOR, Study
from opereg.report.report import Report, Result
from opereg.stats import diagnostics, inference, merging
from opereg.stats.diagnostics import Finding, Overlap


class Findings(NamedTuple):
    """What one split into folds gave: the logging policy's value too, and analyses' measures."""

    estimates: Mapping[str, Estimate]
    logged: Estimate | None
    overlap: Overlap | None
    measured: Mapping[str, Any]


def make_report(study: Study, plan: Plan, splits: Sequence[Findings]) -> Report:
    settings, census, last = study.settings, study.census, splits[-1]
    estimates = {
        name: merging.of_splits([split.estimates[name] for split in splits])
        for name in last.estimates
    }
    notes = [f"{name}: {each.choice}" for name, each in estimates.items() if each.choice]
    notes += study.episodes.notes
    if study.behavior:
        notes.append(f"Propensities come from the given behaviour policy, {study.behavior.name}.")
    source = last.overlap and registry.label("learner", plan.roles.learner("behavior"))
    if estimated := source not in (None, LOGGED_BEHAVIOR):
        notes.append(f"Propensities were estimated from the logs, by {source}.")
    if why := why_no_ratio(plan.sample):
        notes.append(f"No action ratios were used: {why.partition('. ')[0]}.")
    if census.horizon < math.inf and (cut := int(census.cut.sum())):
        notes.append(f"{cut:,} episodes were cut before the horizon and are treated as censored.")
    ids, units = study.episodes.clusters
    n_units = None if units is None else len(ids)
    if n_units:
        notes.append(f"Intervals are clustered by unit, of which there are {n_units:,}.")
    findings = list(diagnostics.check_logs(census, n_units, last.overlap, estimated))
    policy = plan.sample.target.policy
    return Report(
        estimates=_results(study, estimates, findings),
        policy=policy.name if policy else "the logged target",
        gamma=census.gamma,
        horizon=census.horizon,
        horizon_origin=study.estimand.origin,
        level=settings.level,
        seed=int(settings.seed),
        folds=int(settings.folds),
        repeats=int(settings.repeats),
        n_episodes=len(study.episodes),
        n_steps=int(study.episodes.lengths.sum()),
        logged=last.logged,
        overlap=last.overlap,
        components=(
            *(_component("estimator", estimator) for estimator in plan.chosen.values()),
            *({"role": role, **_component("learner", it)} for role, it in plan.learners()),
        ),
        notes=tuple(notes),
    )


def _results(
    study: Study, estimates: Mapping[str, Estimate], findings: Sequence[Finding]
) -> dict[str, Result]:
    census, (ids, units) = study.census, study.episodes.clusters
    least, most = census.limits[:, 0]
    intervals = {
        name: inference.interval(estimate, study.settings.level, (float(least), float(most)))
        for name, estimate in estimates.items()
    }
    results, noun = {}, "episodes" if units is None else "units"
    for name, estimate in estimates.items():
        figures = diagnostics.measure(estimate)
        own = diagnostics.check_estimate(estimate, figures, census, ids, noun)
        verdict, reasons = diagnostics.judge(
            [*own, *findings, *diagnostics.check_agreement(name, intervals)]
        )
        size = estimate.effective_size
        results[name] = Result(
            value=float(estimate.value),
            stderr=inference.standard_error(estimate),
            interval=intervals[name],
            effective_size=None if size is None else float(size),
            unsupported=float(estimate.unsupported),
            verdict=verdict,
            reasons=reasons,
            diagnostics=figures,
            sizes_by_step=estimate.sizes_by_step,
            estimate=estimate,
        )
    return results


def _component(kind: str, instance: Any) -> dict[str, Any]:
    label = registry.label(kind, instance)
    return {"kind": kind, "label": label, **registry.describe(kind, instance)}
