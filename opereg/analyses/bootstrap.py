"""Intervals from evaluating resampled logs, with every nuisance fitted afresh."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from opereg.analyses.base import Analysis, Context
from opereg.base.arrays import Array, distinct, group
from opereg.base.errors import InputError
from opereg.base.progress import progress_bar
from opereg.contracts.tags import Tags
from opereg.data.sample import Sample
from opereg.data.subsets import gather
from opereg.data.trajectories import Trajectories
from opereg.engine.settings import Settings
from opereg.report.report import Report
from opereg.stats import inference


@dataclass(frozen=True)
class Bootstrap(Analysis):
    """The percentile interval, centred on the estimate and widened as the normal one is."""

    resamples: int

    tags = Tags(sample_weights=True)

    @classmethod
    def asked(cls, settings: Settings) -> Bootstrap | None:
        if settings.interval != "bootstrap":
            return None
        if settings.resamples < (fewest := math.ceil(2 / (1 - settings.level) - 1 - 1e-9)):
            raise InputError(
                f"{settings.resamples} resamples cannot show the ends of a {settings.level:g} "
                f"interval. Give at least {fewest}."
            )
        return cls(settings.resamples)

    def needs(self, sample: Sample) -> list[str]:
        if sample.census.loose:
            sample.census.require_whole_episodes()
        return []

    def conclude(self, report: Report, measured: Sequence[Any], context: Context) -> Report:
        settings, logs = context.settings, context.logs
        evaluate, values = context.again(n_jobs=1), []
        work = (
            delayed(_values)(evaluate, logs, seed, len(report.estimates))
            for seed in np.random.SeedSequence(settings.seed).spawn(self.resamples)
        )
        with progress_bar("Resampling", self.resamples, settings.progress) as advance:
            for found in Parallel(settings.n_jobs, return_as="generator")(work):
                values.append(found)
                advance()
        possible, estimates = context.census.possible, {}
        for (name, result), draws in zip(
            report.estimates.items(), np.transpose(values), strict=True
        ):
            margins = _margins(draws, report.level)
            interval = inference.interval(result.estimate, report.level, possible, margins)
            estimates[name] = replace(result, interval=interval)
        note = f"Intervals are from {self.resamples} bootstrap resamples, each fitted afresh."
        if failed := int((~np.isfinite(values)).any(axis=1).sum()):
            note += f" In {failed}, an estimator had no answer, which counts as any value."
        return replace(
            report, estimates=estimates, interval_method="bootstrap", notes=(*report.notes, note)
        )


def resampled(logs: Trajectories, rng: np.random.Generator) -> Trajectories:
    """As many units, drawn with replacement. Copies share their unit, and so their fold."""
    logs = logs if logs.units is not None else replace(logs, units=logs.episode_ids)
    positions, codes = distinct(np.asarray(logs.units))
    members, drawn = group(codes, len(positions)), rng.integers(len(positions), size=len(positions))
    return gather(logs, np.concatenate([members[unit] for unit in drawn]))


def _values(
    evaluate: Callable[[Trajectories], Report], logs: Trajectories, seed: Any, size: int
) -> list[float]:
    try:
        report = evaluate(resampled(logs, np.random.default_rng(seed)))
    except InputError:
        return [math.nan] * size
    return [result.value for result in report.estimates.values()]


def _margins(draws: Array, level: float) -> tuple[float, float]:
    """How far the percentiles lie below and above the median. Failed draws count as extreme."""
    known = np.sort(draws[np.isfinite(draws)])
    rank = math.floor((len(draws) + 1) * (1 - level) / 2 + 1e-9) - (len(draws) - len(known))
    if rank < 1:
        return math.inf, math.inf
    centre = float(np.median(known))
    return centre - known[rank - 1], known[-rank] - centre
