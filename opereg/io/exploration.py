"""Any policy with exploration added: uniform actions, or Gaussian noise."""

from __future__ import annotations

from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from opereg.base.arrays import Array, Observations
from opereg.base.checks import check_share
from opereg.base.errors import InputError
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import Policy
from opereg.data.policies.distributions import Normal
from opereg.data.policies.history import History
from opereg.io.derived import derived
from opereg.io.policies import as_policy


def with_exploration(policy: Any, epsilon: float, action_labels: Array | None = None) -> Policy:
    """(1 - epsilon) * policy + epsilon / actions, over the actions that the policy has columns for.

    Under action masks, only the available ones share epsilon. `policy` and `action_labels` are
    as in `as_policy`.
    """
    check_share("epsilon", epsilon)
    base = as_policy(policy, action_labels)
    if not isinstance(base, Policy):
        raise InputError(f"policy {base.name} has continuous actions. Add noise, not epsilon.")
    if epsilon == 0:
        return base

    inner = base.on_stacks()

    def mixed(
        seen: Observations, step: Array | None, history: History | None, available: Array | None
    ) -> Array:
        probabilities = inner(seen, step, history, available)
        allowed = np.ones((1, probabilities.shape[1])) if available is None else available
        return (1 - epsilon) * probabilities + epsilon * allowed / allowed.sum(axis=1)[:, None]

    name = f"{base.name} with epsilon {epsilon:g}"
    return derived(base, inner.context.bind(mixed), name, partial(with_exploration, inner, epsilon))


def with_noise(
    policy: Any,
    deviation: float,
    low: Array | float | None = None,
    high: Array | float | None = None,
) -> ContinuousPolicy:
    """A deterministic policy smoothed by a Gaussian kernel, and clipped to [low, high].

    That gives it the density which importance weights need. Its value is the noisy policy's.
    The bounds are by default those of a model's actions, and otherwise there are none.
    """
    if not isinstance(deviation, Real) or not 0 < deviation < np.inf:
        raise InputError(f"the noise is {deviation}. Give a positive standard deviation.")
    base = as_policy(policy, continuous=True)
    if not isinstance(base, ContinuousPolicy):
        raise InputError(f"policy {base.name} has discrete actions. Add epsilon, not noise.")
    bounds = base.bounds[0] if low is None else low, base.bounds[1] if high is None else high
    if not np.all(np.less(*bounds)):
        raise InputError(f"the bounds are {bounds[0]} and {bounds[1]}. Give low below high.")

    inner = base.on_stacks()

    def noisy(seen: Observations, *context: Any) -> Normal:
        draws = inner(seen, *context).draw(np.random.default_rng(0), 2)
        if draws.shape[1] > 1:
            raise InputError(f"policy {base.name} is random already. Leave out the noise.")
        return Normal(draws[:, 0], deviation, *bounds)

    name = f"{base.name} with noise {deviation:g}"
    return ContinuousPolicy(inner.context.bind(noisy), name, bounds, frames=base.frames)
