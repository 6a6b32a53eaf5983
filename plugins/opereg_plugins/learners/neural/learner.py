"""Least squares on the last hidden layer of a network, for images and wide observations."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from opereg import Behavior, Claims, Fold, InputError, Sample
from opereg.plugin import Array, Model, divide, import_extra, leaves
from opereg_plugins.learners.behavior.density import Density
from opereg_plugins.learners.functions.action_codes import ActionCode, action_code
from opereg_plugins.learners.functions.bases import Basis
from opereg_plugins.learners.functions.features import Features
from opereg_plugins.learners.learned import Known, Learned, backups
from opereg_plugins.learners.least_squares import LeastSquares
from opereg_plugins.learners.neural.network import Network
from opereg_plugins.learners.neural.training import Outcomes, train

RIDGE, INTERACTIONS = 1.0, 2400
MOST_WIDTH = 512


@dataclass(frozen=True)
class Neural(Learned):
    """A network learns features of the observation, and least squares fits each role on them.

    In each fold it learns to predict the reward, r + g v(s') and its own next features. Images
    pass through convolutions. Options: `width`, the number of features; `epochs`, the most passes
    before early stopping; `device`, as torch names it; `encoder`, `pool` and `regress`.
    """

    width: int = 32
    epochs: int = 30
    device: str = "cpu"

    claims = Claims(any_order=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (1 <= self.width <= MOST_WIDTH and self.epochs >= 1):
            raise InputError(f"give a width of 1 to {MOST_WIDTH}, and 1 or more epochs.")
        if self.history:
            raise InputError("the neural learner reads no history. Log stacked frames instead.")

    def choose(self, role: str, sample: Sample) -> LeastSquares:
        if find_spec("torch") is None:  # torch takes seconds to load, so only a fit loads it
            import_extra("torch", "torch")
        return super().choose(role, sample)

    def fit_behavior(self, fold: Fold) -> Model[Behavior]:
        """The default for few inputs, on the features of a network that predicts the action."""
        from opereg_plugins.learners.behavior.classifier import Classifier

        rows, learner = fold.train, Classifier if fold.sample.discrete else Density

        def fit(_: Sample) -> Any:
            actions = action_code(rows, "quadratic", fold.seed).of(rows.actions)
            hidden = self._learn(fold, actions[:, :0], lambda *_: (actions, actions[:, :0]))
            return learner(encoder=lambda _: hidden)

        # The network reads no target. And the block keeps what is made of each encoder, so a new
        # one for each target would pile up there.
        key = Neural.fit_behavior, self, rows.ids.tobytes()
        return fold.sample.of_block(key, fit).fit_behavior(fold)

    def make_family(self, fold: Fold) -> Features:
        rows, size = fold.train, len(fold.sample.points)
        code = action_code(fold.sample, "quadratic", fold.seed)

        def outcomes(hidden: Array, episodes: Array) -> tuple[Array, Array]:
            everywhere = np.zeros((size, self.width))
            everywhere[rows.points] = _centred(hidden)
            targets = backups(_features(everywhere, code), rows, rows.part(episodes))
            ahead = rows.following(hidden[rows.successors], hidden[: rows.n_steps], slice(None))
            return np.column_stack([rows.rewards, targets]), ahead

        return _features(self._learn(fold, code.of(rows.actions), outcomes), code)

    def _learn(self, fold: Fold, codes: Array, outcomes: Outcomes) -> Array:
        """(M, width) at every point, the features learned from the fold's training episodes."""
        columns = list(leaves(self.encoded(fold.sample)))
        network = Network(columns, self.width, self.device, fold.seed)
        with_constant = np.column_stack([np.ones(len(codes)), codes])
        train(network, fold.train, with_constant, outcomes, self.epochs)
        return _centred(network.hidden(fold.sample.points))


def _features(hidden: Array, code: ActionCode) -> Features:
    inputs, basis = Known(values=hidden), Basis(hidden.shape[1])
    return Features(inputs, basis, code, RIDGE, INTERACTIONS, keep=False)


def _centred(hidden: Array) -> Array:
    """One scale serves all units, so that the ridge quiets those that hardly vary."""
    hidden = hidden - hidden.mean(axis=0)
    return divide(hidden, hidden.std())
