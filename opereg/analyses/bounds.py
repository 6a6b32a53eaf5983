"""Semiparametric efficiency bounds, the variances of the efficient influence functions, from logs.

    NMDP: Var v_0 + sum_t g^2t E[nu_t^2 e_t^2]        MDP: Var v_0 + sum_t g^2t E[mu_t^2 e_t^2]

A log's own nu_t^2 is nearly always far below its mean, so the first uses the role `squared_ratio`,
E[nu_t^2 | s_t, a_t]. Both take held-out residuals, so an error in q raises them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from opereg.analyses.base import Analysis, Context
from opereg.base.arrays import Array, divide
from opereg.contracts.components import Need, Nuisances
from opereg.contracts.estimate import Bounds
from opereg.contracts.tags import Tags
from opereg.data.sample import Sample
from opereg.engine.settings import Settings
from opereg.report.report import Report
from opereg.score import mean_score, residuals


@dataclass(frozen=True)
class BoundsEstimator(Analysis):
    """The efficiency bounds, as `report.bounds`."""

    tags = Tags(markov=True)

    @classmethod
    def asked(cls, settings: Settings) -> BoundsEstimator | None:
        return cls() if settings.bounds else None

    def needs(self, sample: Sample) -> list[str | Need]:
        sample.census.require_whole_episodes()
        poolable = sample.target.movable and sample.transitions.any()
        pooled = [Need("pooled_q", optional=True)] if poolable else []
        return ["q", "ratio", "squared_ratio", "behavior", *pooled]

    def measure(self, sample: Sample, nuisances: Nuisances) -> Bounds:
        noise = (sample.discounts * residuals(sample, nuisances.q)) ** 2 / sample.censoring_survival
        noise = divide(noise, sample.residual_factors)
        initial = nuisances.q.v[sample.starts].var()

        def bound(squared_weights: Array) -> float:
            return float(initial + squared_weights @ noise / sample.n_episodes)

        pooled = math.nan
        if "pooled_q" in nuisances:
            fit = nuisances["pooled_q"]
            pooled = math.inf if fit.drift else mean_score(sample, fit.terms, fit).influence.var()
        squares = nuisances["squared_ratio"].action, nuisances.marginal_ratio.action**2
        return Bounds(bound(squares[0]), bound(squares[1]), float(pooled))

    def conclude(self, report: Report, measured: Sequence[Bounds], context: Context) -> Report:
        return replace(report, bounds=measured[-1])
