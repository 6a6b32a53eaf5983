"""Pooled logistic regression: logit p = logit(the step's share) + delta_t + x . beta.

Tests and fits read only sums, so every episode of long logs counts in them.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, expit, logit

from opereg import Fold, Sample
from opereg.plugin import Additive, Array
from opereg_plugins.learners.censoring.design import CURVED, Design, score_terms
from opereg_plugins.learners.censoring.events import Event
from opereg_plugins.learners.subsamples import at_random

FALSE_ALARMS = 0.05
"""About how often a model is fitted where staying depends on nothing but the step."""
WORTH_ADDING, EVENTS_A_COLUMN = 0.05, 20
"""A group joins a model at this level, or untested with this many events for each column."""
MOST_ROWS, MOST_STEPS, LONGEST_STEP = 50_000, 15, 4.0
RIDGES = 0.1, 1e4


@dataclass(frozen=True, eq=False)
class Moments(Additive):
    """For residuals e of variance v: sums of e x and v x x^T, and by step of e, v and v x."""

    slope: Array
    gram: Array
    step_slope: Array
    step_total: Array
    step_sums: Array

    @classmethod
    def of(cls, batches: Iterable[tuple[Array, ...]], length: int, width: int) -> Moments:
        """From batches of steps, columns, residuals and variances."""
        total = cls(
            *(
                np.zeros(it)
                for it in [(width,), (width, width), (length,), (length,), (length, width)]
            )
        )
        for steps, x, errors, variances in batches:
            by_step = sparse.csc_array((variances, steps, np.arange(len(x) + 1)), (length, len(x)))
            total += cls(
                errors @ x,
                x.T @ (variances[:, None] * x),
                np.bincount(steps, errors, length),
                np.bincount(steps, variances, length),
                by_step @ x,
            )
        return total

    def within_steps(self) -> tuple[Array, Array]:
        """`slope` and `gram` with each step's intercept profiled out."""
        means = self.step_sums / self.step_total.clip(1e-300)[:, None]
        return self.slope - self.step_slope @ means, self.gram - self.step_sums.T @ means


class Selection(NamedTuple):
    """Whether staying depends on more than the step, and the columns for a model of it."""

    dependent: bool
    columns: Array


def select(design: Design, event: Event, fold: Fold) -> Selection:
    """By Rao's score tests of each group of columns, against the shares by step."""
    groups = {name: columns for name, columns in design.groups.items() if len(columns)}
    width = 1 + sum(map(len, groups.values()))

    def moments(sample: Sample) -> Moments:
        errors, variances = score_terms(event, sample, event.shares(sample.census)[sample.steps])
        batches = design.batches(sample, np.flatnonzero(event.at_risk(sample)))
        parts = ((sample.steps[at], x, errors[at], variances[at]) for at, x in batches)
        return Moments.of(parts, sample.census.length, width)

    sums = fold.total((design, "tests"), moments, held_out=True)
    slope, gram = sums.within_steps()

    def statistic(columns: Array) -> Array:
        """The chi-squared and its degrees of freedom."""
        sizes, axes = np.linalg.eigh(gram[np.ix_(columns, columns)])
        kept = sizes > 1e-8 * sums.gram[0, 0]
        return np.array([np.sum((slope[columns] @ axes)[kept] ** 2 / sizes[kept]), kept.sum()])

    def p_value(columns: Array, given: Array) -> float:
        chi_squared, df = statistic(np.append(given, columns)) - statistic(given)
        return float(chdtrc(df, max(chi_squared, 0))) if df > 0 else 1.0

    chosen, events = np.zeros(1, int), event.rarer_count(fold.sample)
    alone = {
        name: p_value(columns, design.linear if name in CURVED else chosen)
        for name, columns in groups.items()
    }
    if len(design.z) > len(design.groups["state"]):
        # The kept columns were picked for their z, so the largest of all is what can be tested.
        screened = "next state" if event == Event.CONTINUED else "state"
        alone[screened] = len(design.z) * chdtrc(1, np.max(design.z**2))
    n_events = sum(bool(it.varies(fold.sample.census).any()) for it in Event)
    level = FALSE_ALARMS / max(len(alone) * n_events, 1)
    for name, columns in groups.items():
        cheap = name not in ("history", *CURVED) and events > EVENTS_A_COLUMN * len(columns)
        if (
            cheap
            or p_value(columns, chosen) < WORTH_ADDING
            or (len(chosen) == 1 and alone[name] < level)
        ):
            chosen = np.append(chosen, columns)
    return Selection(min(alone.values(), default=1) < level, chosen)


