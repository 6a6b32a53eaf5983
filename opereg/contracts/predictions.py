"""What a fitted model gives for a sample of N rows and M points, by role."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from opereg.base.arrays import Array
from opereg.data.sample import Sample

Prediction = TypeVar("Prediction")
Model: TypeAlias = Callable[[Sample], Prediction]
"""A fitted nuisance: from any sample to its role's prediction."""


@dataclass(frozen=True, eq=False)
class Behavior:
    """The prediction of role `behavior`: (N,) log pb(a_t | s_t) of each logged action."""

    log_propensities: Array


@dataclass(frozen=True, eq=False)
class Values:
    """The prediction of roles `q` and `stationary_q`.

    Attributes:
        q: (N,) q_t(s_t, a_t) at each logged step.
        v: (M,) the mean of q under `sample.target`, at each point. At the horizon nothing is left
            to earn, so estimators get 0 there, whatever the model gave.
        loss: the minimax loss that a stationary fit leaves on this sample, if known.
        novel: (N,) True where training never saw the row's pair (s, a), if known.
    """

    q: Array
    v: Array
    loss: float | None = None
    novel: Array | None = None


@dataclass(frozen=True, eq=False)
class Weights:
    """The prediction of roles `ratio` and `stationary_ratio`, and what the score weighs by.

    Attributes:
        action: (N,) the weight W_t of each logged step, such as mu_t or nu_t.
        state: (N,) the weight that it had before its action was chosen, such as w_t or nu_{t-1}.
        loss: the minimax loss that a stationary fit leaves on this sample, if known.
        approximate: whether the weights come from a class that need not hold the true ones.
        rare, unseen: for a stationary fit, as in `PooledValues`.
    """

    action: Array
    state: Array
    loss: float | None = None
    approximate: bool = False
    rare: float = 0.0
    unseen: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledValues(Values):
    """The prediction of role `pooled_q`, in which each row stands for every step.

    Attributes:
        terms: (N,) sum_t g^t d_t / D (r + g v_{t+1}(s') - q_t(s, a)).
        weights: (N,) sum_t g^t d_t / D.
        rare: the target's discounted visits to pairs (s, a) that the logs miss by chance.
        unseen: its discounted probability of going where the logs would not reach.
        sizes: the effective number of transitions behind each step.
        running: its discounted probability of still running at the last step.
        drift: the share of an outcome's variance that the step explains; 0 unless it is clear.
        drift_z: the test's statistic, about standard normal where nothing changes.
        approximate: False only if q's class holds every function of (s, a).
    """

    terms: Array
    weights: Array
    novel: Array
    sizes: tuple[float, ...] = ()
    running: float = 0.0
    drift: float = 0.0
    drift_z: float = 0.0
    approximate: bool = True
    rare: float = 0.0
    unseen: float = 0.0
