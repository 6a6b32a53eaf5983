"""Candidates for a benchmark: policies that follow one of a task's own at random, at each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from opereg.api.tasks.environment import Environment
from opereg.base.arrays import Array, Observations
from opereg.data.policies.actions import known_actions
from opereg.data.policies.base import Context
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.discrete import Policy
from opereg.data.policies.distributions import Distribution
from opereg.io.policies import as_policy

CONCENTRATIONS = {"behavior": 1.0, "target": 1.0, "uniform": 0.25}
"""Of the Dirichlet weights. Little is uniform, or few candidates would beat the logs."""


def candidates_for(task: Environment, count: int) -> dict[str, Policy | ContinuousPolicy]:
    """The same `count` mixtures every time. Continuous actions have no uniform part."""
    logs = task.collect(1)
    actions, continuous = known_actions(logs) if logs.discrete else None, not logs.discrete
    roles = list(CONCENTRATIONS)[: 2 if continuous else 3]
    sources = [task.behavior, task.target, "uniform"][: len(roles)]
    parts = [as_policy(source, actions, continuous) for source in sources]
    draws = np.random.default_rng(0).dirichlet([CONCENTRATIONS[it] for it in roles], count)
    found = {}
    for number, weights in enumerate(draws, 1):
        shares = ", ".join(f"{w:.0%} {role}" for w, role in zip(weights, roles, strict=True))
        name = f"{number} ({shares})"
        found[name] = mixture(parts, weights, name)
    return found


def mixture(
    parts: Sequence[Policy | ContinuousPolicy], weights: Array, name: str
) -> Policy | ContinuousPolicy:
    """sum over i of weights_i parts_i(a | s)."""
    context = Context(*map(any, zip(*(part.context for part in parts), strict=True)))
    first = parts[0]

    def mixed(seen: Observations, *context: Any) -> Array | _Mixture:
        outputs: list = [part(seen, *context) for part in parts]
        if isinstance(first, Policy):
            return np.tensordot(weights, outputs, 1)
        return _Mixture(outputs, weights)

    if isinstance(first, Policy):
        return Policy(context.bind(mixed), name, first.action_labels)
    return ContinuousPolicy(context.bind(mixed), name)


@dataclass(frozen=True, eq=False)
class _Mixture:
    parts: Sequence[Distribution]
    weights: Array

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        draws = [part.draw(rng, count) for part in self.parts]
        chosen = rng.choice(len(draws), (len(draws[0]), count, 1), p=self.weights)
        return np.choose(chosen, draws)

    def log_density(self, actions: Array) -> Array | None:
        logs = [part.log_density(actions) for part in self.parts]
        if any(each is None for each in logs):
            return None
        return logsumexp(np.array(logs), axis=0, b=self.weights[:, None])
