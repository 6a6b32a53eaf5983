"""Targets of the natural action, a = d(s, a'), where a' is what the logger would have done.

These are modified treatment policies. At a logged row a' is the logged action, so the score's
v(s) = q(s, d(s, a')) varies with it, and the influence function allows for the logger being
unknown. The action ratio is that of the stochastic policy which draws a' from the logger:

    eta = sum over a' of d(a | s, a') pb(a' | s) / pb(a | s)

Where the logs do not give pb at every action, the behaviour learner estimates eta as a whole.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.data.asking import AnyPolicy, Points, tabulated, target_at
from opereg.data.policies.actions import column_labels
from opereg.data.policies.discrete import Policy
from opereg.data.policies.labels import positions
from opereg.data.target import Target


def natural_target(
    at: Points,
    policy: AnyPolicy,
    behavior: AnyPolicy | None,
    logged: Array | None,
    shown: Array | None,
    seed: int,
) -> tuple[Target, Array]:
    """As `target_at`. If the target is `relative`, the `logged` log propensities are of no use."""
    logs = at.logs
    if logs.initial_observations is not None or policy.context.state:
        raise InputError(
            f"policy {policy.name} reads the natural action, so it needs whole episodes, and "
            "cannot carry a state. Give logs of episodes, and read the past from `history`."
        )
    target, actions = target_at(at._replace(natural=logs.actions[at.rows]), policy, shown, seed)
    target = replace(target, policy=None, natural=True, relative=True)
    if not isinstance(policy, Policy) or shown is None:
        if behavior is not None:
            raise InputError(
                f"policy {policy.name} changes a continuous action, so its ratios are fitted to "
                "the logs, whatever the logger's density. Leave out behavior, or give a classifier."
            )
        return replace(target, log_probabilities=np.zeros(len(actions))), actions
    policy, at = policy.with_names(logs.observation_names), at._replace(shown=shown)
    labels = column_labels(logs, policy, target.table.shape[1], shown)
    rows, origins = np.arange(len(actions)), np.zeros((len(actions), len(labels)))
    columns = positions(shown, labels)
    for natural, column in zip(shown[columns >= 0], columns[columns >= 0], strict=True):
        everywhere = np.broadcast_to(natural, (len(rows), *natural.shape))
        origins[:, column] = tabulated(policy, at._replace(natural=everywhere))[0][rows, actions]
    logger = _logger(at, behavior, logged if len(shown) == 2 else None, labels, actions)
    reach = origins.any(axis=1) if logger is None else (origins * logger).sum(axis=1)
    with np.errstate(divide="ignore"):
        target = replace(target, log_probabilities=np.log(reach, dtype=float))
    known = logger is not None
    return replace(target, relative=not known, origins=None if known else origins), actions


def _logger(
    at: Points, behavior: AnyPolicy | None, logged: Array | None, labels: Array, actions: Array
) -> Array | None:
    """(N, actions) pb of every action, if it is given, or follows from there being only two."""
    if isinstance(behavior, Policy) and at.shown is not None:
        given = target_at(at, behavior, at.shown, 0)[0]
        table = given.probabilities(slice(None))
        own = positions(labels, column_labels(at.logs, behavior, table.shape[1], at.shown))
        return table[:, own] * (own >= 0)
    if logged is None or len(labels) != 2:
        return None
    taken = np.exp(logged[at.rows])[:, None]
    return np.where(actions[:, None] == np.arange(2), taken, 1 - taken)
