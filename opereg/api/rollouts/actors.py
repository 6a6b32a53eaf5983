"""A policy acting in a gymnasium action space, with actions in the form that logs hold."""

import math
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from opereg.base.arrays import Array, Observations, count
from opereg.base.errors import InputError
from opereg.data.policies.actions import check_parts, combinations
from opereg.data.policies.continuous import ContinuousPolicy, uniform
from opereg.data.policies.discrete import Policy, part_sizes
from opereg.data.policies.history import History
from opereg.data.trajectories import among, positions_among, show_actions
from opereg.io.policies import as_policy

Choice: TypeAlias = tuple[Array, Array | None]
"""n actions, and their (n,) log propensities unless the policy has no density."""


def labels_of(space: spaces.Space) -> Array | None:
    """Every action of a discrete space, as (A,) or (A, k); None for a Box of floats."""
    if isinstance(space, spaces.Discrete):
        return combinations([int(space.n)], int(space.start))[:, 0]
    if isinstance(space, spaces.MultiDiscrete):
        return combinations(space.nvec.ravel(), space.start.ravel())
    if isinstance(space, spaces.MultiBinary):
        return combinations([2] * math.prod(space.shape))
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return None
    raise InputError(
        f"the environment's actions are {space}. Wrap it in a TransformAction that takes "
        "Discrete, MultiDiscrete or MultiBinary actions, or a Box of floats."
    )


def no_actions(space: spaces.Space) -> Array:
    """An empty batch with the shape and type in which the space's actions are logged."""
    shape = () if isinstance(space, spaces.Discrete) else (math.prod(space.shape or ()),)
    return np.empty((0, *shape), np.float64 if isinstance(space, spaces.Box) else np.int64)


class DiscreteActor:
    def __init__(self, source: Any, labels: Array) -> None:
        policy = as_policy(source, labels)
        if not isinstance(policy, Policy):
            raise InputError(
                f"policy {policy.name} gives continuous actions, but the environment's are "
                f"{show_actions(labels)}. Give one that returns their probabilities."
            )
        own = policy.action_labels
        self.policy, self.labels = policy, labels
        self._columns = labels if own is None else np.asarray(own)
        if not among(self._columns, labels).all():
            raise InputError(
                f"policy {policy.name} has actions {show_actions(self._columns)}, but the "
                f"environment's are {show_actions(labels)}. Give a policy over those."
            )
        self._sizes: tuple[int, ...] | None = None

    def choose(
        self, seen: Observations, history: History, rng: np.random.Generator, masks: Array | None
    ) -> Choice:
        """`masks` are the environment's, in the order of `labels`."""
        own = None if masks is None else masks[:, positions_among(self._columns, self.labels)]
        probabilities = self._probabilities(seen, history, own)
        n = len(probabilities)
        cumulative = probabilities.T.copy().cumsum(axis=0)
        # Scaled by the total, so that rounding never picks a last action of probability 0.
        column = (cumulative[:-1] <= rng.random(n) * cumulative[-1]).sum(axis=0)
        return self._columns[column], np.log(probabilities[np.arange(n), column])

    def log_probability(self, seen: Observations, history: History, action: Array) -> float:
        """The log probability of one action at a batch of one observation."""
        taken = (self._columns == action).reshape(len(self._columns), -1).all(axis=1)
        probability = self._probabilities(seen, history, None)[0, taken].sum()
        return math.log(probability) if probability else -math.inf

    def _probabilities(self, seen: Observations, history: History, masks: Array | None) -> Array:
        output = self.policy.output(seen, np.full(count(seen), history.step), history, masks)
        probabilities = self.policy.probabilities(output, seen)
        if (sizes := part_sizes(output)) != self._sizes:
            check_parts(self.policy.name, sizes, self._columns)
            self._sizes = sizes
        if probabilities.shape[1] != len(self._columns):
            raise InputError(
                f"policy {self.policy.name} gives {probabilities.shape[1]} probabilities for "
                f"{len(self._columns)} actions. Give one for each action of the environment."
            )
        return probabilities


class BoxActor:
    labels = None

    def __init__(self, source: Any, space: spaces.Box) -> None:
        if isinstance(source, str) and source == "uniform":
            source = uniform(space.low, space.high)
        policy = as_policy(source, continuous=True)
        if not isinstance(policy, ContinuousPolicy):
            raise InputError(
                f"policy {policy.name} gives probabilities, but the environment's actions are "
                f"continuous, {space}. Give a model, or a function that returns actions."
            )
        self.policy, self._size = policy, math.prod(space.shape)

    def choose(
        self, seen: Observations, history: History, rng: np.random.Generator, masks: Array | None
    ) -> Choice:
        n = count(seen)
        distribution = self.policy(seen, np.full(n, history.step), history)
        actions = np.array(distribution.draw(rng, 1)[:, 0], np.float64)
        if actions.shape != (n, self._size):
            raise InputError(
                f"policy {self.policy.name} gave actions of shape {actions.shape} for {n} "
                f"observations. This environment needs {(n, self._size)}."
            )
        return actions, distribution.log_density(actions)

    def log_probability(self, seen: Observations, history: History, action: Array) -> float:
        """The log density of one action at a batch of one observation."""
        density = self.policy(seen, np.full(1, history.step), history).log_density(action[None])
        if density is None:
            raise InputError(
                f"policy {self.policy.name} is deterministic, so it has no propensities. "
                "Give the policy with its noise, or none."
            )
        return float(density[0])


Actor = DiscreteActor | BoxActor


def actor_for(policy: Any, space: spaces.Space) -> Actor:
    """`policy`, which is anything that `as_policy` takes, acting in `space`."""
    labels = labels_of(space)
    if labels is not None:
        return DiscreteActor(policy, labels)
    assert isinstance(space, spaces.Box)
    return BoxActor(policy, space)
