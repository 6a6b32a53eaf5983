"""Events that the logs show somewhere, and that may not yet have happened where the target goes.

Influence values know only of the events that happened. So the size of an event is read from the
residuals of all rows, whatever their weight, and its effect from the weights of the target's rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from opereg.base.arrays import Additive, Array, divide
from opereg.contracts.estimate import Estimate
from opereg.contracts.predictions import Values
from opereg.data.census import Census
from opereg.data.sample import Sample


@dataclass(frozen=True, eq=False)
class Moments(Additive):
    """Sums over rows, in units of `Census.reward_spread`.

    Rows whose pair (s, a) was new to q are left out: they show a gap in the logs, not chance.

    Attributes:
        residuals: (5,) of the residual's powers from 0 to 4.
        rewards: (5,) the same of the reward.
        modelled: whether there is a q. Without one, the residuals are the rewards.
    """

    residuals: Array
    rewards: Array
    modelled: bool

    @classmethod
    def of(cls, sample: Sample, errors: Array, values: Values | None) -> Moments:
        unit = sample.census.reward_spread or 1.0
        rewards = sample.logged_rewards - sample.census.mean_reward
        if values is None:
            errors = rewards
        elif not sample.census.complete:
            errors = divide(errors, sample.residual_factors)
        # Where events were all kept and other rows thinned, an event has the lesser weight.
        errors, known = sample.weighted_rows(errors), _known(sample, values)
        of_rewards = _powers(rewards[known] / unit)
        of_errors = of_rewards if errors is rewards else _powers(errors[known] / unit)
        return cls(of_errors, of_rewards, values is not None)

    def event_sizes(self, census: Census) -> tuple[float, float]:
        """The a and b of the distribution on (-a, 0, b) that has the residuals' first four moments.

        For a rare loss, a is its size and b about 0. For normal noise both are 1.7 standard
        deviations, and in a deterministic process 0.
        """
        variance, third, fourth = _central(self.residuals)
        gap, square = (third / variance, fourth / variance) if variance > 1e-18 else (0.0, 0.0)
        sizes = (math.sqrt(max(4 * square - 3 * gap**2, 0)) + np.array([-gap, gap])) / 2
        sizes = sizes.clip(0) * census.reward_spread
        if _central(self.rewards)[0] < 1e-12:
            # Rewards that never varied do not show that a process is deterministic.
            least, most = census.value_range()
            sizes = np.maximum(sizes, census.reward_spread if self.modelled else most - least)
        return float(sizes[0]), float(sizes[1])


def leverage(sample: Sample, weights: Array, mass: Array) -> Array:
    """(n,) sum W^2 / sum |W| over each episode, of which `mass` is the divisor, over n."""
    if sample.n_steps == sample.n_episodes:
        return mass * (1 / sample.census.n_episodes)
    return divide(sample.episode_sum(weights * weights), mass) / sample.census.n_episodes


def with_event_sizes(estimate: Estimate, census: Census) -> Estimate:
    """The whole logs' estimate. Where every return must be the same, nothing gives it a scale."""
    if census.reward_spread == 0:
        return replace(estimate, event_sizes=(math.inf, math.inf))
    if estimate.moments is None:
        return estimate
    return replace(estimate, event_sizes=estimate.moments.event_sizes(census))


def _known(sample: Sample, values: Values | None) -> Array | slice:
    """The rows whose residuals count; a slice if that is all of them, which spares a copy."""
    if values is None:
        if sample.unobserved is None:
            return slice(None)
        known = sample.outcome_factors > 0
    else:
        known = (sample.residual_factors > 0) & sample.has_residuals
        if values.novel is not None:
            known &= ~values.novel
    return slice(None) if known.all() else known


def _powers(values: Array) -> Array:
    squares = values * values
    return np.array([len(values), values.sum(), squares.sum(), squares @ values, squares @ squares])


def _central(powers: Array) -> tuple[float, float, float]:
    """The second, third and fourth central moments."""
    _, mean, second, third, fourth = divide(powers, powers[0])
    return (
        second - mean**2,
        third - 3 * mean * second + 2 * mean**3,
        fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4,
    )
