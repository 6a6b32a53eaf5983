"""What an estimator reads: at every row, the prediction of models that never saw its episode."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.base.memo import Memo
from opereg.contracts.components import Need
from opereg.contracts.predictions import Model, Values, Weights
from opereg.data.sample import Sample
from opereg.engine.roles import plain

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Fitted:
    """One role's model for each fold, and what messages call its learner."""

    title: str
    models: Mapping[int, Model[Any]]


class Nuisances:
    """Held-out predictions at every row of a sample, by role: `nuisances["q"]`."""

    def __init__(
        self, sample: Sample, parts: Mapping[int, Sample], fitted: Mapping[str | Need, Fitted]
    ) -> None:
        self.sample, self._parts, self._fitted, self._memo = sample, parts, fitted, Memo()

    def __contains__(self, need: str | Need) -> bool:
        """Whether an optional need was met."""
        return plain(need) in self._fitted

    def __getitem__(self, need: str | Need) -> Any:
        if need not in self:
            raise InputError(f"an estimator read {need!r}, which its method `needs` does not list.")
        fitted = self._fitted[plain(need)]
        return self.remember(fitted, lambda: self._predict(fitted))

    @property
    def q(self) -> Values:
        return self["q"]

    @property
    def marginal_ratio(self) -> Weights:
        return self["ratio"]

    @cached_property
    def log_action_ratio(self) -> Array:
        """(N,) log eta_t = log pe(a_t | s_t) - log pb(a_t | s_t)."""
        return self.sample.target.log_probabilities - self["behavior"].log_propensities

    @cached_property
    def log_cumulative_ratio(self) -> Array:
        """(N,) log nu_t = log eta_0 + ... + log eta_t."""
        return self.sample.cumulative(self.log_action_ratio)

    def predict_all(self) -> None:
        """Make every prediction now, and let go of the folds' copies of the sample."""
        for need in self._fitted:
            self[need]
        self._parts = {}

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, computed once for all estimators that give the same key."""
        return self._memo.get(key, make)

    def _predict(self, fitted: Fitted) -> Any:
        predictions = [
            _checked(fitted.models[fold](part), part, fitted.title)
            for fold, part in self._parts.items()
        ]
        joined = {
            field.name: self._join([getattr(each, field.name) for each in predictions], fitted)
            for field in fields(predictions[0])
        }
        return type(predictions[0])(**joined)

    def _join(self, pieces: list[Any], fitted: Fitted) -> Any:
        """One field of the folds' predictions: arrays in the sample's order, numbers averaged."""
        parts = self._parts.values()
        if pieces[0] is None or isinstance(pieces[0], bool):
            return pieces[0]
        if isinstance(pieces[0], tuple) or np.ndim(pieces[0]) == 0:
            mean = np.average(pieces, axis=0, weights=[part.n_steps for part in parts])
            return tuple(mean.tolist()) if mean.ndim else float(mean)
        shape = sum(map(len, pieces)), *pieces[0].shape[1:]
        joined = np.empty(shape, np.result_type(*pieces))
        for part, piece in zip(parts, pieces, strict=True):
            joined[part.points[: len(piece)]] = piece  # rows are a prefix of the points
        if not np.isfinite(joined).all():
            raise InputError(
                f"{fitted.title} predicted values that are not finite. "
                "Check its inputs, or choose another learner."
            )
        joined.flags.writeable = False
        return joined


def _checked(prediction: Any, part: Sample, title: str) -> Any:
    lengths = part.n_steps, len(part.points)
    if not is_dataclass(prediction) or any(
        isinstance(values, np.ndarray) and values.ndim and len(values) not in lengths
        for values in (getattr(prediction, field.name) for field in fields(prediction))
    ):
        raise InputError(
            f"{title} must predict its role's type, such as opereg.Values, "
            "with a value for each row or point of the sample that it is called on."
        )
    return prediction
