"""Any scikit-learn regressor as the learner of q or of the ratio."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor

from opereg import Claims, Fold, Sample
from opereg.plugin import Array
from opereg_plugins.learners.functions.action_codes import action_code
from opereg_plugins.learners.functions.families import Family
from opereg_plugins.learners.stepwise import StepwiseLearner

FEWEST_ROWS = 10
"""With fewer rows their mean is used, since many regressors cannot fit so few."""


@dataclass(frozen=True)
class Regressor(StepwiseLearner):
    """A fresh copy of `model` for each step and action; by default, extremely randomised trees.

    In Python, pass the regressor itself: `evaluate(logs, policy, q=Ridge())`. It sees standardised
    numbers, and indicators for labels. A continuous action is among them, for one copy a step.
    """

    model: Any = None

    claims = Claims(any_order=False)

    def make_family(self, fold: Fold) -> _Regressions:
        model = ExtraTreesRegressor(20, min_samples_leaf=5) if self.model is None else self.model
        return _Regressions(seeded(model, fold.seed), self.matrix(fold.sample), fold.sample)


@dataclass(frozen=True)
class Boosting(StepwiseLearner):
    """Gradient-boosted trees for each step and action, which pick out the columns that matter.

    Options: `trees`, the most rounds; boosting stops sooner once held-out rows stop improving.
    """

    trees: int = 100

    claims = Claims(any_order=False)

    def make_family(self, fold: Fold) -> _Regressions:
        model = HistGradientBoostingRegressor(
            max_iter=self.trees,
            learning_rate=0.15,
            max_leaf_nodes=8,
            max_bins=63,
            early_stopping=True,
            validation_fraction=0.2,
            n_iter_no_change=5,
            random_state=fold.seed,
        )
        return _Regressions(model, self.matrix(fold.sample), fold.sample)


def seeded(model: Any, seed: int) -> Any:
    """An unfitted copy of a model, with `seed` wherever it has no random state of its own."""
    copy = clone(model, safe=False)
    unset = [key for key, value in _settings(copy, "random_state").items() if value is None]
    return copy.set_params(**dict.fromkeys(unset, seed)) if unset else copy


def _settings(model: Any, name: str) -> dict[str, Any]:
    """The parameters of this name, in a model and in those nested in it."""
    settings = model.get_params() if hasattr(model, "get_params") else {}
    return {key: value for key, value in settings.items() if key.endswith(name)}


class _Regressions(Family):
    def __init__(self, model: Any, inputs: Array, sample: Sample) -> None:
        self._model, self._inputs, self._n_actions = model, inputs, sample.n_actions
        self._code = None if sample.discrete else action_code(sample, "linear").of
        self._fewest = max([FEWEST_ROWS, *filter(None, _settings(model, "n_neighbors").values())])

    def encode(self, sample: Sample, points: Array) -> Array:
        return self._inputs[sample.points[points]]

    def regress(self, states: Array, targets: Array) -> Callable[[Array], Array]:
        if len(targets) < self._fewest or states.shape[1] == 0 or np.ptp(targets) == 0:
            mean = targets.mean()
            return lambda states: np.full(len(states), mean)
        model = clone(self._model, safe=False)
        model.fit(states, targets)
        return lambda states: np.ravel(model.predict(states))

    def fit(self, states: Array, actions: Array, targets: Array, guess: Any = None) -> Any:
        """An action that was not logged is valued like the state's others."""
        if self._code:
            return self.regress(np.hstack([states, self._code(actions)]), targets)
        fitted = {
            action: self.regress(states[actions == action], targets[actions == action])
            for action in np.unique(actions)
        }
        others = self.regress(states, targets) if len(fitted) < self._n_actions else None
        return [fitted.get(action, others) for action in range(self._n_actions)]

    def predict(self, parameters: Any, states: Array, menu: Array) -> Array:
        menu = np.broadcast_to(menu, (len(states), *menu.shape[1:]))
        if self._code:
            codes = self._code(menu).reshape(-1, menu.shape[2])
            inputs = np.hstack([np.repeat(states, menu.shape[1], axis=0), codes])
            return parameters(inputs).reshape(menu.shape[:2])
        values = np.empty(menu.shape)
        for action in np.unique(menu):
            values[menu == action] = parameters[action](states[(menu == action).any(axis=1)])
        return values
