"""The one score behind every estimator.

    psi = v_0(s_0) + sum_t g^t (W_t / K_t) e_t,     e_t = r_t + g v_{t+1}(s_{t+1}) - q_t(s_t, a_t)

An estimator chooses the weights W and the values q; K_t undoes censoring.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from opereg.arrays import Array, divide
from opereg.contracts import Estimate, Values, Weights
from opereg.sample import Sample
from opereg.support import effective_sizes, first_empty_step, unsupported


def residuals(sample: Sample, values: Values | None) -> Array:
    """(N,) the Bellman residuals e_t. Without values, q is 0 and they are the rewards."""
    if values is None:
        return sample.rewards
    return sample.rewards + sample.gamma * sample.next_values(values.v) - values.q


def mean_score(sample: Sample, terms: Array, values: Values | None = None) -> Estimate:
    """The mean of psi = v_0(s_0) + the sum of an episode's (N,) `terms`."""
    n, psi = sample.n_episodes, sample.episode_sum(terms)
    value, influence = psi.mean(), psi - psi.mean()
    if values is not None:
        initial = values.v[sample.starts]
        spread = np.bincount(sample.point_episodes[sample.starts], initial - initial.mean(), n)
        value, influence = value + initial.mean(), influence + spread * n / len(initial)
    return Estimate(float(value), influence)


def score(sample: Sample, weights: Weights, values: Values | None = None) -> Estimate:
    """The estimate with weights W, as they are."""
    factors = sample.discounts * weights.action / sample.uncut
    terms = factors * residuals(sample, values)
    estimate = mean_score(sample, terms, values)
    influence = estimate.influence + _censoring_influence(sample, terms, factors, values)
    estimate = replace(estimate, influence=influence)
    return _with_support(estimate, sample, weights, weights.action != 0, values)


def normalised_score(sample: Sample, log_weights: Array, values: Values | None = None) -> Estimate:
    """The estimate with W_t / K_t divided by its mean m_t, in which ended episodes keep theirs.

    With T_t the step's mean term, dividing adds -sum_t T_t W_t / m_t to an episode's influence.
    """
    n, steps = sample.n_episodes, sample.steps
    log_mass = log_weights - np.log(sample.uncut)
    ended = np.flatnonzero(sample.terminal)
    log_ended = np.logaddexp.accumulate(_step_logsumexp(sample, log_mass, ended))
    log_total = np.logaddexp(
        _step_logsumexp(sample, log_mass, slice(None)), np.append(-np.inf, log_ended[:-1])
    )
    log_total[np.isneginf(log_total)] = np.inf  # a step without weight adds nothing
    share = np.exp(log_mass - log_total[steps])
    factors = n * share * sample.discounts
    terms = factors * residuals(sample, values)
    step_means = sample.step_sum(terms) / n

    # An episode that dominates a step leaves no residual there; the jackknife's factor restores it.
    centred = divide(terms - n * share * step_means[steps], 1 - share)
    for sign in 1, -1:
        with np.errstate(divide="ignore"):
            log_parts = np.log(np.maximum(sign * step_means, 0)) - log_total
        log_later = np.append(np.logaddexp.accumulate(log_parts[::-1])[-2::-1], -np.inf)
        centred[ended] -= sign * n * np.exp(log_mass[ended] + log_later[steps[ended]])
    influence = mean_score(sample, centred, values).influence
    influence += _censoring_influence(sample, centred, factors, values)
    estimate = Estimate(mean_score(sample, terms, values).value, influence)
    return _with_support(estimate, sample, chained(sample, log_weights), share > 0, values)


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


def _with_support(
    estimate: Estimate, sample: Sample, weights: Weights, weighted: Array, values: Values | None
) -> Estimate:
    share, allowance = unsupported(sample, weights)
    size, sizes = effective_sizes(sample, weights.action)
    estimate = replace(
        estimate,
        allowance=allowance,
        unsupported=share,
        effective_size=size,
        sizes_by_step=sizes,
        weights=sample.discounts * weights.action / sample.uncut,
        values=values,
    )
    if (step := first_empty_step(sample, weighted)) is None:
        return estimate
    note = f"No logged episode carries weight at step {step}"
    if values is None:
        return replace(estimate, value=np.nan, notes=(f"{note}, so weighting has no answer.",))
    return replace(estimate, notes=(f"{note}; from there the estimate rests on q alone.",))


def _censoring_influence(
    sample: Sample, terms: Array, factors: Array, values: Values | None
) -> Array:
    """(n,) the influence of estimating the shares of rows at which the log, or s', is missing."""
    running, logged_on = ~sample.terminal, np.ones(sample.n_steps, bool)
    logged_on[sample.last] = False

    def of_share(kept: Array, carried: Array) -> Array:
        """For (T,) sums that are divided by the share of each step's running rows in `kept`."""
        if not (carried * sample.step_sum(running & ~kept)).any():
            return np.zeros(sample.n_episodes)
        each = [
            rows * divide(carried, sample.step_sum(rows))[sample.steps] for rows in (running, kept)
        ]
        return sample.episode_sum(each[0] - each[1])

    influence = of_share(logged_on, np.append(np.cumsum(sample.step_sum(terms)[::-1])[-2::-1], 0))
    if values is not None and sample.stand_in.any():
        moved = sample.continuation * (values.v[sample.successors] - values.v[: sample.n_steps])
        moved *= factors * sample.gamma * (sample.steps + 1 < sample.horizon)
        influence += of_share(sample.successors >= 0, sample.step_sum(moved))
    return influence


def _step_logsumexp(sample: Sample, logs: Array, rows: Array | slice) -> Array:
    """(T,) the log of the sum of exp(logs) over those of `rows` at each step."""
    steps, logs = sample.steps[rows], logs[rows]
    peak = np.full(sample.length, np.finfo(float).min)
    np.maximum.at(peak, steps, logs)
    with np.errstate(divide="ignore"):
        return peak + np.log(np.bincount(steps, np.exp(logs - peak[steps]), sample.length))
