"""A decision process with its two policies, and the logs that it gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from problem_bends import Bend
from problem_systems import Array, System, choose, sigmoid

import opereg

RARE_CEILING = 0.5
"""The greatest chance of a rare event, before `Process.shift`."""


class Scores(NamedTuple):
    """Random functions of n states, each (actions, n) with about unit variance.

    `standing` is the part of the pay that all actions share.
    """

    standing: Array
    pay: Array
    logger: Array
    target: Array
    drifting: Array
    ending: Array


Actor = Callable[[Scores, Array], Array]
"""From scores and hidden types to (actions, n) probabilities."""


def softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(0))
    return weights / weights.sum(0)


@dataclass(frozen=True, kw_only=True)
class Process:
    """Everything about a problem but its number of episodes.

    Attributes:
        mixing, offset: the affine map from the system's functions to `Scores`.
        exploration: the logger's weight on the uniform policy.
        logger_sharpness, target_sharpness: inverse temperatures.
        departure: the target's weight on a policy of its own; the rest is the unswayed logger's.
        rate: the usual chance of an event where rewards are rare, and otherwise None.
        noise: the standard deviation of other rewards; `skewed` makes it exponential.
        shift: what is added to each action's mean reward, or to its chance of an event.
        unit: what all rewards are multiplied by.
        ending: the usual chance that a step terminates the episode.
        finals: whether logs hold the observation after the last action.
    """

    system: System
    horizon: int
    gamma: float
    mixing: Array
    offset: Array
    exploration: float
    logger_sharpness: float
    target_sharpness: float
    departure: float
    rate: float | None
    noise: float
    skewed: bool
    shift: Array
    unit: float
    ending: float
    finals: bool
    bend: Bend = field(default_factory=Bend)

    def scores(self, state: Array) -> Scores:
        flat = self.mixing @ self.system.functions(state) + self.offset
        return Scores(*flat.reshape(len(Scores._fields), len(self.shift), -1))

    def _habit(self, scores: Scores) -> Array:
        greedy = softmax(self.logger_sharpness * scores.logger)
        return (1 - self.exploration) * greedy + self.exploration / len(greedy)

    def logger(self, scores: Scores, kind: Array) -> Array:
        weights = self._habit(scores)
        weights[self.bend.action] *= np.exp(self.bend.sway * kind)
        return weights / weights.sum(0)

    def target(self, scores: Scores, kind: Array | None = None) -> Array:
        """The target never sees the hidden type."""
        own = softmax(self.target_sharpness * scores.target)
        return (1 - self.departure) * self._habit(scores) + self.departure * own

    def policy(self, observations: Any) -> Array:
        """The target as opereg takes it."""
        probabilities = self.target(self.scores(self.system.read(observations))).T.astype(float)
        return probabilities / probabilities.sum(1, keepdims=True)

    def means(self, scores: Scores, kind: Array, wear: Array, step: int) -> Array:
        """(actions, n) mean rewards, before `shift` and `unit`."""
        pay = scores.pay + self.bend.pay(kind, wear, step, scores.drifting)
        if self.rate is None:
            return pay
        return RARE_CEILING * sigmoid(pay + float(np.log(self.rate / RARE_CEILING)))

    def endings(self, scores: Scores) -> Array:
        """(actions, n) chances of termination."""
        return 2 * self.ending * sigmoid(scores.ending)

    def _rewards(self, means: Array, rng: Generator) -> Array:
        n = len(means)
        if self.rate is not None:
            return self.unit * (rng.random(n) < means)
        errors = rng.exponential(size=n) - 1 if self.skewed else rng.normal(size=n)
        return self.unit * (means + self.noise * errors)

    def simulate(self, actor: Actor, n: int, rng: Generator) -> opereg.Trajectories:
        """n episodes. All run to the horizon, and each is then cut at its ending or drop-out."""
        state, rows, wear = self.system.start(n, rng), np.arange(n), np.zeros(n, int)
        kind, states, steps = rng.choice([-1, 1], n), [state], []
        for step in range(self.horizon):
            scores = self.scores(state)
            probabilities = actor(scores, kind).astype(float)
            probabilities /= probabilities.sum(0)
            action = choose(probabilities, rng)
            means = self.means(scores, kind, wear, step)[action, rows] + self.shift[action]
            ends = rng.random(n) < self.endings(scores)[action, rows]
            leaves = rng.random(n) < self.bend.dropout(scores.standing[0])
            rewards = self._rewards(means, rng)
            steps.append((action, rewards, probabilities[action, rows], ends, ends | leaves))
            state = self.system.move(state, action, self.bend.push(wear, step), rng)
            wear = self.bend.worn(wear, action)
            states.append(state)
        actions, rewards, propensities, ended, stopped = map(
            np.column_stack, zip(*steps, strict=True)
        )
        stopped[:, -1] = True
        last = stopped.argmax(1)
        kept = np.arange(self.horizon) <= last[:, None]
        visited = np.stack(states, axis=-1)
        finals = self.system.observe(visited[..., rows, last + 1]) if self.finals else None
        return opereg.Trajectories(
            observations=self.system.observe(visited[..., :-1][..., kept]),
            actions=actions[kept],
            rewards=rewards[kept],
            offsets=np.r_[0, np.cumsum(last + 1)],
            terminated=ended[rows, last],
            log_propensities=np.log(propensities[kept]),
            final_observations=finals,
            action_labels=np.arange(len(self.shift)),
        )
