"""What every report computes beside the estimators that were asked for."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opereg.base.errors import InputError
from opereg.components import registry
from opereg.contracts.components import Need, Nuisances
from opereg.contracts.estimate import Estimate
from opereg.contracts.predictions import Values, Weights
from opereg.contracts.tags import Tags
from opereg.data.densities import why_no_ratio
from opereg.data.sample import Sample
from opereg.engine.crossfit import Job, Statistic
from opereg.engine.problem import Problem
from opereg.score import normalised_score, score, step_means
from opereg.stats.diagnostics import Overlap
from opereg.stats.horizon import weigh_endings
from opereg.stats.positivity import exposed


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
        "returns": (True, _extreme_returns),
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
        estimate = replace(score(sample, Weights(ones, ones)), moments=None)
        if sample.census.ends_early:  # its support allows for the episodes that outlast the logs
            return estimate
        value = estimate.value + sample.census.usual_tail
        return replace(estimate, value=value, scored=value, support=None)


def without_markov(job: Job) -> Job | None:
    """Self-normalised weighting, with q if the job fits one anyway, as a second interval."""
    known = "behavior" in job.needs or job.problem.sample.log_propensities is not None
    if known and job.problem.census.horizon > 1:
        name = "wdr" if "q" in job.needs else "wpdis"
        with suppress(InputError):
            if any(Tags.of(part).markov for part in job.parts.values()):
                return Job.of(name, registry.component("estimator", name), job.problem)
    return None


def _extreme_returns(sample: Sample, _: Nuisances) -> tuple[float, float]:
    # Otherwise a censored episode would stretch the range by the rewards' origin.
    returns = sample.episode_sum(sample.discounts * (sample.rewards - sample.census.reward_origin))
    return returns.min(), returns.max()