@dataclass(frozen=True, eq=False)
class Logistic:
    """Each delta has a standard normal prior, and each beta one whose precision is its `ridge`."""

    design: Design
    event: Event
    columns: Array
    delta: Array
    beta: Array
    ridge: Array

    @classmethod
    def fit(cls, design: Design, event: Event, columns: Array, sample: Sample) -> Logistic:
        """By Newton's method on at most `MOST_ROWS`, with ridges by empirical Bayes."""
        delta, beta = np.zeros(sample.census.length), np.zeros(len(columns))
        model = cls(design, event, columns, delta, beta, np.where(columns > 0, 1.0, 1e-3))
        rows = at_random(sample, event.at_risk(sample), MOST_ROWS, seed=0)
        batches = list(model._batches(sample, rows))
        for _ in range(MOST_STEPS if batches else 0):
            delta, beta, variances = model._newton(model._moments(sample, batches))
            move = max(np.abs(delta[sample.steps[at]] + x @ beta).max() for at, x in batches)
            model = model._moved(delta, beta, min(1, LONGEST_STEP / max(move, 1e-9)))
            model = model._tuned(variances) if move < LONGEST_STEP else model
            if move < 1e-3:
                break
        return model

    def refit(self, fold: Fold) -> Logistic:
        """The one-step estimator from this fit and all the fold's training episodes."""

        def moments(sample: Sample) -> Moments:
            rows = np.flatnonzero(self.event.at_risk(sample))
            return self._moments(sample, self._batches(sample, rows))

        delta, beta, _ = self._newton(fold.total(self, moments))
        return self._moved(delta, beta, 1.0)

    @property
    def size(self) -> int:
        """About how many parameters it has. The steps' are nearly those of the shares."""
        return len(self.columns) + int(np.count_nonzero(self.delta))

    def __call__(self, sample: Sample) -> Array:
        probabilities = self.event.shares(sample.census)[sample.steps]
        rows = np.flatnonzero(self.event.varies(sample.census)[sample.steps])
        for at, x in self._batches(sample, rows):
            probabilities[at] = self._at(sample, at, x)
        return probabilities

    def _batches(self, sample: Sample, rows: Array) -> Iterable[tuple[Array, Array]]:
        return ((at, x[:, self.columns]) for at, x in self.design.batches(sample, rows))

    def _at(self, sample: Sample, rows: Array, x: Array) -> Array:
        offsets = logit(self.event.shares(sample.census)) + self.delta
        return expit(offsets[sample.steps[rows]] + x @ self.beta)

    def _moments(self, sample: Sample, batches: Iterable[tuple[Array, Array]]) -> Moments:
        weights, happened = self.event.weights(sample), self.event.happened(sample)

        def terms(at: Array, x: Array) -> tuple[Array, ...]:
            p = self._at(sample, at, x)
            return sample.steps[at], x, weights[at] * (happened[at] - p), weights[at] * p * (1 - p)

        return Moments.of((terms(*it) for it in batches), len(self.delta), len(self.beta))

    def _newton(self, sums: Moments) -> tuple[Array, Array, Array]:
        """The steps in delta and beta, and the posterior variances of beta."""
        sums = replace(
            sums, step_slope=sums.step_slope - self.delta, step_total=sums.step_total + 1
        )
        slope, gram = sums.within_steps()
        inverse = np.linalg.inv(gram + np.diag(self.ridge))
        beta = inverse @ (slope - self.ridge * self.beta)
        return (sums.step_slope - sums.step_sums @ beta) / sums.step_total, beta, np.diag(inverse)

    def _tuned(self, variances: Array) -> Logistic:
        """MacKay's update of each group's ridge: its effective parameters over their squares."""
        ridge = self.ridge.copy()
        for group in self.design.groups.values():
            if (own := np.isin(self.columns, group)).any():
                effective = np.sum(1 - ridge[own] * variances[own])
                ridge[own] = np.clip(effective / (np.sum(self.beta[own] ** 2) + 1e-12), *RIDGES)
        return replace(self, ridge=ridge)

    def _moved(self, delta: Array, beta: Array, share: float) -> Logistic:
        return replace(self, delta=self.delta + share * delta, beta=self.beta + share * beta)
