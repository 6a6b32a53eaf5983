"""Logged steps as a model of the dynamics reads them, and what such a model answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol

import numpy as np

from opereg import Sample
from opereg.plugin import Array, divide
from opereg_plugins.learners.simulation.states import States


@dataclass(frozen=True, eq=False)
class Steps:
    """n rows of a sample.

    Attributes:
        inputs: (n, k) the state's inputs, then the action's code.
        changes: (n, c) those of the state's numbers.
        events: (n, e) as `States.events` gives them.
        moved: (n,) whether the next state is known. Elsewhere the last two are 0.
        active: (n, c) whether a number's next value is known, and not one at which it rests.
    """

    rows: Array
    inputs: Array
    changes: Array
    events: Array
    rewards: Array
    moved: Array
    active: Array
    ended: Array

    @classmethod
    def of(cls, sample: Sample, states: States, inputs: Inputs, rows: Array) -> Steps:
        moved, now = sample.successors[rows] >= 0, states.logged[rows]
        following = states.logged[np.where(moved, sample.successors[rows], rows)]
        return cls(
            rows=rows,
            inputs=inputs(now, sample.actions[rows]),
            changes=following[:, states.numbers] - now[:, states.numbers],
            events=states.events(now, following) & moved[:, None],
            rewards=sample.logged_rewards[rows],
            moved=moved,
            active=states.active(following) & moved[:, None],
            ended=sample.terminal[rows],
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Array | slice) -> Steps:
        return Steps(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def outputs(self) -> Array:
        """(n, c + 1) the changes, then the reward."""
        return np.column_stack([self.changes, self.rewards])

    def errors(self, forecast: Forecast) -> Array:
        """(n, c + 1) the outputs less their forecast; 0 for a number that is not `active`."""
        rewards = np.where(self.ended, forecast.rewards[:, 1], forecast.rewards[:, 0])
        changes = (self.changes - forecast.changes) * self.active
        return np.column_stack([changes, self.rewards - rewards])


class Forecast(NamedTuple):
    """What a model expects of n steps.

    Attributes:
        changes, noise: (n, c) the mean change of the numbers, and a random draw of the rest.
        logits: (n, e) those of the events.
        rewards: (n, 2) the mean reward if the episode goes on, and if it ends.
        ending: (n,) the probability that it ends, if the model says.
    """

    changes: Array
    noise: Array
    logits: Array
    rewards: Array
    ending: Array | None = None

    @classmethod
    def joined(cls, parts: Sequence[Forecast]) -> Forecast:
        fields: Any = zip(*parts, strict=True)
        joined: Any = (None if it[0] is None else np.concatenate(it) for it in fields)
        return cls(*joined)

    def at(self, rows: Array | slice) -> Forecast:
        parts: Any = (None if it is None else it[rows] for it in self)
        return Forecast(*parts)


class StepModel(Protocol):
    """A model of one step, from (n, k) inputs."""

    def __call__(self, inputs: Array, rng: np.random.Generator) -> Forecast: ...

    def features(self, inputs: Array) -> Array:
        """(n, p) those in which its forecasts are linear."""


Inputs = Callable[[Array, Array], Array]
"""From n states and actions to a model's (n, k) inputs."""


def input_code(sample: Sample, states: States) -> Inputs:
    """Continuous actions are standardised. Discrete ones lie 2 apart, as a flag's levels do."""
    if sample.discrete:
        n = sample.n_actions
        codes = np.array([[-1.0], [1.0]]) if n == 2 else np.sqrt(2) * (np.eye(n) - 1 / n)
    else:
        mean, spread = sample.actions.mean(axis=0), sample.actions.std(axis=0)
        scale = divide(np.ones(len(mean)), spread, otherwise=1.0)
    discrete = sample.discrete

    def inputs(at: Array, actions: Array) -> Array:
        code = codes[actions] if discrete else (actions - mean) * scale
        return np.hstack([states.inputs(at), code], dtype=at.dtype)

    return inputs
