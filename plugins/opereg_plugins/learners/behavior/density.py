"""The behaviour as a conditional density of continuous actions, chosen on held-out episodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from opereg import Behavior, Claims, Fold, InputError, Sample
from opereg.plugin import Array, Memo, Model, Tags, divide
from opereg_plugins.learners.behavior.density_mixture import Mixture, Rows
from opereg_plugins.learners.functions.bases import Basis, quadratic_basis, with_rbf
from opereg_plugins.learners.observations.inputs import Inputs
from opereg_plugins.learners.subsamples import SUBSAMPLE_SIZE, resampled, shuffled_episodes

ROWS_TO_CHOOSE, ROWS_TO_FIT = 9000, 100_000
VALIDATE_ONE_IN = 3
FEWEST_ROWS = 60
"""Fewer cannot choose between shapes, and get a linear Gaussian."""
N_RBF, KNOTS, MOST_HINGES = 40, 9, 100
SIGNIFICANT = 1.5
"""The standard errors by which a richer shape must raise the held-out log-likelihood."""


@dataclass(frozen=True)
class Shape:
    """A class of densities.

    Attributes:
        mean: the features of the state.
        tanh: the bounds that actions are squashed into: the logged extremes, or round numbers.
        components: the number of Gaussians; with none, actions are uniform.
        varying: whether the spread depends on the state.
        uniform: whether some actions are uniform.
    """

    mean: Literal["constant", "linear", "quadratic", "splines", "rbf", "trees"] = "linear"
    tanh: Literal["extremes", "round"] | None = None
    components: int = 1
    varying: bool = False
    uniform: bool = False


_CHANGES: list[dict[str, Any]] = [
    {"mean": "linear"},
    {"tanh": "round"},
    {"tanh": "extremes"},
    {"uniform": True},
    {"uniform": True, "tanh": None},
    {"mean": "quadratic"},
    {"varying": True},
    {"components": 2},
    {"mean": "splines"},
    {"mean": "rbf"},
    {"mean": "trees"},
]
_SIMPLER: list[dict[str, Any]] = [{"tanh": None}, {"uniform": False}, {"varying": False}]


@dataclass(frozen=True)
class Density(Inputs):
    """The density of a continuous action, given the observation, the step and the last action.

    Held-out episodes choose between uniform actions and Gaussians: with a linear, quadratic,
    spline, kernel or boosted mean, a constant or varying spread, and with or without a tanh, a
    second or third mode, and uniform exploration. The mean may also read the target's mean action,
    since the two policies are often alike.
    """

    claims = Claims(any_order=False)

    @property
    def tags(self) -> Tags:
        return replace(super().tags, sample_weights=True)

    def choose(self, role: str, sample: Sample) -> Density:
        if sample.discrete:
            raise InputError("a density needs continuous actions. Use the classifier learner.")
        return self

    def fit_behavior(self, fold: Fold) -> Model[Behavior]:
        key, sample = ("density", id(self)), fold.sample
        logs = fold.shared(key, lambda: _Logs(self.matrix(sample), sample, fold.seed))
        # One shape serves every fold. The choice reads no rewards, so it leaks no outcome.
        shape = fold.shared((key, "shape"), logs.choose)
        trained = logs.order[fold.trained_on(sample)[logs.order]][:ROWS_TO_FIT]
        logged = logs.log_density(shape, trained, np.arange(sample.n_steps))
        return lambda part: Behavior(logged[part.points[: part.n_steps]])


class _Logs:
    """The logged states and actions, in the forms that the shapes need."""

    def __init__(self, observations: Array, sample: Sample, seed: int) -> None:
        n, rng = sample.n_steps, np.random.default_rng(seed)
        self._sample, self._seed, self._memo = sample, seed, Memo()
        last = np.roll(_standard(sample.actions), 1, axis=0) * (sample.steps > 0)[:, None]
        past = np.column_stack([sample.steps, last] if sample.length > 1 else [sample.steps])
        self._states = np.column_stack([observations[:n], _standard(past)])
        self._episodes = shuffled_episodes(sample, seed)
        self.order = rng.permutation(resampled(np.arange(n), sample.row_weights))
        low, high = sample.actions.min(axis=0), sample.actions.max(axis=0)
        width = np.maximum(high - low, 1e-9)
        # n uniform draws leave about 1 / n of their range free at each end.
        least, most = low - width / n, high + width / n
        self._flat = float(-np.log(most - least).sum())
        unit = 10 ** np.round(np.log10(width / 2)) / 2
        self._bounds = {
            "extremes": (least, most),
            "round": (unit * np.floor(low / unit + 1e-6), unit * np.ceil(high / unit - 1e-6)),
        }

    def choose(self) -> Shape:
        """Stepwise selection: make each change that clearly helps, and undo needless ones."""
        rows = self.order[:ROWS_TO_CHOOSE]
        validation = self._episodes[rows] % VALIDATE_ONE_IN == 0
        if len(rows) < FEWEST_ROWS or validation.all() or not validation.any():
            return Shape()
        scores: dict[Shape, Array] = {}

        def better(challenger: Shape, incumbent: Shape) -> Shape:
            for shape in {challenger, incumbent} - scores.keys():
                scores[shape] = self.log_density(shape, rows[~validation], rows[validation])
            gain = scores[challenger] - scores[incumbent]
            clear = gain.sum() > 1 + SIGNIFICANT * np.sqrt(len(gain)) * gain.std()
            return challenger if clear else incumbent

        best = Shape(mean="constant")
        for _ in range(2):  # one change, such as exploration, can hide the need for another
            for change in _CHANGES:
                best = better(replace(best, **change), best)
            for change in _SIMPLER:
                best = better(best, replace(best, **change))
        if best.components == 2:
            best = better(replace(best, components=3), best)
        return better(best, Shape(components=0))

    def log_density(self, shape: Shape, train: Array, at: Array) -> Array:
        """At the rows `at`, of the shape as fitted to the rows `train`."""
        if shape.components == 0:
            return np.full(len(at), self._flat)
        inputs, z, log_slope = self._memo.get(shape.tanh, lambda: self._unsquashed(shape.tanh))
        both = np.append(train, at)
        if shape.mean == "trees":
            key = shape.tanh, train.tobytes()
            phi = self._memo.get(key, lambda: self._boosted(inputs, z, both, len(train)))
        elif shape.mean == "constant":
            phi = np.ones((len(both), 1))
        else:
            basis = self._memo.get(
                (shape.tanh, shape.mean), lambda: self._basis(inputs, shape.mean)
            )
            phi = basis(inputs[both])
        rows, n = Rows(phi, z[both], log_slope[both], self._flat), len(train)
        mixture = Mixture.fit(rows[:n], shape.components, shape.varying, shape.uniform)
        return mixture.log_density(rows[n:])

    def _unsquashed(self, tanh: str | None) -> tuple[Array, Array, Array]:
        """The inputs, and the standardised actions z with log |dz/da|."""
        z, n = self._sample.actions, self._sample.n_steps
        drawn, log_slope = self._sample.target.menu(slice(n)), np.zeros(n)
        if tanh:
            low, high = self._bounds[tanh]
            half = np.maximum(high - low, 1e-9) / 2
            z, drawn = (((it - low) / half - 1).clip(1e-6 - 1, 1 - 1e-6) for it in (z, drawn))
            log_slope -= np.log(half * (1 - z**2)).sum(axis=1)
            z, drawn = np.arctanh(z), np.arctanh(drawn)
        inputs = np.hstack([self._states, _standard(self._sample.target.mean(drawn, slice(n)))])
        spread = np.maximum(z.std(axis=0), 1e-9)
        return inputs, (z - z.mean(axis=0)) / spread, log_slope - np.log(spread).sum()

    def _basis(self, inputs: Array, mean: str) -> Callable[[Array], Array]:
        if mean == "linear":
            return Basis(inputs.shape[1])
        points = inputs[self.order[:SUBSAMPLE_SIZE]]
        quadratic = quadratic_basis(points)
        if mean == "rbf":
            return with_rbf(quadratic, points, np.eye(inputs.shape[1]), N_RBF, bandwidth=1.5)
        count = min(KNOTS, MOST_HINGES // max(inputs.shape[1], 1)) * (mean == "splines")
        low, high = np.quantile(points, [0.01, 0.99], axis=0)
        knots = np.linspace(low, high, count)
        return lambda x: np.hstack([quadratic(x), *((x - knot).clip(0) for knot in knots)])

    def _boosted(self, inputs: Array, z: Array, rows: Array, n_train: int) -> Array:
        """Linear terms, and at each row what trees grown on other episodes add to them."""
        # Imported here, since scikit-learn takes longer to load than most logs to evaluate.
        from sklearn.ensemble import HistGradientBoostingRegressor

        phi, z = Basis(inputs.shape[1])(inputs[rows]), z[rows]
        trained, halves = np.arange(len(rows)) < n_train, self._episodes[rows] % 2
        added = np.zeros_like(z)
        for half in 0, 1:
            fit, scored = trained & (halves != half), halves == half
            if fit.sum() < FEWEST_ROWS or not scored.any():
                continue
            linear = phi @ np.linalg.lstsq(phi[fit], z[fit], rcond=1e-6)[0]
            x = np.hstack([phi[:, 1:], linear])
            for axis, errors in enumerate((z - linear)[fit].T):
                trees = HistGradientBoostingRegressor(
                    learning_rate=0.3,
                    max_iter=15,
                    max_leaf_nodes=6,
                    min_samples_leaf=40,
                    early_stopping=False,
                    random_state=self._seed,
                )
                added[scored, axis] = trees.fit(x[fit], errors).predict(x[scored])
        return np.hstack([phi, added])


def _standard(columns: Array) -> Array:
    """Those that vary, with mean 0 and spread 1."""
    columns = columns[:, np.ptp(columns, axis=0) > 1e-9]
    return divide(columns - columns.mean(axis=0), columns.std(axis=0))
