"""What an estimator reads: at every row, the prediction of models that never saw its episode."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.base.memo import Memo
from opereg.contracts.components import Need, Nuisances
from opereg.contracts.predictions import Model, Values
from opereg.data.sample import Sample
from opereg.data.target import Target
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

    def q_at(self, actions: Any, need: str | Need = "q") -> Array:
        """It is v, under a target that is certain to take these actions."""
        sample, logged = self.sample, self[need].q
        certain = replace(sample, target=point_mass(sample, actions))
        q = HeldOutNuisances(self._split, self._fitted, certain)[need].v
        same = np.isfinite(certain.target.log_probabilities)  # type: ignore[arg-type]
        if not np.allclose(q[: len(same)][same], logged[same], atol=1e-5 * np.abs(logged).max()):
            raise InputError(
                f"{self._fitted[plain(need)].title} cannot give q at other actions. Its model must "
                "take v from `target.menu` and `target.mean` of the sample that it is called on."
            )
        return q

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
        if isinstance(predictions[0], Values):
            joined["v"] = np.where(self.sample.point_steps < self.sample.horizon, joined["v"], 0.0)
            joined["v"].flags.writeable = False
        return type(predictions[0])(**joined)

    def _join(self, by_fold: list[Any], fitted: Fitted) -> Any:
        """One field of the folds' predictions: arrays in the sample's order, numbers averaged."""
        parts = self._split.held_out(self.sample).values()
        if any(values is None for values in by_fold):  # what one fold cannot tell is unknown
            return None
        if isinstance(by_fold[0], str):
            return by_fold[0]
        if isinstance(by_fold[0], bool):
            return any(by_fold)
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


def point_mass(sample: Sample, actions: Any) -> Target:
    """The target that takes these actions: one for each point, or one for all."""
    shape, given = (len(sample.points), *sample.actions.shape[1:]), np.asarray(actions)
    fits = given.shape in (shape, shape[1:], (1, *shape[1:]))
    if not (fits and (not sample.discrete or np.isin(given, range(sample.n_actions)).all())):
        kind = f"numbers from 0 to {sample.n_actions - 1}" if sample.discrete else "actions"
        raise InputError(f"q_at takes {kind}, of shape {shape} or {shape[1:]}, not {given!r}.")
    given = np.broadcast_to(given, shape).astype(sample.actions.dtype)
    same = (given[: sample.n_steps] == sample.actions).reshape(sample.n_steps, -1).all(axis=1)
    return replace(
        sample.target,
        table=np.eye(sample.n_actions if sample.discrete else 1),
        rows=given if sample.discrete else np.zeros(len(given), int),
        draws=None if sample.discrete else given[:, None],
        features=None,
        log_probabilities=np.where(same, 0.0, -np.inf),
    )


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
