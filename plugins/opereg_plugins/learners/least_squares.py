"""Learners that are linear in features of the state and action.

At a finite horizon q is fitted Q evaluation (FQE). At an infinite one it is LSTDQ (least-squares
temporal difference learning, LSTD, for q), which is also linear MQL.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from opereg import Claims, Fold, InputError, PooledValues, Sample, Values, Weights
from opereg.plugin import Array, Model, Tags, why_no_ratio
from opereg_plugins.learners.feature_selection import (
    balancing_features,
    ratio_features,
    tuned_features,
)
from opereg_plugins.learners.functions.action_codes import ActionCode, action_code
from opereg_plugins.learners.functions.bases import Basis, quadratic_basis, with_rbf
from opereg_plugins.learners.functions.cells import Cells
from opereg_plugins.learners.functions.families import Sums
from opereg_plugins.learners.functions.features import MOST_INTERACTIONS, Features
from opereg_plugins.learners.observations.catalog import (
    HEADROOM,
    MOST_CELLS,
    Catalog,
    check_cells,
)
from opereg_plugins.learners.solvers.backward import fit_backward
from opereg_plugins.learners.solvers.balancing import fit_balanced
from opereg_plugins.learners.solvers.drift import Drift, find_drift
from opereg_plugins.learners.solvers.minimax import fit_minimax_q, fit_minimax_weights
from opereg_plugins.learners.solvers.pooling import (
    MOST_EXTRA_STEPS,
    Pooled,
    fit_pooled,
    pooled_steps,
)
from opereg_plugins.learners.stepwise import StepwiseLearner
from opereg_plugins.learners.subsamples import draw_values

MOST_RBF = 5000


@dataclass(frozen=True)
class LeastSquares(StepwiseLearner):
    """With `pool`, each step's q is fitted on all steps' transitions, unless they show drift."""

    pool: bool = False

    @property
    def tags(self) -> Tags:
        """The pooled fits read only sums. The ratio is fitted on a subsample; q corrects it."""
        roles = "pooled_q", "stationary_q", "stationary_ratio", "ratio", *["q"] * self.pool
        return replace(super().tags, streams=roles)

    def can_pool(self, sample: Sample) -> bool:
        """Whether the sums of all steps can serve each step."""
        return sample.target.depends_on == "observation" and not self.history

    def choose(self, role: str, sample: Sample) -> LeastSquares:
        if (role == "pooled_q" or (role == "q" and self.pool)) and not self.can_pool(sample):
            raise InputError(
                "pooling the steps needs a learner without history, and a target that reads only "
                "the observation, or with the tabular learner the step as well."
            )
        steps = pooled_steps(sample)
        still_running = sample.census.unlogged ** (steps / sample.census.length) * (
            steps < sample.horizon
        )
        if role == "pooled_q" and still_running > 0.01:
            raise InputError(
                f"the horizon lies more than {MOST_EXTRA_STEPS:,} steps past the longest episode, "
                "with episodes still running. Shorten it, or discount."
            )
        return self._for_ratio(role, sample) if role in ("ratio", "squared_ratio") else self

    def _for_ratio(self, role: str, sample: Sample) -> LeastSquares:
        """Without action ratios to regress, fall back on balancing weights."""
        if role == "ratio" and (self.regress == "balanced" or why_no_ratio(sample)):
            return replace(self, regress="balanced")
        super().choose(role, sample)
        return self

    def fit_ratio(self, fold: Fold) -> Model[Weights]:
        if self.regress != "balanced":
            return super().fit_ratio(fold)
        return fit_balanced(self.balancing_family(fold), fold)

    def balancing_family(self, fold: Fold) -> Features:
        return self.family(fold)

    def fit_q(self, fold: Fold) -> Model[Values]:
        if not self.pool or self._sums(fold).count == 0:
            return super().fit_q(fold)
        pooled = self._pooled(fold)
        if not self._drift(fold).share:
            pooled.theta(0)  # fit here, and not on each worker
            return pooled.values
        beyond = pooled.theta(fold.train.length)
        return fit_backward(self.family(fold), fold.train, pooled.fit_step, beyond)

    def fit_pooled_q(self, fold: Fold) -> Model[PooledValues]:
        whole = self._sums(fold, held_out=True)
        return fit_pooled(self.family(fold), self._pooled(fold), whole, self._drift(fold), fold)

    def fit_stationary_q(self, fold: Fold) -> Model[Values]:
        return fit_minimax_q(self.family(fold), self._sums(fold), fold)

    def fit_stationary_ratio(self, fold: Fold) -> Model[Weights]:
        start = self._sums(fold, held_out=True).start
        return fit_minimax_weights(self.family(fold), self._sums(fold), start, fold)

    @property
    def family_key(self) -> Hashable:
        return replace(self, pool=False, regress="chained")

    def _pooled(self, fold: Fold) -> Pooled:
        key = Pooled, self.family(fold), fold.index
        return fold.shared(key, lambda: Pooled(self.family(fold), self._sums(fold), fold.sample))

    def _drift(self, fold: Fold) -> Drift:
        """One test serves all folds: a single yes or no leaks too little to bias them."""
        family, pooled = self.family(fold), self._pooled(fold)
        key = Drift, self.family_key
        return fold.shared(
            (Drift, family), lambda: find_drift(family, fold.sample, pooled.theta(0), key)
        )

    def _sums(self, fold: Fold, held_out: bool = False) -> Sums:
        family = self.family(fold)
        return fold.total(("sums", family), family.sums, held_out)


@dataclass(frozen=True)
class Tabular(LeastSquares):
    """A mean for each state and action, where a state is any distinct observation.

    Options: `history` adds that many earlier steps to the state; `pool` fits each step's q on all
    steps' transitions; `regress` fits the ratio step after step, or from the cumulative one.
    """

    @property
    def claims(self) -> Claims:
        return Claims(exact=not (self.history or self.encoder))

    def choose(self, role: str, sample: Sample) -> LeastSquares:
        if not sample.discrete:
            raise InputError("a table needs discrete actions. Use the adaptive learner.")
        if role == "ratio" and self.regress == "balanced":
            StepwiseLearner.choose(self, role, sample)
        check_cells(self.cells(role, sample))
        return super().choose(role, sample)

    def can_pool(self, sample: Sample) -> bool:
        return sample.target.movable and not self.history

    def suits(self, role: str, sample: Sample) -> bool:
        """Whether states recur, and are few enough for a table."""
        recurring = sample.discrete and self.repeats_states(sample)
        return recurring and self.cells(role, sample) <= MOST_CELLS

    def cells(self, role: str, sample: Sample) -> int:
        steps = 1 if role.startswith("stationary") else pooled_steps(sample)
        return steps * len(self.states(sample)[1]) * sample.n_actions

    def make_family(self, fold: Fold) -> Cells:
        catalog, sample = Catalog.of(self.inputs, fold), fold.sample
        if sample.horizon < math.inf:
            check_cells(pooled_steps(sample) * catalog.probabilities.size, HEADROOM * MOST_CELLS)
        return Cells(catalog)


@dataclass(frozen=True)
class Linear(LeastSquares):
    """Ridge regression on the standardised observation; labels become indicators.

    Options: `ridge`, in units of one observation; `interactions` lets slopes differ between
    actions; and those of tabular.
    """

    ridge: float = 1e-3
    interactions: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.ridge < float("inf"):
            raise InputError(f"ridge is {self.ridge}. Give a penalty of 0 or more.")

    def make_family(self, fold: Fold) -> Features:
        inputs = self.encoding(fold.sample)
        basis, code = self.bases(
            draw_values(inputs.of_block(fold.sample), fold.sample, fold.seed), fold
        )
        return Features(inputs, basis, code, self.ridge, MOST_INTERACTIONS * self.interactions)

    def bases(self, points: Array, fold: Fold) -> tuple[Basis, ActionCode]:
        return Basis(points.shape[1]), action_code(fold.sample, "linear", fold.seed)


@dataclass(frozen=True)
class Kernel(Linear):
    """Ridge regression on linear and quadratic terms, and Gaussian RBF features at k-means centres.

    Options: `features`, the number of RBF features; `bandwidth`, their width over their spacing;
    and those of linear.
    """

    ridge: float = 0.1
    features: int = 48
    bandwidth: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 <= self.features <= MOST_RBF and self.bandwidth > 0):
            raise InputError(f"give 0 to {MOST_RBF:,} features, and a positive bandwidth.")

    def bases(self, points: Array, fold: Fold) -> tuple[Basis, ActionCode]:
        plain = np.eye(points.shape[1])
        basis = with_rbf(quadratic_basis(points), points, plain, self.features, self.bandwidth)
        return basis, action_code(fold.sample, "rbf" if self.features else "quadratic", fold.seed)


@dataclass(frozen=True)
class Adaptive(LeastSquares):
    """The simplest of linear, quadratic and kernel features that held-out episodes accept.

    It has no units or bandwidth to set. Options: those of tabular.
    """

    def make_family(self, fold: Fold) -> Features:
        return tuned_features(fold.sample, self.encoding(fold.sample), fold.seed)

    def ratio_family(self, fold: Fold) -> Features:
        key = "ratio family", self.family_key
        return fold.shared(key, lambda: ratio_features(self.family(fold), fold.sample, fold.seed))

    def balancing_family(self, fold: Fold) -> Features:
        return balancing_features(self.ratio_family(fold))
