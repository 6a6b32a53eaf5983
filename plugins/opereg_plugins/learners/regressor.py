"""Every role of q and the ratio, from a learner that is only a regression.

One fit for each step would be slow, and could not pool. So the regression learns a few features,
each from the Bellman residuals that the features before it leave (Parr et al., ICML 2007), and
least squares fits the roles on those beside the adaptive learner's.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor

from opereg import Claims, Fold, InputError, Sample, Values
from opereg.plugin import Array, Model, distinct, divide
from opereg_plugins.learners.functions.action_codes import action_code
from opereg_plugins.learners.functions.families import Family
from opereg_plugins.learners.functions.features import MOST_INTERACTIONS, Features
from opereg_plugins.learners.learned import Known, Learned, backups
from opereg_plugins.learners.least_squares import Adaptive, LeastSquares, Tabular
from opereg_plugins.learners.solvers.backward import fit_backward
from opereg_plugins.learners.subsamples import at_random, resampled, shuffled_episodes

FEWEST_ROWS = 10
"""With fewer rows their mean is used, since many regressors cannot fit so few."""
MOST_ROWS = 50_000
ROUNDS, COMPONENTS = 2, 4
"""How often the regression is fitted, and how many principal components of each fit are kept."""


@dataclass(frozen=True)
class Regressions(Learned):
    """Everything but the method `regression`."""

    claims = Claims(any_order=False)

    def regression(self, inputs: Array, targets: Array, seed: int) -> Callable[[Array], Array]:
        raise NotImplementedError

    def choose(self, role: str, sample: Sample) -> LeastSquares:
        if role in ("pooled_q", "stationary_ratio"):
            # A table holds every function already, so that its weights balance any regression's.
            table = Tabular(self.history, self.encoder)
            if table.suits(role, sample):
                return table.choose(role, sample)
        learner = replace(self, pool=True) if role == "q" and self.can_pool(sample) else self
        return LeastSquares.choose(learner, role, sample)

    def fit_q(self, fold: Fold) -> Model[Values]:
        if self.pool and fold.sample.horizon > 1:
            return super().fit_q(fold)
        family = self._direct(fold)
        return fit_backward(family, fold.train, lambda step, *data: family.fit(*data))

    def ratio_family(self, fold: Fold) -> Features:
        return self._extended(self._adaptive.ratio_family(fold), fold)

    def balancing_family(self, fold: Fold) -> Features:
        return self._extended(self._adaptive.balancing_family(fold), fold)

    def make_family(self, fold: Fold) -> Features:
        return self._extended(self._base(fold), fold)

    @property
    def _adaptive(self) -> Adaptive:
        return Adaptive(self.history, self.encoder)

    def _base(self, fold: Fold) -> Features:
        """States that recur get a value for each action, which rare rewards would not select."""
        base = self._adaptive.family(fold)
        recur = self.repeats_states(fold.sample)
        return replace(base, interactions=MOST_INTERACTIONS) if recur else base

    def _direct(self, fold: Fold) -> _Direct:
        return fold.shared(("direct", self.family_key), lambda: _Direct(self, fold))

    def _extended(self, base: Features, fold: Fold) -> Features:
        key = "learned", self.family_key, fold.index
        return _beside(fold.shared(key, lambda: self._learn(fold)), base, fold.sample)

    def _learn(self, fold: Fold) -> Array:
        """(M, k) the principal components, over actions, of the predicted residuals.

        Each half of the episodes gets the other half's predictions. From its own, least squares
        would trust whatever the regression had memorised.
        """
        sample, train, direct = fold.sample, fold.train, self._direct(fold)
        base, states = self._base(fold), self.matrix(sample)
        rows = at_random(train, train.transitions | (sample.horizon == 1), MOST_ROWS, fold.seed)
        rows = resampled(rows, train.sampling_weights(rows))
        points, actions, learned = train.points[rows], train.actions[rows], states[:, :0]
        halves = shuffled_episodes(sample, fold.seed)[sample.first][sample.point_episodes] % 2
        if train.n_episodes == sample.n_episodes or len(np.unique(halves[points])) < 2:
            halves[:] = -1  # nothing is held out, as with one fold
        for round_ in range(ROUNDS if len(rows) else 0):
            family = _beside(learned, base, sample)
            targets = (backups(family, train, train) if round_ else train.rewards)[rows]
            phi = family.encode(train, rows)
            residuals = targets - family.at(family.fit(phi, actions, targets), phi, actions)
            predicted = np.empty((len(states), base.examples.shape[1]))
            for half in np.unique(halves):
                own, other = halves == half, halves[points] != abs(half)
                fit = direct.fit(states[points[other]], actions[other], residuals[other])
                some, codes = distinct(self.codes(sample)[own])
                predicted[own] = direct.predict(fit, states[own][some], base.examples)[codes]
            predicted -= predicted.mean(axis=0)
            predicted = predicted @ np.linalg.eigh(predicted.T @ predicted)[1][:, -COMPONENTS:]
            learned = np.hstack([learned, divide(predicted, predicted.std())])
        return learned


@dataclass(frozen=True)
class Regressor(Regressions):
    """Any scikit-learn regressor as `model`; by default, extremely randomised trees.

    In Python, pass the regressor itself: `evaluate(logs, policy, q=Ridge())`. It sees standardised
    numbers, and indicators for labels, of the observation and the action.
    """

    model: Any = None

    @property
    def family_key(self) -> Hashable:
        return Regressor, self.inputs, id(self.model)

    def regression(self, inputs: Array, targets: Array, seed: int) -> Callable[[Array], Array]:
        if hasattr(self.model, "regression"):
            return self.model.regression(inputs, targets, seed)
        model = ExtraTreesRegressor(20, min_samples_leaf=5) if self.model is None else self.model
        if any(len(targets) < (it or 0) for it in _settings(model, "n_neighbors").values()):
            return _mean(targets)
        model = seeded(model, seed)
        model.fit(inputs, targets)
        return model.predict


@dataclass(frozen=True)
class Boosting(Regressions):
    """Gradient-boosted trees, which pick out the columns that matter.

    Options: `trees`, the most rounds; boosting stops sooner once held-out rows stop improving.
    """

    trees: int = 100

    def regression(self, inputs: Array, targets: Array, seed: int) -> Callable[[Array], Array]:
        model = HistGradientBoostingRegressor(
            max_iter=self.trees,
            learning_rate=0.15,
            max_leaf_nodes=8,
            max_bins=63,
            early_stopping=True,
            validation_fraction=0.2,
            n_iter_no_change=5,
            random_state=seed,
        )
        return model.fit(inputs, targets).predict


def seeded(model: Any, seed: int) -> Any:
    """An unfitted copy of a model, with `seed` wherever it has no random state of its own."""
    copy = clone(model, safe=False)
    unset = [key for key, value in _settings(copy, "random_state").items() if value is None]
    return copy.set_params(**dict.fromkeys(unset, seed)) if unset else copy


def _settings(model: Any, name: str) -> dict[str, Any]:
    """The parameters of this name, in a model and in those nested in it."""
    settings = model.get_params() if hasattr(model, "get_params") else {}
    return {key: value for key, value in settings.items() if key.endswith(name)}


def _mean(targets: Array) -> Callable[[Array], Array]:
    mean = targets.mean()
    return lambda inputs: np.full(len(inputs), mean)


def _beside(learned: Array, base: Features, sample: Sample) -> Features:
    """`base`, with (M, k) further inputs whose slopes may differ between the actions."""
    basis, k = base.basis, learned.shape[1]
    basis = replace(
        basis,
        n_inputs=k + basis.n_inputs,
        leading=k,
        products=k + basis.products,
        metric=np.pad(basis.metric, ((k, 0), (0, 0))),
    )
    inputs = Known(values=np.hstack([learned, base.inputs.of_block(sample)]))
    room = base.interactions + (1 + k) * base.code.size
    return replace(base, inputs=inputs, basis=basis, interactions=room, keep=False)


class _Direct(Family):
    """The regression itself: one for each discrete action, or one that reads a continuous one."""

    def __init__(self, learner: Regressions, fold: Fold) -> None:
        sample, self._seed = fold.sample, fold.seed
        self._learner, self._inputs = learner, learner.matrix(sample)
        self._n_actions = sample.n_actions
        self._code = None if sample.discrete else action_code(sample, "linear").of

    def encode(self, sample: Sample, points: Array) -> Array:
        return self._inputs[sample.points[points]]

    def regress(
        self, states: Array, targets: Array, weights: Array | None = None
    ) -> Callable[[Array], Array]:
        rows = resampled(np.arange(len(targets)), weights)
        states, targets = states[rows], targets[rows]
        if len(targets) < FEWEST_ROWS or states.shape[1] == 0 or np.ptp(targets) == 0:
            return _mean(targets)
        predict = self._learner.regression(states, targets, self._seed)

        def checked(states: Array) -> Array:
            values = np.ravel(predict(states)).astype(float)
            if len(values) != len(states) or not np.isfinite(values).all():
                raise InputError("a regression must predict one finite number for each row.")
            return values

        return checked

    def fit(
        self,
        states: Array,
        actions: Array,
        targets: Array,
        guess: Any = None,
        weights: Array | None = None,
    ) -> Any:
        """An action that was not logged is valued like the state's others."""
        rows = resampled(np.arange(len(targets)), weights)
        states, actions, targets = states[rows], actions[rows], targets[rows]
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
