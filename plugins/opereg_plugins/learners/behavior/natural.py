"""The action ratio eta of a target of the natural action, from a classifier."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opereg import Sample
from opereg.plugin import Array, distinct, divide
from opereg_plugins.learners.behavior.epsilon_softmax import Choices


def mixed_ratio(
    sample: Sample, rows: Choices, log_propensities: Callable[[Choices], Array]
) -> Array:
    """(N,) log eta, for discrete actions: the logger's probability of all that lead to this one."""
    origins, total = np.asarray(sample.target.origins), np.zeros(len(rows))
    for code, column in enumerate(sample.actions[distinct(sample.actions)[0]]):
        other = replace(rows, actions=np.full(len(rows), code))
        total += origins[:, column] * np.exp(log_propensities(other))
    # Where none does, the target's own log probability is -inf already.
    return np.log(np.where(total > 0, total, 1.0)) - log_propensities(rows)


def paired(sample: Sample, states: Array, episodes: Array) -> Choices:
    """2 N rows: each state with its logged action, as class 0, and then with the target's, as 1.

    For continuous actions, eta is the odds of class 1. That needs neither the logger's density nor
    the inverse of the target's map.
    """
    n, logged = sample.n_steps, sample.actions
    actions = np.vstack([logged, sample.target.menu(slice(n))[:, 0]])
    actions = divide(actions - logged.mean(axis=0), logged.std(axis=0))
    inputs = np.vstack([np.tile(states, 2), actions.T], dtype=np.float32)
    return Choices(inputs, np.arange(2).repeat(n), np.tile(episodes, 2), 2)


def odds_ratio(rows: Choices, log_propensities: Callable[[Choices], Array]) -> Array:
    """(N,) log eta at the logged half of `paired` rows."""
    changed = replace(rows, actions=1 - rows.actions)
    return (log_propensities(changed) - log_propensities(rows))[: len(rows) // 2]
