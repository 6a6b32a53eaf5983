"""Policies over continuous actions."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from opereg.base.arrays import Array, Observations, count
from opereg.base.errors import InputError
from opereg.data.policies.base import BasePolicy, call_user, context_of
from opereg.data.policies.distributions import Distribution, PointMass, Uniform
from opereg.data.policies.history import History
from opereg.data.policies.labels import AS_AMOUNTS

MISMATCH = {
    "discrete": f"Give a function that returns each action's probability. {AS_AMOUNTS}",
    "continuous": "Give a function that returns actions, or if they are choices from a set, log "
    "them as integers or labels.",
}
"""What to do about a policy of the other kind, by the kind of the logged actions."""


@dataclass(frozen=True, eq=False)
class ContinuousPolicy(BasePolicy):
    """`function` gives (n, d) actions for n observations, or a `Distribution` over them.

    `bounds` are the lowest and highest action that it can take, where known.
    """

    bounds: tuple[Array | float, Array | float] = (-np.inf, np.inf)

    gives: ClassVar[str] = "an action"

    @classmethod
    def of_sampler(cls, sampler: Any) -> ContinuousPolicy:
        """The policy of an object with `sample` and, if it has a density, `log_prob`."""
        name = type(sampler).__name__
        if len(inspect.signature(sampler.sample).parameters) < 2:
            raise InputError(
                f"{name}.sample takes too few arguments. Write it as sample(observations, rng), "
                "and draw from that numpy Generator; or give a function of the observations."
            )
        return cls(context_of(sampler.sample).bind(partial(_Sampler, sampler, name)), name)

    def __call__(
        self,
        observations: Observations,
        step: Array | None = None,
        history: History | None = None,
        available: Array | None = None,
    ) -> Distribution:
        output = self.output(observations, step, history, available)
        if isinstance(output, Distribution):
            return output
        return PointMass(_checked_actions(output, count(observations), self.name))

    def sample(self, observations: Observations, rng: np.random.Generator) -> Array:
        """(n, d) one action for each observation."""
        return self(observations).draw(rng, 1)[:, 0]

    def log_prob(self, observations: Observations, actions: Array) -> Array | None:
        """(n,) the log density of each action, or None if the policy has none."""
        rows = np.asarray(actions, np.float64).reshape(len(actions), -1)
        return self(observations).log_density(rows)


def uniform(low: Array | float, high: Array | float) -> ContinuousPolicy:
    """Any action between the bounds, all equally likely, as a Box's `sample` gives."""
    low, high = (np.ravel(it).astype(np.float64) for it in np.broadcast_arrays(low, high))
    if not (np.isfinite(high - low) & (low < high)).all():
        raise InputError(
            f"no policy is uniform from {low} to {high}, which is unbounded or empty. Give another."
        )
    return ContinuousPolicy(lambda seen: Uniform(count(seen), low, high), "uniform", (low, high))


@dataclass(frozen=True, eq=False)
class _Sampler:
    """A user's `sample` and `log_prob` at a batch of observations."""

    source: Any
    name: str
    observations: Observations
    step: Array | None
    history: History | None
    available: None

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        draws = [self._sample(rng) for _ in range(min(count, 2))]
        if np.array_equal(draws[0], draws[-1]) and not hasattr(self.source, "log_prob"):
            return draws[0][:, None]
        return np.stack(draws + [self._sample(rng) for _ in range(count - 2)], axis=1)

    def log_density(self, actions: Array) -> Array | None:
        if not hasattr(self.source, "log_prob"):
            return None
        # A policy that samples (n,) numbers would broadcast against (n, 1) actions.
        shape = np.shape(self._call(self.source.sample, np.random.default_rng(0)))
        if np.prod(shape) != actions.size:
            raise InputError(
                f"policy {self.name} gives actions of shape {shape[1:]}, but the logged ones hold "
                f"{actions.shape[1]} numbers. Give it the actions of the logs."
            )
        output = self._call(self.source.log_prob, actions.reshape(shape).copy())
        if output is None:
            return None
        logs, n = np.asarray(output, np.float64), len(actions)
        if logs.shape not in ((n,), (n, 1)):
            raise InputError(
                f"policy {self.name}: log_prob gave shape {logs.shape} for {n} observations. "
                f"Give ({n},), summed over the parts of each action."
            )
        if not (logs < np.inf).all():
            raise InputError(f"policy {self.name}: log_prob gave {logs.max()}. Give log densities.")
        return logs.reshape(n)

    def _sample(self, rng: np.random.Generator) -> Array:
        output = self._call(self.source.sample, rng)
        return _checked_actions(output, count(self.observations), self.name)

    def _call(self, method: Callable[..., Any], argument: Any) -> Any:
        wanted = context_of(method).pick(self.step, self.history)
        gives = ContinuousPolicy.gives
        return call_user(self.name, gives, method, self.observations, argument, **wanted)


def _checked_actions(output: Any, n: int, name: str) -> Array:
    try:
        actions = np.array(output, np.float64)  # a copy, in case the policy reuses its array
    except (TypeError, ValueError, RuntimeError) as error:  # the last is torch's
        raise InputError(
            f"policy {name} gave a {type(output).__name__} that is no array of numbers ({error}). "
            "Give the actions, or an opereg.Normal or opereg.Squashed."
        ) from error
    if actions.shape[:1] != (n,):
        raise InputError(
            f"policy {name} gave shape {actions.shape} for {n} observations. "
            "It must give one action for each."
        )
    if not np.isfinite(actions).all():
        raise InputError(f"policy {name} gave an action that is not finite. Check its inputs.")
    return actions.reshape(n, -1)
