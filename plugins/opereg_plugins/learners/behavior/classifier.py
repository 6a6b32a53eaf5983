"""The behaviour as a classifier of the action, calibrated on episodes that it did not train on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy.special import log_softmax
from scipy.stats.contingency import chi2_contingency, crosstab
from sklearn.ensemble import HistGradientBoostingClassifier

from opereg import Behavior, Claims, Fold, InputError, Sample
from opereg.plugin import Array, Model, Tags, distinct
from opereg_plugins.learners.behavior import natural
from opereg_plugins.learners.behavior.epsilon_softmax import Choices, EpsilonSoftmax
from opereg_plugins.learners.observations.inputs import Inputs
from opereg_plugins.learners.regressor import seeded
from opereg_plugins.learners.subsamples import resampled, shuffled_episodes

FEWEST_ROWS = 5
"""Actions seen less often get their frequency, since many classifiers cannot fit so few."""
FEW_ACTIONS = 20
"""Past this many, the default goes without trees, products and the target's probabilities."""
FEW_INPUTS, MANY_INPUTS = 12, 45
"""The most whose products are tried, and whose squares are: 90 features in each case."""
GIVEN_SPLITS = 3
"""The copies of a given classifier in each fold."""
VALIDATE_ONE_IN = 4
"""The default keeps one training episode in this many to choose and calibrate on."""

Propensities: TypeAlias = Callable[[Choices], Array]
"""A fitted model: (n,) its probability of each row's action."""
Transform: TypeAlias = Callable[[Array], Array]
"""From (d, n) inputs to features, or to (actions, n) logits."""


