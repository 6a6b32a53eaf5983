"""The policies that one trained model stands for: greedy, softmax, or its own distribution."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from numbers import Real
from typing import Any

import numpy as np

from opereg.base.arrays import Array, Observations
from opereg.base.errors import InputError
from opereg.components.options import options_of
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import Policy
from opereg.data.policies.partial import PartialPolicy, plain_labels
from opereg.io.exploration import with_exploration
from opereg.io.policies import model_adapter


@dataclass(frozen=True, eq=False)
class Forms:
    """What an adapter's `forms(source)` returns. Each function takes a batch of n observations.

    Like a `Policy`'s, they may have the parameters `step`, `history`, `available` and `state`.

    Attributes:
        name: the kind of model.
        best: (n, actions) one-hot rows, or (n, d) continuous actions.
        own: (n, actions) probabilities or a `Distribution`, if the model can act at random.
        scores: (n, actions) Q-values, or else logits.
        greedy_by_default: whether `own` is only for exploring, as a Q-learner's is.
        action_labels: the action that each column stands for, if the model knows.
        partial: whether there may be further actions, which the model never takes.
        bounds: the lowest and highest action if actions are continuous, else None.
        caveat: what the name of the stochastic form must add.
        columns: the names of the features that it was fitted on, if it knows them.
    """

    name: str
    best: Callable[..., Any]
    own: Callable[..., Any] | None = None
    scores: Callable[..., Any] | None = None
    greedy_by_default: bool = False
    action_labels: Array | None = None
    partial: bool = False
    bounds: tuple[Array | float, Array | float] | None = None
    caveat: str = ""
    columns: tuple[str, ...] = ()

    def default(self) -> Policy | ContinuousPolicy:
        """The greedy form, unless the user has to choose."""
        if self.own and not self.greedy_by_default:
            raise InputError(
                f"{self.name} has a greedy and a stochastic form, which are different policies. "
                "Choose with opereg.greedy(model) or opereg.stochastic(model); on the command "
                "line, with --form greedy or --form stochastic."
            )
        return self.greedy()

    def greedy(self) -> Policy | ContinuousPolicy:
        return self._policy(self.best, f"greedy {self.name}")

    def stochastic(self) -> Policy | ContinuousPolicy:
        if self.own is None:
            instead = "with noise" if self.bounds else "with epsilon, or a softmax"
            raise InputError(f"{self.name} has no stochastic form. Use the greedy one {instead}.")
        return self._policy(self.own, f"stochastic {self.name}{self.caveat}")

    def softmax(self, temperature: float) -> Policy | ContinuousPolicy:
        if not isinstance(temperature, Real) or not 0 < temperature < np.inf:
            raise InputError(f"temperature is {temperature!r}. Give a positive number.")
        if (scores := self.scores) is None:
            raise InputError(
                f"{self.name} gives no scores of discrete actions, so it has no softmax form. "
                "Use another form."
            )
        from scipy import special  # slow to import, and loading logs imports every adapter

        return self._policy(
            self.then(scores, lambda values: special.softmax(values / temperature, axis=1)),
            f"softmax {self.name} at temperature {temperature:g}",
        )

    @staticmethod
    def then(function: Callable[..., Any], change: Callable[[Any], Any]) -> Callable[..., Any]:
        """`change` of what `function` answers, with the same parameters and any state passed on."""

        @wraps(function)
        def changed(seen: Observations, **context: Any) -> Any:
            output = function(seen, **context)
            return (change(output[0]), output[1]) if "state" in context else change(output)

        return changed

    def _policy(self, function: Callable[..., Any], name: str) -> Policy | ContinuousPolicy:
        if self.bounds:
            return ContinuousPolicy(function, name, self.bounds, columns=self.columns)
        if self.partial and self.action_labels is not None:
            labels = plain_labels(self.action_labels)
            return PartialPolicy(function, name, labels, columns=self.columns)
        return Policy(function, name, self.action_labels, columns=self.columns)


def one_hot(columns: Array, size: int) -> Array:
    """(n, size) rows that are 1 at `columns`."""
    return (columns[:, None] == np.arange(size)).astype(np.float64)


def forms_of(model: Any, **options: Any) -> Forms:
    """The forms of a model, its file, or `file.py:attribute`. `options` go to its adapter."""
    with model_adapter(model) as (adapter, source):
        if unknown := sorted(options.keys() - options_of(type(adapter))):
            raise InputError(f"{unknown[0]} does not apply to this kind of model. Leave it out.")
        return (replace(adapter, **options) if options else adapter).forms(source)


def greedy(model: Any, **options: Any) -> Policy | ContinuousPolicy:
    """Always the model's best action. `model` and `options` are as in `forms_of`."""
    return forms_of(model, **options).greedy()


def epsilon_greedy(model: Any, epsilon: float, **options: Any) -> Policy:
    """A uniform action with probability `epsilon`, else the model's best."""
    return with_exploration(greedy(model, **options), epsilon)


def softmax(model: Any, temperature: float, **options: Any) -> Policy | ContinuousPolicy:
    """In proportion to exp(score / temperature), for the model's Q-values or logits."""
    return forms_of(model, **options).softmax(temperature)


def stochastic(model: Any, **options: Any) -> Policy | ContinuousPolicy:
    """The model's own distribution over actions."""
    return forms_of(model, **options).stochastic()
