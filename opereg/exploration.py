"""Epsilon-greedy and its like: any policy, mixed with the uniform one."""

from __future__ import annotations

from typing import Any

from opereg.arrays import Array, Observations
from opereg.checks import check_share
from opereg.loading import as_policy
from opereg.policies import History, Policy


def with_exploration(policy: Any, epsilon: float, action_labels: Array | None = None) -> Policy:
    """(1 - epsilon) * policy + epsilon / actions, over the actions that the policy has columns for.

    `policy` and `action_labels` are as in `as_policy`.
    """
    check_share("epsilon", epsilon)
    base = as_policy(policy, action_labels)
    if epsilon == 0:
        return base

    def mixed(seen: Observations, step: Array | None, history: History | None) -> Array:
        probabilities = base(seen, step, history)
        return (1 - epsilon) * probabilities + epsilon / probabilities.shape[1]

    # A policy's signature says what it depends on, and so which estimators suit it.
    signatures: dict[str, Any] = {
        "observation": lambda seen: mixed(seen, None, None),
        "step": lambda seen, step: mixed(seen, step, None),
        "history": mixed,
    }
    name = f"{base.name} with epsilon {epsilon:g}"
    return Policy(signatures[base.depends_on], name, base.action_labels)
