"""Any policy with exploration added: uniform actions, or Gaussian noise."""

from __future__ import annotations

from typing import Any

import numpy as np

from opereg.arrays import Array, Observations
from opereg.checks import check_share
from opereg.continuous import ContinuousPolicy
from opereg.distributions import Normal
from opereg.errors import InputError
from opereg.loading import as_policy
from opereg.policies import History, Policy


def with_exploration(policy: Any, epsilon: float, action_labels: Array | None = None) -> Policy:
    """(1 - epsilon) * policy + epsilon / actions, over the actions that the policy has columns for.

    `policy` and `action_labels` are as in `as_policy`.
    """
    check_share("epsilon", epsilon)
    base = as_policy(policy, action_labels)
    if not isinstance(base, Policy):
        raise InputError(f"policy {base.name} has continuous actions. Add noise, not epsilon.")
    if epsilon == 0:
        return base

    def mixed(seen: Observations, step: Array | None, history: History | None) -> Array:
        probabilities = base(seen, step, history)
        return (1 - epsilon) * probabilities + epsilon / probabilities.shape[1]

    name = f"{base.name} with epsilon {epsilon:g}"
    return Policy(base.context.bind(mixed), name, base.action_labels)


def with_noise(
    policy: Any, deviation: float, low: Array | float = -np.inf, high: Array | float = np.inf
) -> ContinuousPolicy:
    """A deterministic policy smoothed by a Gaussian kernel, and clipped to [low, high].

    That gives it the density which importance weights need. Its value is the noisy policy's.
    """
    if not 0 < deviation < np.inf:
        raise InputError(f"the noise is {deviation}. Give a positive standard deviation.")
    base = as_policy(policy, continuous=True)
    if not isinstance(base, ContinuousPolicy):
        raise InputError(f"policy {base.name} has discrete actions. Add epsilon, not noise.")

    def noisy(seen: Observations, step: Array | None, history: History | None) -> Normal:
        draws = base(seen, step, history).draw(np.random.default_rng(0), 2)
        if draws.shape[1] > 1:
            raise InputError(f"policy {base.name} is random already. Leave out the noise.")
        return Normal(draws[:, 0], deviation, low, high)

    return ContinuousPolicy(base.context.bind(noisy), f"{base.name} with noise {deviation:g}")
