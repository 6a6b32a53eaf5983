"""Fitted scikit-learn classifiers and regressors as policies."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from opereg import ContinuousPolicy, InputError, Policy
from opereg.plugin import Array, Forms, Observations, import_extra, leaves


@dataclass(frozen=True)
class SklearnPolicy:
    """A fitted classifier, whose classes are actions, or a regressor of continuous actions.

    Its file, from joblib or pickle, is unpickled.
    """

    def wraps(self, source: Any) -> bool:
        if isinstance(source, Path):
            return source.suffix.lower() in (".joblib", ".pkl", ".pickle")
        return hasattr(source, "get_params") and hasattr(source, "predict")

    def wrap(self, source: Any) -> Policy | ContinuousPolicy:
        return self.forms(source).default()

    def forms(self, source: Any) -> Forms:
        from sklearn.base import is_regressor
        from sklearn.exceptions import NotFittedError
        from sklearn.pipeline import Pipeline
        from sklearn.utils.validation import check_is_fitted

        model = _load(source) if isinstance(source, Path) else source
        name = type(model[-1] if isinstance(model, Pipeline) else model).__name__
        if not self.wraps(model):
            raise InputError(f"this is a {name}. Give a scikit-learn classifier or regressor.")
        try:
            check_is_fitted(model)
        except NotFittedError as error:
            raise InputError(
                f"{name} is not fitted. Fit it on observations and actions."
            ) from error

        def predict(seen: Observations) -> Array:
            return np.asarray(model.predict(_features(model, seen)))

        columns = tuple(getattr(model, "feature_names_in_", ()))
        if is_regressor(model):
            return Forms(name, predict, bounds=(-np.inf, np.inf), columns=columns)
        classes = getattr(model, "classes_", None)
        if not isinstance(classes, np.ndarray):
            raise InputError(
                f"{name} is neither a regressor nor a classifier of one label. "
                "Write it as a function that gives probabilities."
            )

        def best(seen: Observations) -> Array:  # a tuned threshold is not the likeliest class
            return predict(seen)[:, None] == classes

        def own(seen: Observations) -> Array:
            return model.predict_proba(_features(model, seen))

        def scores(seen: Observations) -> Array:
            with np.errstate(divide="ignore"):
                return np.log(own(seen))

        hard = Forms(name, best, action_labels=classes, partial=True, columns=columns)
        return replace(hard, own=own, scores=scores) if hasattr(model, "predict_proba") else hard


def _load(path: Path) -> Any:
    import joblib

    try:
        return joblib.load(path)
    except Exception as error:  # unpickling may raise anything
        raise InputError(
            f"cannot load this model ({type(error).__name__}: {error}). "
            "Write it with joblib.dump(model, path)."
        ) from error


def _features(model: Any, seen: Observations) -> Any:
    """The observations as the model was fitted on them: a matrix, or a data frame."""
    names = getattr(model, "feature_names_in_", None)
    columns = [column for leaf in leaves(seen) for column in leaf.reshape(len(leaf), -1).T]
    if names is None:
        # As objects, or numbers beside text would become text.
        mixed = len({column.dtype.kind in "biuf" for column in columns}) > 1
        return np.stack(columns, axis=1, dtype=object if mixed else None)
    if isinstance(seen, Mapping) and len(seen) == len(columns):
        columns = [_named(seen, name).ravel() for name in names]
    elif len(columns) != len(names):
        raise InputError(
            f"the model was fitted on {len(names)} columns, {', '.join(names)}, but an observation "
            f"holds {len(columns)} values. Choose the same ones with --column obs=a,b,..."
        )
    return import_extra("pandas", "pandas").DataFrame(dict(zip(names, columns, strict=True)))


def _named(seen: Mapping[str, Array], name: str) -> Array:
    for key in name, f"obs_{name}":
        if key in seen:
            return seen[key]
    raise InputError(
        f"the model reads {name}, but the observations hold {', '.join(seen)}. Name them alike."
    )
