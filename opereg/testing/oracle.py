"""A learner that knows the tiny MDP's nuisances, and can be told to get one wrong."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from opereg.base.arrays import Array
from opereg.components import registry
from opereg.contracts.components import Fold
from opereg.contracts.predictions import Behavior, Model, Values, Weights
from opereg.contracts.tags import Tags
from opereg.data.sample import Sample
from opereg.data.trajectories import Trajectories
from opereg.engine.roles import DEFAULT_LEARNER
from opereg.testing import tiny_mdp as mdp

ROLES = ("q", "stationary_q", "ratio", "stationary_ratio", "behavior")


@dataclass(frozen=True, eq=False)
class Oracle:
    """The nuisances behind exact `logs`. `wrong` is "q", "ratio" or None.

    It leaves other roles to the default learner, which fits such logs exactly.
    """

    logs: Trajectories
    wrong: str | None = None

    tags = Tags(streams=ROLES)

    def choose(self, role: str, sample: Sample) -> Any:
        if role in ROLES:
            return self
        return registry.component("learner", DEFAULT_LEARNER).choose(role, sample)

    def fit_q(self, fold: Fold) -> Model[Values]:
        gamma, horizon = fold.sample.gamma, fold.sample.horizon
        if horizon > mdp.HORIZON:
            return self.fit_stationary_q(fold)
        return self._values(mdp.true_q(gamma)[-int(horizon) :])

    def fit_stationary_q(self, fold: Fold) -> Model[Values]:
        return self._values(mdp.stationary(fold.sample.gamma)[1][None])

    def fit_ratio(self, fold: Fold) -> Model[Weights]:
        return self._weights(mdp.true_ratio())

    def fit_stationary_ratio(self, fold: Fold) -> Model[Weights]:
        gamma, logs = fold.sample.gamma, self.logs
        logged = np.bincount(2 * logs.observations + logs.actions).reshape(2, 2) / logs.n_steps
        return self._weights((1 - gamma) * mdp.stationary(gamma)[2][None] / logged)

    def fit_behavior(self, fold: Fold) -> Model[Behavior]:
        table = mdp.WRONG_BEHAVIOR if self.wrong == "ratio" else mdp.BEHAVIOR
        return lambda sample: Behavior(np.log(_at_rows(table[None], sample)))

    def _values(self, right: Array) -> Model[Values]:
        q = mdp.WRONG_Q[None] if self.wrong == "q" else right

        def predict(sample: Sample) -> Values:
            v = sample.target.mean(_at_points(q, sample), slice(None))
            return Values(_at_rows(q, sample), v * (sample.point_steps < sample.horizon))

        return predict

    def _weights(self, right: Array) -> Model[Weights]:
        mu = mdp.WRONG_RATIO[None] if self.wrong == "ratio" else right
        w = (mu * mdp.BEHAVIOR).sum(axis=2)
        return lambda sample: Weights(_at_rows(mu, sample), _at_points(w, sample)[: sample.n_steps])


def _at_points(table: Array, sample: Sample) -> Array:
    """(M, ...) from a (steps, states, ...) table, whose last step serves all later ones."""
    return table[np.minimum(sample.point_steps, len(table) - 1), sample.observations]


def _at_rows(table: Array, sample: Sample) -> Array:
    return _at_points(table, sample)[np.arange(sample.n_steps), sample.actions]
