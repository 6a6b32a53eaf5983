"""The target policy at the points of a sample, in one form for discrete and continuous actions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import Policy


@dataclass(frozen=True, eq=False, kw_only=True)
class Target:
    """At each of M points, a menu of k actions and their probabilities.

    Where actions are discrete, the menu holds them all. Otherwise it holds draws from the policy,
    so that a mean over the menu is an unbiased one over its distribution.

    Attributes:
        table, rows: the probabilities at a point are table[rows[point]].
        draws: (M, k, d) the menus of continuous actions, or None.
        features, items: with (A, d) action features, discrete actions count as continuous ones.
            `draws` are then (M, k) rows of the features, and `items` the (N,) logged rows.
        log_probabilities: (N,) log pe(a_t | s_t) of each logged action, or None without a density.
        depends_on: "observation", "step" or "history".
        policy: the target itself, unless the logs carry only its probabilities, or its masks.
        partial: whether only `log_probabilities` are known. The menu then holds one action, which
            stands for all, so a fit of q is a baseline and no value of the target's.
        slot_ratios: (N, slots) for slates, pe / pb of each slot's item.
        logged, labels: for a target that reads the history, no actions in the logs' shape and
            type, and the `action_labels` of a `History`.
        natural: whether it reads the natural action. Each menu then follows from the logged
            action, and `log_probabilities` are the mean over the logger's choices.
        relative: whether that mean is unknown. `log_probabilities` are then 0 where it could be
            positive, and the behaviour learner divides its propensities by the mean that it fits.
        origins: (N, k) for such a discrete target, the probability that it takes the logged
            action if each column is the natural one.
    """

    table: Array
    rows: Array
    draws: Array | None = None
    features: Array | None = None
    items: Array | None = None
    log_probabilities: Array | None
    depends_on: str
    policy: Policy | ContinuousPolicy | None
    partial: bool = False
    slot_ratios: Array | None = None
    logged: Array | None = None
    labels: Array | None = None
    natural: bool = False
    relative: bool = False
    origins: Array | None = None

    @property
    def movable(self) -> bool:
        """Whether its choice in a logged state is known for every step."""
        by_step = self.depends_on == "step" and isinstance(self.policy, Policy)
        return by_step or self.depends_on == "observation"

    def require_menu(self) -> None:
        """Refuse a `partial` target, for a component that needs more than action ratios."""
        if self.partial:
            raise InputError(
                "it needs the target's probability of every action, and only that of the logged "
                "one is held. Use auto, wdr, dr or importance sampling, with logged propensities."
            )

    def probabilities(self, points: Array | slice) -> Array:
        """(len(points), k)."""
        return self.table.take(self.rows[points], axis=0)

    def menu(self, points: Array | slice) -> Array:
        """(len(points), k, d) continuous actions, or (1, k) discrete ones as column numbers."""
        if self.draws is None:
            return np.arange(self.table.shape[1])[None]
        return self.draws[points] if self.features is None else self.features[self.draws[points]]

    def mean(self, values: Array, points: Array | slice) -> Array:
        """(len(points), ...) the mean of (len(points), k, ...) values over each menu."""
        return np.einsum("nk...,nk->n...", values, self.probabilities(points))

    def as_logged(self, actions: Array) -> Array:
        """(n,) columns or (n, d) continuous actions, as a `History` of the logs holds them."""
        assert self.logged is not None
        own = self.policy.action_labels if isinstance(self.policy, Policy) else None
        labels = self.labels if own is None else np.asarray(own)
        actions = actions if labels is None else labels[actions]
        actions = actions.reshape(-1, *self.logged.shape[1:])
        return actions if labels is not None else actions.astype(self.logged.dtype)

    def part(self, points: Array, rows: Array) -> Target:
        return replace(
            self,
            rows=self.rows[points],
            items=None if self.items is None else self.items[rows],
            slot_ratios=None if self.slot_ratios is None else self.slot_ratios[rows],
            origins=None if self.origins is None else self.origins[rows],
            draws=None if self.draws is None else self.draws[points],
            log_probabilities=None
            if self.log_probabilities is None
            else self.log_probabilities[rows],
        )
