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
from opereg.data.policies.actions import column_labels, masks_for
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
    among_shown = positions(labels, shown)
    possible = _possible(at, policy, among_shown >= 0, len(actions))
    rows, origins = np.arange(len(actions)), np.zeros(possible.shape)
    for column in np.flatnonzero(possible.any(axis=0)):
        natural = shown[among_shown[np.where(possible[:, column], column, actions)]]
        table = tabulated(policy, at._replace(natural=natural))[0]
        origins[:, column] = table[rows, actions] * possible[:, column]
    logger = _given(at, behavior, labels)
    if logger is None and logged is not None and possible.sum(axis=1).max() <= 2:
        taken = np.exp(logged[at.rows])
        logger = possible * (1 - taken[:, None])
        logger[rows, actions] = taken
    reach = origins.any(axis=1) if logger is None else (origins * logger).sum(axis=1)
    with np.errstate(divide="ignore"):
        target = replace(target, log_probabilities=np.log(reach, dtype=float))
    known = logger is not None
    return replace(target, relative=not known, origins=None if known else origins), actions


def _possible(at: Points, policy: Policy, shown: Array, n: int) -> Array:
    """(N, actions) what the natural action may be: one that the logs show, and is available."""
    possible = np.tile(shown, (n, 1))
    if (masks := masks_for(at.logs, policy, at.rows)) is not None:
        possible[:, : masks.shape[1]] &= masks[:, : len(shown)]
    return possible


def _given(at: Points, behavior: AnyPolicy | None, labels: Array) -> Array | None:
    """(N, actions) pb of each of `labels`, if the logging policy is given."""
    if not isinstance(behavior, Policy) or at.shown is None:
        return None
    table = target_at(at, behavior, at.shown, 0)[0].probabilities(slice(None))
    own = positions(labels, column_labels(at.logs, behavior, table.shape[1], at.shown))
    return table[:, own] * (own >= 0)
