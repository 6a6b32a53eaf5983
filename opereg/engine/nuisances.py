"""What an estimator reads: at every row, the prediction of models that never saw its episode."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

from opereg.base.errors import InputError
from opereg.base.memo import Memo
from opereg.contracts.components import Need, Nuisances
from opereg.contracts.predictions import Model
from opereg.data.sample import Sample
from opereg.engine.folds import Split
from opereg.engine.roles import plain

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Fitted:
    """One role's model for each fold, and what messages call its learner."""

    title: str
    models: Mapping[int, Model[Any]]


class HeldOutNuisances(Nuisances):
    """The `Nuisances` that estimators get."""

    def __init__(self, split: Split, fitted: Mapping[str | Need, Fitted], sample: Sample) -> None:
        self.sample, self._split, self._fitted, self._memo = sample, split, fitted, Memo()

    def __contains__(self, need: str | Need) -> bool:
        return plain(need) in self._fitted

    def __getitem__(self, need: str | Need) -> Any:
        if need not in self:
            raise InputError(f"an estimator read {need!r}, which its method `needs` does not list.")
        fitted = self._fitted[plain(need)]
        return self.remember(fitted, lambda: self._predict(fitted))

    def predict_all(self) -> None:
        """Make every prediction now, and let go of the folds' copies of the sample."""
        for need in self._fitted:
            self[need]
        self.sample.forget(self._split)

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        return self._memo.get(key, make)

    def _predict(self, fitted: Fitted) -> Any:
        predictions = [
            _checked(fitted.models[fold](part), part, fitted.title)
            for fold, part in self._split.held_out(self.sample).items()
        ]
        joined = {
            field.name: self._join([getattr(each, field.name) for each in predictions], fitted)
            for field in fields(predictions[0])
        }
        return type(predictions[0])(**joined)

    def _join(self, by_fold: list[Any], fitted: Fitted) -> Any:
        """One field of the folds' predictions: arrays in the sample's order, numbers averaged."""
        parts = self._split.held_out(self.sample).values()
        if by_fold[0] is None or isinstance(by_fold[0], bool):
            return any(by_fold) or by_fold[0]
        if isinstance(by_fold[0], tuple) or np.ndim(by_fold[0]) == 0:
            mean = np.average(by_fold, axis=0, weights=[part.n_steps for part in parts])
            return tuple(mean.tolist()) if mean.ndim else float(mean)
        shape = sum(map(len, by_fold)), *by_fold[0].shape[1:]
        joined = np.empty(shape, np.result_type(*by_fold))
        for part, values in zip(parts, by_fold, strict=True):
            joined[part.points[: len(values)]] = values  # rows are a prefix of the points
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
