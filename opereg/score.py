"""The one score behind every estimator.

    psi = v_0(s_0) + sum_t g^t (W_t / K_t) e_t,     e_t = r_t + g v_{t+1}(s_{t+1}) - q_t(s_t, a_t)

An estimator chooses the weights W and the values q; K_t undoes censoring.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from opereg.base.arrays import Array, divide
from opereg.contracts.estimate import Estimate, Fit
from opereg.contracts.predictions import Values, Weights
from opereg.data.sample import Sample
from opereg.engine.totals import overall
from opereg.stats.support import StepSupport


def residuals(sample: Sample, values: Values | None) -> Array:
    """(N,) the Bellman residuals e_t. Without values, q is 0 and they are the rewards."""
    if values is None:
        return sample.rewards

    def compute() -> Array:
        return sample.rewards + sample.gamma * sample.next_values(values.v) - values.q

    return sample.remember((residuals, values), compute)


def mean_score(sample: Sample, terms: Array, values: Values | None = None) -> Estimate:
    """The mean of psi = v_0(s_0) + the sum of an episode's (N,) `terms`."""
    n, psi = sample.n_episodes, sample.episode_sum(terms)
    value, influence = psi.mean(), psi - psi.mean()
    if values is None:
        return Estimate(float(value), influence)
    initial = values.v[sample.starts]
    spread = np.bincount(sample.point_episodes[sample.starts], initial - initial.mean(), n)
    return Estimate(
        float(value + initial.mean()),
        influence + spread * n / len(initial),
        fit=sample.remember((Fit, values), lambda: _fit(sample, values)),
    )


def score(sample: Sample, weights: Weights, values: Values | None = None) -> Estimate:
    """The estimate with weights W, as they are."""
    factors = sample.discounts * weights.action / sample.censoring_survival
    terms = factors * residuals(sample, values)
    estimate = mean_score(sample, terms, values)
    return replace(
        estimate,
        influence=estimate.influence + _censoring_influence(sample, terms, factors, values),
        support=StepSupport.of(sample, weights, weights.action != 0, alone=values is None),
        mass=sample.episode_sum(np.abs(factors)),
        approximate=weights.approximate,
    )


def normalised_score(sample: Sample, log_weights: Array, values: Values | None = None) -> Estimate:
    """The estimate with W_t / K_t divided by its mean m_t, in which ended episodes keep theirs.

    With T_t the step's mean term, dividing adds -sum_t T_t W_t / m_t to an episode's influence.
    """
    estimate, weighted = _normalised(sample, log_weights, values)
    support = StepSupport.of(sample, chained(sample, log_weights), weighted, values is None)
    return replace(estimate, support=support)


def _normalised(
    sample: Sample, log_weights: Array, values: Values | None
) -> tuple[Estimate, Array]:
    """The estimate, and the (N,) rows that have any weight."""
    n, steps = sample.census.n_episodes, sample.steps
    log_mass = log_weights - np.log(sample.census.censoring_survival)[steps]
    errors = sample.discounts * residuals(sample, values)
    means = overall(_StepMeans.of(sample, log_mass, errors))
    log_total = np.where(np.isneginf(means.log_total), np.inf, means.log_total)  # 0 / 0 adds 0
    share = np.exp(log_mass - log_total[steps])

    # An episode that dominates a step leaves no residual there; the jackknife's factor restores it.
    centred = n * share * (errors - means.value[steps])
    centred = np.divide(centred, 1 - share, out=np.zeros(len(share)), where=share != 1)
    ended = np.flatnonzero(sample.terminal)
    for sign in 1, -1:
        with np.errstate(divide="ignore"):
            log_parts = np.log(np.maximum(sign * means.value, 0)) - log_total
        log_later = np.append(np.logaddexp.accumulate(log_parts[::-1])[-2::-1], -np.inf)
        centred[ended] -= sign * n * np.exp(log_mass[ended] + log_later[steps[ended]])
    estimate = mean_score(sample, centred, values)
    factors = n * share * sample.discounts
    value = n * share @ errors / sample.n_episodes
    value += 0.0 if values is None else values.v[sample.starts].mean()
    influence = estimate.influence + _censoring_influence(sample, centred, factors, values)
    return replace(
        estimate,
        value=float(value),
        influence=influence + (estimate.value - value),  # so that blocks keep their differences
        mass=sample.episode_sum(factors),
    ), share > 0


