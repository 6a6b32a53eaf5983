"""The one score behind every estimator.

    psi = v_0(s_0) + sum_t g^t (W_t / K_t) e_t,     e_t = r_t + g v_{t+1}(s_{t+1}) - q_t(s_t, a_t)

An estimator chooses the weights W and the values q. Dividing by K_t, the probability that the log
has not been cut, is inverse probability of censoring weighting (IPCW). With the true W and q, psi
less its mean is the efficient influence function (Kallus and Uehara, JMLR 21, 2020).

A residual that lacks its outcome or its next observation counts as 0, and the others are divided by
the probability of having theirs. Means over episodes are by their sampling weights.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opereg.base.arrays import Array, divide
from opereg.contracts.estimate import Estimate, Fit
from opereg.contracts.predictions import Values, Weights
from opereg.data.sample import Sample
from opereg.stats.censoring import Censoring
from opereg.stats.events import Moments, leverage
from opereg.stats.support import StepSupport


def residuals(sample: Sample, values: Values | None) -> Array:
    """(N,) the Bellman residuals e_t, weighted for those missing. Without values, the rewards."""
    if values is None:
        return sample.rewards

    def compute() -> Array:
        if sample.census.complete:
            return sample.rewards + sample.gamma * sample.next_values(values.v) - values.q
        ahead = sample.at_next(values.v[sample.successors], slice(None))
        ahead *= sample.gamma * (sample.steps + 1 < sample.horizon)
        return sample.residual_factors * (sample.logged_rewards + ahead - values.q)

    return sample.remember((residuals, values), compute)


def mean_score(sample: Sample, terms: Array, values: Values | None = None) -> Estimate:
    """The mean of psi = v_0(s_0) + the sum of an episode's (N,) `terms`."""
    psi = sample.episode_sum(terms)
    value = float(np.average(psi, weights=sample.weights))
    influence, fit = sample.weighted(psi - value), None
    if values is not None:
        initial = sample.initial_mean(values.v)
        spread = values.v[sample.starts] - initial
        if sample.census.loose:
            owners, n = sample.point_episodes[sample.starts], sample.n_episodes
            influence = influence + np.bincount(owners, spread, n) * n / len(spread)
        else:
            influence = influence + sample.weighted(spread)
        value += initial
        fit = sample.remember((Fit, values), lambda: _fit(sample, values))
    return Estimate(value, influence, fit=fit, scored=value)


def score(sample: Sample, weights: Weights, values: Values | None = None) -> Estimate:
    """The estimate with weights W, as they are."""
    factors = sample.discounts * weights.action
    if sample.census.censored:
        factors /= sample.censoring_survival
    terms = factors * _errors(sample, values)
    if sample.unobserved is not None:
        factors *= sample.outcome_factors
        terms *= sample.outcome_factors
    estimate = _censored(mean_score(sample, terms, values), sample, terms, terms, values)
    return replace(
        with_leverage(estimate, sample, factors, values),
        support=StepSupport.of(sample, weights, weights.action != 0, values),
        approximate=weights.approximate,
    )


def with_leverage(
    estimate: Estimate, sample: Sample, factors: Array, values: Values | None
) -> Estimate:
    """With room for rare events, given the (N,) `factors` by which it multiplies the residuals."""
    mass, errors = sample.episode_sum(np.abs(factors)), residuals(sample, values)
    moments = sample.remember((Moments, values), lambda: Moments.of(sample, errors, values))
    return replace(estimate, mass=mass, leverage=leverage(sample, factors, mass), moments=moments)


def step_means(sample: Sample, log_weights: Array, values: Values | None = None) -> _StepMeans:
    """A block's share of the means by which `normalised_score` divides. Shares merge with `+`."""
    return _StepMeans.of(sample, *_log_mass_and_errors(sample, log_weights, values))


def normalised_score(
    sample: Sample, log_weights: Array, values: Values | None = None, means: Any = None
) -> Estimate:
    """The estimate with W_t / K_t divided by its mean m_t, in which ended episodes keep theirs.

    With T_t the step's mean term, dividing adds -sum_t T_t W_t / m_t to an episode's influence.
    `means` holds the merged `step_means` of all blocks; without it, the sample's own serve.
    """
    log_mass, errors = _log_mass_and_errors(sample, log_weights, values)
    means = means or _StepMeans.of(sample, log_mass, errors)
    estimate, weighted = _normalised(sample, log_mass, errors, means, values)
    support = StepSupport.of(sample, chained(sample, log_weights), weighted, values)
    return replace(estimate, support=support)


def _log_mass_and_errors(
    sample: Sample, log_weights: Array, values: Values | None
) -> tuple[Array, Array]:
    """(N,) log W_t / K_t, and g^t e_t."""
    if sample.modelled is None:
        log_mass = log_weights - np.log(sample.census.censoring_survival)[sample.steps]
    else:
        log_mass = log_weights - np.log(sample.censoring_survival)
    if sample.unobserved is not None:
        log_mass += _log(sample.outcome_factors)
    return log_mass, sample.discounts * _errors(sample, values)