@dataclass(frozen=True)
class Classifier(Inputs):
    """A classifier of the action from the observation and the step, calibrated by episode.

    By default, held-out episodes choose between constant frequencies, a logistic model (linear,
    with squares, or quadratic) with a share of random actions, and boosted trees on top of it.
    These also see the last action, and the target's probabilities: the two policies often share
    their boundaries, and errors that follow the target are the ones that bias the ratios.
    It also fits the ratios of a policy of the natural action, continuous ones included.

    In Python, pass any scikit-learn classifier: `evaluate(..., behavior=LogisticRegression())`. It
    sees standardised numbers, indicators for labels, and then the step.

    Under the logs' action masks, any model's probabilities are shared among the available actions.
    """

    model: Any = None

    claims = Claims(any_order=False)

    @property
    def tags(self) -> Tags:
        return replace(super().tags, sample_weights=True, relative=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        scores = hasattr(self.model, "predict_proba") or hasattr(self.model, "decision_function")
        if self.model is not None and not (scores and hasattr(self.model, "fit")):
            raise InputError(
                f"model is {self.model!r}. In Python, give a classifier that has fit, and "
                "predict_proba or decision_function."
            )

    def choose(self, role: str, sample: Sample) -> Classifier:
        if not (sample.discrete or sample.target.relative):
            raise InputError("a classifier needs discrete actions. Use the density learner.")
        return self

    def fit_behavior(self, fold: Fold) -> Model[Behavior]:
        rows = fold.shared(("classifier", id(self)), lambda: self._rows(fold.sample, fold.seed))
        whole, trained = fold.sample, np.flatnonzero(fold.trained_on(fold.sample))
        trained = resampled(trained, whole.sampling_weights(trained))
        if not whole.discrete:
            both = np.append(trained, trained + whole.n_steps)
            logged = -natural.odds_ratio(rows, self._fitted(fold, rows, both))
        elif whole.target.relative:
            logged = -natural.mixed_ratio(whole, rows, self._fitted(fold, rows, trained))
        else:
            logged = self._fitted(fold, rows, trained)(rows)
        return lambda sample: Behavior(logged[sample.points[: sample.n_steps]])

    def _fitted(self, fold: Fold, rows: Choices, trained: Array) -> Callable[[Choices], Array]:
        """From `rows`, with any actions, to the log probabilities of those."""
        if self.model is not None:
            probabilities = _cross_predicted(self.model, rows, trained, fold.seed)
        elif (fits := _DefaultFits(rows[trained], fold.seed)).possible:
            # One choice of model serves every fold, so that the others need not fit the rest.
            # Paired rows always differ, even where too little for a test to show it.
            choose = partial(fits.choose, constant=fold.sample.discrete)
            probabilities = fold.shared(("default classifier", id(self)), choose)(fits)
        else:
            probabilities = fits.constant()
        return lambda rows: _log(probabilities(rows), len(trained))

    def _rows(self, sample: Sample, seed: int) -> Choices:
        further = [sample.steps]
        if not sample.discrete:
            further += [sample.previous(part, part.mean()) for part in sample.actions.T]
        elif self.model is None and sample.n_actions <= FEW_ACTIONS:
            if not sample.target.natural:  # its choice would give the logged action away
                further += list(np.log(sample.target.probabilities(slice(sample.n_steps)).T + 1e-3))
            further += _last_actions(sample)
        columns = list(self.matrix(sample)[: sample.n_steps].T)
        columns += [(c - c.mean()) / c.std() for c in further if np.ptp(c) > 1e-6]
        inputs = np.array(columns, np.float32).reshape(len(columns), sample.n_steps)
        if not sample.discrete:
            return natural.paired(sample, inputs, shuffled_episodes(sample, seed))
        positions, actions = distinct(sample.actions)
        masks = None if sample.available is None else sample.available.T[sample.actions[positions]]
        return Choices(inputs, actions, shuffled_episodes(sample, seed), len(positions), masks)


def _last_actions(sample: Sample) -> list[Array]:
    """(N,) for each action, whether it was the one before; none if that foretells nothing."""
    last, later = sample.previous(sample.actions + 1, first=0), sample.steps > 0
    if (
        not later.any()
        or chi2_contingency(crosstab(last[later], sample.actions[later])[1])[1] > 1e-3
    ):
        return []
    return [1.0 * (last == action + 1) for action in range(sample.n_actions)]


def _cross_predicted(model: Any, rows: Choices, trained: Array, seed: int) -> Propensities:
    """Calibrated, and at each of `rows` from a copy of `model` that never saw its episode.

    The ratio is learned from the training rows' propensities, which a rich model would memorise.
    """
    train, logits = rows[trained], np.empty((rows.n_actions, len(rows)), np.float32)
    for split in np.unique(rows.episodes % GIVEN_SPLITS):
        scores = _scores(seeded(model, seed), train[train.episodes % GIVEN_SPLITS != split])
        scored = rows.episodes % GIVEN_SPLITS == split
        logits[:, scored] = scores(rows.inputs[:, scored])
    fitted = EpsilonSoftmax.calibration(rows.mapped(lambda _: logits)[trained], train.frequencies)
    return _on(lambda _: logits, fitted)


class _DefaultFits:
    """The ways to fit one fold's training rows, of which some episodes are kept for validation."""

    def __init__(self, rows: Choices, seed: int) -> None:
        validation = distinct(rows.episodes)[1] % VALIDATE_ONE_IN == 0
        self._all, self._seed = rows, seed
        self._train, self._validation = rows[~validation], rows[validation]
        self._fitted: dict[Transform, EpsilonSoftmax] = {}

    @property
    def possible(self) -> bool:
        return len(self._validation) >= FEWEST_ROWS and len(_learnable(self._train)) > 0

    def choose(self, constant: bool) -> Callable[[_DefaultFits], Propensities]:
        """The simplest way, unless another clearly beats it on the validation episodes."""
        features, plain = _linear, self._score(self._uncalibrated(_linear))
        few_actions = self._all.n_actions <= FEW_ACTIONS
        # Among all products, the noise of the rest would hide a curve in one input.
        for richer, most in (_squares, MANY_INPUTS), (_quadratic, FEW_INPUTS):
            if few_actions and len(self._all.inputs) <= most:
                curved = self._score(self._uncalibrated(richer))
                features, plain = (richer, curved) if _beats(curved, plain) else (features, plain)
        challengers = [(partial(_DefaultFits.logistic, features=features), plain)]
        ways = [_DefaultFits.calibrated_logistic, _DefaultFits.trees]
        for way in ways if few_actions else ways[:1]:
            # Each parameter fitted on the validation rows inflates their score by about 1/2.
            optimism = (self._all.n_actions + 2) / 2 / len(self._validation)
            challenger = self._score(way(self, features)) - optimism
            challengers.append((partial(way, features=features), challenger))
        best, score = _DefaultFits.constant, self._score(_frequencies(self._train))
        if not constant:
            best, score = challengers[0]
        for candidate, challenger in challengers:
            if _beats(challenger, score):
                best, score = candidate, challenger
        return best

    def constant(self) -> Propensities:
        return _frequencies(self._all)

    def logistic(self, features: Transform) -> Propensities:
        """Refitted on every row, since the validation ones showed that it needs no calibration."""
        return _on(features, self._logistic(features).fit(self._all.mapped(features)))

    def calibrated_logistic(self, features: Transform) -> Propensities:
        return self._calibrated(lambda inputs: self._logistic(features).logits(features(inputs)))

    def trees(self, features: Transform) -> Propensities:
        def with_margins(inputs: Array) -> Array:
            """Each of the logistic model's boundaries is where a margin crosses 0."""
            logits = self._logistic(features).logits(features(inputs))
            return np.vstack([inputs, logits - np.sort(logits, axis=0)[-2:].mean(axis=0)])

        model = HistGradientBoostingClassifier(
            learning_rate=0.4,
            max_iter=12,
            max_leaf_nodes=15,
            min_samples_leaf=40,
            l2_regularization=10,
            early_stopping=False,
            random_state=self._seed,
        )
        scores = _scores(model, self._train.mapped(with_margins))
        return self._calibrated(lambda inputs: scores(with_margins(inputs)))

    def _logistic(self, features: Transform) -> EpsilonSoftmax:
        if features not in self._fitted:
            self._fitted[features] = EpsilonSoftmax.logistic(self._train.mapped(features))
        return self._fitted[features]

    def _uncalibrated(self, features: Transform) -> Propensities:
        return _on(features, self._logistic(features))

    def _calibrated(self, scores: Transform) -> Propensities:
        return _on(
            scores,
            EpsilonSoftmax.calibration(self._validation.mapped(scores), self._train.frequencies),
        )

    def _score(self, probabilities: Propensities) -> Array:
        return _log(probabilities(self._validation), len(self._train))


def _beats(challenger: Array, incumbent: Array) -> bool:
    """Whether the rows' log-likelihoods gain more than a standard error, and more than 1."""
    gain = challenger - incumbent
    return bool(gain.sum() > 1 + np.sqrt(len(gain)) * gain.std())


def _log(probabilities: Array, n_trained: int) -> Array:
    """n rows cannot show that an action is rarer than 1 / (n + 1)."""
    return np.log(probabilities.clip(1 / (n_trained + 1), 1))


def _linear(inputs: Array) -> Array:
    return inputs


def _squares(inputs: Array) -> Array:
    return np.vstack([inputs, inputs**2])


def _quadratic(inputs: Array) -> Array:
    return np.vstack([inputs, *(inputs[i] * inputs[i:] for i in range(len(inputs)))])


def _on(transform: Transform, probabilities: Propensities) -> Propensities:
    return lambda rows: probabilities(rows.mapped(transform))


def _frequencies(train: Choices) -> Propensities:
    """Shrunk towards uniform by the share of their chi-squared that noise alone would give."""
    excess = train.frequencies - 1 / train.n_actions
    chi_squared = len(train) * train.n_actions * excess @ excess
    noise = train.n_actions - 1
    probabilities = train.frequencies - excess * (noise / chi_squared if chi_squared > noise else 1)
    return lambda rows: rows.chance(probabilities)


def _learnable(train: Choices) -> Array:
    """The actions that a classifier can be asked to tell apart: two or more, or none."""
    common = np.flatnonzero(np.bincount(train.actions) >= FEWEST_ROWS)
    return common if len(common) > 1 and len(train.inputs) else common[:0]


def _scores(model: Any, train: Choices) -> Transform:
    """Fit a classifier, and return its logits. Other actions get their log frequency."""
    counts = np.bincount(train.actions, minlength=train.n_actions)
    constant = np.log((counts + 0.5) / (len(train) + 1), dtype=np.float32)[:, None]
    if len(learned := _learnable(train)):
        common = train[np.isin(train.actions, learned)]
        model.fit(common.inputs.T, learned.searchsorted(common.actions))

    def scores(inputs: Array) -> Array:
        logits = np.tile(constant, inputs.shape[1])
        if len(learned):
            logits[learned] = _log_probabilities(model, inputs, 1 / len(train))
        return logits

    return scores


def _log_probabilities(model: Any, inputs: Array, least: float) -> Array:
    if hasattr(model, "predict_proba"):
        logits = np.log(model.predict_proba(inputs.T).T + least)
    else:
        margins = model.decision_function(inputs.T).T
        logits = np.array([-margins, margins]) / 2 if margins.ndim == 1 else margins
    if not np.isfinite(logits).all():
        raise InputError(f"{model!r} gave scores that are not finite. Choose another classifier.")
    return log_softmax(logits, axis=0)