def chained(sample: Sample, log_weights: Array) -> Weights:
    """The weights of a product of ratios, where each step starts from the one before."""
    weights = np.exp(log_weights)
    return Weights(action=weights, state=sample.previous(weights, first=1.0))


def plug_in(value: float, corrected: Estimate) -> Estimate:
    """The estimate of a method that trusts one fitted nuisance, given its doubly robust form.

    Its error is the gap between the two, which is known, plus the error of `corrected`. The
    spread of its own score would leave out the nuisance's error.
    """
    return replace(corrected, value=value, bias=value - corrected.value)


@dataclass(frozen=True, eq=False)
class _StepMeans:
    """(T,) the log of each step's total weight, and the weighted mean of a row quantity."""

    log_total: Array
    value: Array

    @classmethod
    def of(cls, sample: Sample, log_mass: Array, values: Array) -> _StepMeans:
        ended = np.logaddexp.accumulate(_step_logsumexp(sample, log_mass, sample.terminal))
        running = _step_logsumexp(sample, log_mass, slice(None))
        log_total = np.logaddexp(running, np.append(-np.inf, ended[:-1]))
        share = np.exp(log_mass - np.nan_to_num(log_total)[sample.steps])
        return cls(log_total, sample.step_sum(share * values))

    def __add__(self, other: _StepMeans) -> _StepMeans:
        log_total = np.logaddexp(self.log_total, other.log_total)
        mine, its = (np.exp(each.log_total - np.nan_to_num(log_total)) for each in (self, other))
        return _StepMeans(log_total, mine * self.value + its * other.value)


def _fit(sample: Sample, values: Values) -> Fit:
    errors, initial = residuals(sample, values), values.v[sample.starts]
    outcomes = values.q + errors
    squares = float(errors @ errors), outcomes.sum(), float(outcomes @ outcomes)
    return Fit(sample.n_steps, *squares, initial.sum(), len(initial))


def _censoring_influence(
    sample: Sample, terms: Array, factors: Array, values: Values | None
) -> Array | float:
    """(n,) the influence of estimating the shares of rows at which the log, or s', is missing."""
    census = sample.census
    absent = values is not None and not census.complete
    if not (absent or census.cut[:-1].any()):
        return 0.0
    moved = np.zeros(sample.n_steps)
    if values is not None:
        moved = sample.continuation * (values.v[sample.successors] - values.v[: sample.n_steps])
        moved *= factors * sample.gamma * (sample.steps + 1 < sample.horizon)
    by_step, moved_by_step = overall(np.array([sample.step_sum(terms), sample.step_sum(moved)]))

    def of_share(kept: Array, counts: Array, carried: Array) -> Array:
        """For (T,) sums that are divided by the share of each step's running rows in `kept`."""
        running = ~sample.terminal * divide(carried, census.running)[sample.steps]
        return sample.episode_sum(running - kept * divide(carried, counts)[sample.steps])

    logged_on = np.ones(sample.n_steps, bool)
    logged_on[sample.last] = False
    later = np.append(np.cumsum(by_step[::-1])[-2::-1], 0)
    cuts = of_share(logged_on, np.append(census.rows[1:], 0), later)
    return cuts + of_share(sample.successors >= 0, census.known, moved_by_step)


def _step_logsumexp(sample: Sample, logs: Array, rows: Array | slice) -> Array:
    """(T,) the log of the sum of exp(logs) over those of `rows` at each step."""
    steps, logs = sample.steps[rows], logs[rows]
    peak = np.full(sample.census.length, np.finfo(float).min)
    np.maximum.at(peak, steps, logs)
    with np.errstate(divide="ignore"):
        return peak + np.log(np.bincount(steps, np.exp(logs - peak[steps]), len(peak)))