def _errors(sample: Sample, values: Values | None) -> Array:
    """(N,) the residuals, before their `outcome_factors`, which go with the weights."""
    if values is None:
        return sample.logged_rewards
    errors = residuals(sample, values)
    return errors if sample.unobserved is None else errors * sample.staying.observed


def _normalised(
    sample: Sample, log_mass: Array, errors: Array, means: _StepMeans, values: Values | None
) -> tuple[Estimate, Array]:
    """The estimate, and the (N,) rows that have any weight."""
    n, steps = means.n_episodes, sample.steps
    log_total = np.where(np.isneginf(means.log_total), np.inf, means.log_total)  # 0 / 0 adds 0
    share = np.exp(log_mass - log_total[steps])

    # An episode that dominates a step leaves no residual there; the jackknife's factor restores it.
    centred, rest = n * share * (errors - means.value[steps]), 1 - sample.weighted_rows(share)
    centred = np.divide(centred, rest, out=np.zeros(len(share)), where=rest > 1e-12)
    ended = np.flatnonzero(sample.terminal)
    for sign in 1, -1:
        log_parts = _log(np.maximum(sign * means.value, 0)) - log_total
        log_later = np.append(np.logaddexp.accumulate(log_parts[::-1])[-2::-1], -np.inf)
        centred[ended] -= sign * n * np.exp(log_mass[ended] + log_later[steps[ended]])
    terms = n * share * errors
    estimate = _censored(mean_score(sample, centred, values), sample, centred, terms, values)
    value = float(sample.weighted_rows(terms).sum() / _total_weight(sample))
    value += 0.0 if values is None else sample.initial_mean(values.v)
    # Blocks keep their differences.
    offset = (estimate.value - value) * (sample.n_episodes < sample.census.n_episodes)
    return replace(
        with_leverage(estimate, sample, n * share * sample.discounts, values),
        value=value,
        scored=value,
        influence=estimate.influence + sample.weighted(np.full(sample.n_episodes, offset)),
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
    n_episodes: float

    @classmethod
    def of(cls, sample: Sample, log_mass: Array, values: Array) -> _StepMeans:
        logs = log_mass if sample.row_weights is None else log_mass + _log(sample.row_weights)
        ended = np.logaddexp.accumulate(_step_logsumexp(sample, logs, sample.terminal))
        running = _step_logsumexp(sample, logs, slice(None))
        log_total = np.logaddexp(running, np.append(-np.inf, ended[:-1]))
        share = np.exp(log_mass - np.nan_to_num(log_total)[sample.steps])
        return cls(log_total, sample.step_sum(share * values), _total_weight(sample))

    def __add__(self, other: _StepMeans) -> _StepMeans:
        log_total = np.logaddexp(self.log_total, other.log_total)
        mine, its = (np.exp(each.log_total - np.nan_to_num(log_total)) for each in (self, other))
        value = mine * self.value + its * other.value
        return _StepMeans(log_total, value, self.n_episodes + other.n_episodes)


def _total_weight(sample: Sample) -> float:
    return sample.n_episodes if sample.weights is None else float(sample.weights.sum())


def _log(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(values)


def _fit(sample: Sample, values: Values) -> Fit:
    errors, starts = residuals(sample, values), float(len(sample.starts))
    weights = sample.fit_weights(slice(None))
    if not sample.has_residuals.all():
        weights = sample.has_residuals * (1.0 if weights is None else weights)
    if weights is None:
        outcomes = values.q + errors - _usual_outcomes(sample)
        sums = sample.n_steps, errors @ errors, outcomes.sum(), outcomes @ outcomes
    else:
        errors = divide(errors, sample.residual_factors)
        outcomes = values.q + errors - _usual_outcomes(sample)
        sums = weights.sum(), weights @ errors**2, weights @ outcomes, weights @ outcomes**2
        starts = starts if sample.census.loose else _total_weight(sample)
    return Fit(*np.array([*sums, sample.initial_mean(values.v) * starts, starts]).tolist())


def _usual_outcomes(sample: Sample) -> Array | float:
    """(N,) what the mean reward adds up to from each row on, where no episode ends early."""
    census, gamma = sample.census, sample.gamma
    if census.ends_early:
        return 0.0
    left = census.horizon - np.arange(census.length)
    return (
        census.mean_reward * (left if gamma == 1 else (1 - gamma**left) / (1 - gamma))[sample.steps]
    )


def _censored(
    estimate: Estimate, sample: Sample, terms: Array, uncentred: Array, values: Values | None
) -> Estimate:
    """With the influence of estimating K_t, or on a block what the merge needs to add it."""
    censoring = Censoring.of(sample, terms, None if values is None else uncentred)
    if censoring is None or sample.n_episodes < sample.census.n_episodes:
        return replace(estimate, censoring=censoring)
    return replace(estimate, influence=estimate.influence + censoring.influence(sample.census))


def _step_logsumexp(sample: Sample, logs: Array, rows: Array | slice) -> Array:
    """(T,) the log of the sum of exp(logs) over those of `rows` at each step."""
    steps, logs = sample.steps[rows], logs[rows]
    peak = np.full(sample.census.length, np.finfo(float).min)
    np.maximum.at(peak, steps, logs)
    return peak + _log(np.bincount(steps, np.exp(logs - peak[steps]), len(peak)))
