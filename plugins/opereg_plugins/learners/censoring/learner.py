"""Who stays in the logs: the shares by step, or a model where the history bears on it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import xlogy

from opereg import Claims, Fold, InputError, Sample, Staying
from opereg.plugin import Array, Model, Tags
from opereg_plugins.learners.censoring.design import Design
from opereg_plugins.learners.censoring.events import Event
from opereg_plugins.learners.censoring.logistic import Logistic, select
from opereg_plugins.learners.censoring.table import Table
from opereg_plugins.learners.observations.inputs import Inputs
from opereg_plugins.learners.subsamples import resampled

MODELS = "auto", "table", "logistic"
FEWEST_EVENTS = 5
"""The rows that must leave, and stay, for any model; and on average for each cell of a table."""


@dataclass(frozen=True)
class KaplanMeier:
    """The share of rows that stay at each step. Needs censoring that ignores the history."""

    tags = Tags(streams=True, sample_weights=True)
    claims = Claims(cross_fitted=False)

    def fit_censoring(self, fold: Fold) -> Model[Staying]:
        """They are the whole logs' shares, since the score allows for their error."""
        return lambda sample: sample.census.shares.map(lambda shares: shares[sample.steps])


@dataclass(frozen=True)
class DropOut(Inputs):
    """The probability of staying, from the step, observation, action, reward and earlier steps.

    With `model` auto, it keeps Kaplan and Meier's shares unless score tests show that more than
    the step matters. It then takes a table or a logistic regression, by Akaike's criterion; table
    or logistic asks for that one, untested. In Python, pass any scikit-learn classifier:
    `evaluate(..., censoring=RandomForestClassifier())`.
    """

    model: str | Any = "auto"

    claims = Claims(cross_fitted=False)

    @property
    def tags(self) -> Tags:
        return Tags(streams=isinstance(self.model, str), sample_weights=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        classifier = hasattr(self.model, "fit") and hasattr(self.model, "predict_proba")
        if not (classifier or (isinstance(self.model, str) and self.model in MODELS)):
            raise InputError(
                f"the model of censoring is {self.model!r}. Give {', '.join(MODELS)}, or in Python "
                "a classifier that has fit and predict_proba."
            )

    def choose(self, role: str, sample: Sample) -> DropOut:
        if self.model == "table" and not self.repeats_states(sample):
            raise InputError("a table needs states that recur. Use drop-out:model=logistic.")
        return self

    def fit_censoring(self, fold: Fold) -> Model[Staying]:
        """One choice of model serves every fold."""
        chosen = [fold.shared((DropOut, it), partial(self._choose, it, fold)) for it in Event]
        if not any(chosen):
            return KaplanMeier().fit_censoring(fold)
        models = [it and it.refit(fold) for it in chosen]

        def predict(sample: Sample) -> Staying:
            observed, known, continued = (
                model(sample) if model else event.shares(sample.census)[sample.steps]
                for event, model in zip(Event, models, strict=True)
            )
            return Staying(observed=observed, continued=known * continued, known=known)

        return predict

    def _choose(self, event: Event, fold: Fold) -> Any:
        """A fit to all folds, which has the method `refit`; or None for the shares by step."""
        sample, inputs, auto = fold.sample, self.inputs, self.model == "auto"
        if (events := event.rarer_count(sample)) < FEWEST_EVENTS:
            return None
        design = Design(inputs, event, sample)
        if not isinstance(self.model, str):
            return _Classifier(self.model, design, event)
        fits: list[tuple[Any, Array, int]] = []
        if self.model != "table":
            dependent, columns = select(design, event, fold)
            if auto and not dependent:
                return None
            logistic = Logistic.fit(design, event, columns, sample)
            fits.append((logistic, logistic(sample), logistic.size))
        if self.model != "logistic" and inputs.repeats_states(sample):
            tables = [(it, *it.in_sample(sample)) for it in Table.candidates(inputs, event)]
            fits += [it for it in tables if not auto or it[2] * FEWEST_EVENTS <= events]
        return min(fits, key=lambda it: it[2] - _log_likelihood(event, sample, it[1]))[0]


def _log_likelihood(event: Event, sample: Sample, probabilities: Array) -> float:
    """With the weights scaled to their effective number (Rao and Scott)."""
    weights, happened = event.weights(sample), event.happened(sample)
    logs = xlogy(weights, np.where(happened, probabilities, 1 - probabilities))
    return float(logs.sum() * weights.sum() / (weights @ weights))


@dataclass(frozen=True, eq=False)
class _Classifier:
    """A user's model. It sees the step, and then the design's linear columns."""

    model: Any
    design: Design
    event: Event

    def refit(self, fold: Fold) -> Model[Array] | None:
        # Imported here, since scikit-learn takes longer to load than most logs to evaluate.
        from opereg_plugins.learners.regressor import seeded

        train, event = fold.train, self.event
        if not event.rarer_count(train):
            return None
        rows, model = np.flatnonzero(event.at_risk(train)), seeded(self.model, fold.seed)
        rows = resampled(rows, train.sampling_weights(rows))
        model.fit(self._inputs(train, rows), event.happened(train)[rows])
        return replace(self, model=model)

    def __call__(self, sample: Sample) -> Array:
        probabilities = self.event.shares(sample.census)[sample.steps]
        if len(rows := np.flatnonzero(self.event.varies(sample.census)[sample.steps])):
            probabilities[rows] = self.model.predict_proba(self._inputs(sample, rows))[:, 1]
        return probabilities

    def _inputs(self, sample: Sample, rows: Array) -> Array:
        x = np.vstack([x for _, x in self.design.batches(sample, rows)])
        x[:, 0] = sample.steps[rows] / sample.census.length
        return x[:, self.design.linear]
