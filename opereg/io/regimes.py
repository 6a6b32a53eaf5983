"""Deterministic policies that need no function: one action alone, or a rule."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from opereg.base.arrays import Array, count
from opereg.base.errors import InputError
from opereg.base.text import is_number
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import Policy
from opereg.data.policies.labels import positions
from opereg.data.trajectories import show_actions
from opereg.io.rules import is_rule, rule_function


def regime(source: Any, labels: Array | None, continuous: bool) -> Policy | ContinuousPolicy | None:
    """The policy of a label, a number or a rule; None if `source` is none of them."""

    def policy(function: Callable[..., Array], name: str) -> Policy | ContinuousPolicy:
        return ContinuousPolicy(function, name) if continuous else Policy(function, name, labels)

    if not isinstance(source, str | Real | np.bool_):
        return None
    action, labels = np.array([source]), None if labels is None else np.asarray(labels)
    if labels is None or positions(action, labels)[0] < 0:
        if isinstance(source, str) and not is_number(source):
            return policy(rule_function(source), source) if is_rule(source) else None
        action = action.astype(float)
        if labels is not None and positions(action, labels)[0] < 0:
            raise InputError(
                f"the policy is always to take {source}, but the actions are "
                f"{show_actions(labels)}. Give one of them."
            )
    return policy(lambda seen: action.repeat(count(seen)), f"always {source}")
