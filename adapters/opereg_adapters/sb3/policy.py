"""Stable-Baselines3's models as policies."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np

from opereg import ContinuousPolicy, InputError, Normal, Policy, Squashed
from opereg.plugin import Array, Forms, Observations, combinations, count, one_hot
from opereg_adapters.networks import run, stacking_advice
from opereg_adapters.origins import comes_from
from opereg_adapters.sb3.files import MASKABLE, RECURRENT, load_model
from opereg_adapters.sb3.vec_normalize import normalised, statistics_for


@dataclass(frozen=True)
class Sb3Policy:
    """A Stable-Baselines3 model, or its .zip, which is unpickled.

    It may be a PPO, RecurrentPPO, MaskablePPO, A2C, TRPO, DQN, SAC, TD3 or DDPG.

    Attributes:
        vecnormalize: the VecNormalize that it was trained under, its file, or "none". By default,
            that of the model's own environment. It is required where the model cannot show.
    """

    vecnormalize: Any = None

    def wraps(self, source: Any) -> bool:
        if isinstance(source, Path):
            return source.suffix.lower() == ".zip"
        return comes_from(source, "stable_baselines3")

    def wrap(self, source: Any) -> Policy | ContinuousPolicy:
        return self.forms(source).default()

    def forms(self, source: Any) -> Forms:
        from gymnasium import spaces

        is_file = isinstance(source, Path)
        model, name = load_model(source) if is_file else (source, type(source).__name__)
        if not hasattr(model, "learn") or (
            comes_from(model.policy, "sb3_contrib")
            and not comes_from(model.policy, RECURRENT, MASKABLE)
        ):
            raise InputError(
                f"cannot read a {name}. Give a PPO, RecurrentPPO, MaskablePPO, A2C, TRPO, DQN, "
                "SAC, TD3 or DDPG."
            )
        network = _Network(model.policy, statistics_for(model, name, self.vecnormalize))
        if network.statistics is not None:
            name += " under VecNormalize"
        if isinstance(model.action_space, spaces.Box):
            return _continuous_forms(model, name, network)
        if isinstance(model.action_space, spaces.Discrete | spaces.MultiDiscrete):
            return _discrete_forms(model, name, network)
        raise InputError(
            f"{name} acts in {model.action_space}. Give one for Discrete, MultiDiscrete or Box."
        )


@dataclass(frozen=True, eq=False)
class _Network:
    """Calls a function of the policy's tensors on observations as they were logged."""

    policy: Any
    statistics: Any

    def __call__(self, function: Callable[[Any], Any], seen: Observations) -> Any:
        inputs = _checked(self.policy.observation_space, seen)
        return run([self.policy], lambda batch: function(self._tensors(batch)), inputs)

    def reading(self, parameters: Callable[[Any], Any]) -> Callable[..., Any]:
        """A policy's function that gives `parameters` of an actor-critic's action distribution."""
        if comes_from(self.policy, RECURRENT):
            return partial(self._recurrent, parameters)
        return partial(self, lambda inputs: parameters(self.policy.get_distribution(inputs)))

    def _recurrent(self, parameters: Callable[[Any], Any], seen: Observations, state: Any) -> Any:
        """The state is the actor LSTM's hidden and cell states, each (n, layers, width)."""
        import torch

        policy, inputs = self.policy, _checked(self.policy.observation_space, seen)
        if state is None:
            layers, _, width = policy.lstm_hidden_state_shape
            state = (np.zeros((count(inputs), layers, width)),) * 2

        def step(batch: Any) -> Any:
            hidden, cell = (
                torch.tensor(it.swapaxes(0, 1), dtype=torch.float32, device=policy.device)
                for it in batch[1]
            )
            resets = hidden.new_zeros(hidden.shape[1])
            states = hidden.contiguous(), cell.contiguous()
            actions, states = policy.get_distribution(self._tensors(batch[0]), states, resets)
            return parameters(actions), tuple(it.swapaxes(0, 1) for it in states)

        return run([policy], step, (inputs, state))

    def _tensors(self, batch: Observations) -> Any:
        if self.statistics is not None:
            batch = normalised(self.statistics, batch)
        # A copy, since torch warns of read-only arrays, and images are passed to it as they are.
        return self.policy.obs_to_tensor(batch.copy())[0]


def _checked(space: Any, seen: Observations) -> Observations:
    """The observations in the space's structure. The library would broadcast other shapes."""
    if isinstance(space, Mapping):
        if isinstance(seen, Mapping) and set(space.keys()) <= set(seen):
            return {key: _checked(part, seen[key]) for key, part in space.items()}
    elif isinstance(seen, Mapping) and set(seen) == {"observation", "action_mask"}:  # PettingZoo's
        return _checked(space, seen["observation"])
    elif isinstance(seen, np.ndarray) and seen.dtype.kind in "biuf":
        if seen.shape[1:] in ((), (1,)) and space.shape in ((), (1,)):
            return seen.reshape(-1, *space.shape)
        channels_last = (*space.shape[1:], *space.shape[:1]) if len(space.shape) == 3 else None
        if seen.shape[1:] in (space.shape, channels_last):
            return seen
    logged = (
        f"{seen.dtype} {seen.shape[1:]}" if isinstance(seen, np.ndarray) else type(seen).__name__
    )
    raise InputError(
        f"the model takes observations in {space}, but the logged ones are {logged}. "
        f"Log them as the model was trained on them.{_stacking_advice(space, seen)}"
    )


def _stacking_advice(space: Any, seen: Observations) -> str:
    """How to stack the frames, if the model's observations are several logged ones."""
    if not (isinstance(seen, np.ndarray) and space.shape):
        return ""
    n_frames, rest = divmod(math.prod(space.shape), max(math.prod(seen.shape[1:]), 1))
    if rest or n_frames < 2:
        return ""
    on_new_axis = len(space.shape) == seen.ndim
    wrapper, style = (
        ("FrameStackObservation", "gymnasium") if on_new_axis else ("VecFrameStack", "sb3")
    )
    return stacking_advice(wrapper, n_frames, style)


def _discrete_forms(model: Any, name: str, network: _Network) -> Forms:
    labels, policy = _labels(model.action_space), model.policy
    is_q_learner = hasattr(policy, "q_net")
    scores = partial(network, policy.q_net) if is_q_learner else network.reading(_joint_logits)
    if comes_from(policy, MASKABLE):
        scores = partial(_masked, scores)
    best = Forms.then(scores, lambda values: one_hot(values.argmax(axis=1), len(labels)))
    if not is_q_learner:
        return Forms(name, best, Forms.then(scores, np.exp), scores, action_labels=labels)
    rate = model.exploration_rate
    return Forms(
        name,
        best,
        lambda seen: (1 - rate) * best(seen) + rate / len(labels),
        scores,
        greedy_by_default=True,
        action_labels=labels,
        caveat=f" with epsilon {rate:g}",
    )


def _labels(space: Any) -> Array:
    """(A,) the actions, or (A, k) all their combinations in row-major order."""
    if not hasattr(space, "nvec"):
        return space.start + np.arange(space.n)
    return combinations(space.nvec, space.start)


def _masked(logits: Callable[[Observations], Array], seen: Observations, available: Array) -> Array:
    """(n, A) log probabilities among the available actions."""
    from scipy.special import log_softmax  # slow to import, and loading logs imports every adapter

    return log_softmax(np.where(available, logits(seen), -np.inf), axis=1)


def _joint_logits(actions: Any) -> Any:
    """(n, A) log probabilities. The parts of a MultiDiscrete action are independent."""
    parts = getattr(actions, "distributions", None) or actions.distribution  # MaskablePPO's first
    logits = [part.logits for part in parts] if isinstance(parts, list) else [parts.logits]
    return reduce(lambda joint, part: (joint[:, :, None] + part[:, None]).flatten(1), logits)


def _continuous_forms(model: Any, name: str, network: _Network) -> Forms:
    policy, space = model.policy, model.action_space
    low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()

    def bounded(actions: Array) -> Array:
        actions = actions.reshape(-1, len(low))
        if policy.squash_output:
            return low + (high - low) / 2 * (actions + 1)
        return actions.clip(low, high)

    def distribution(parameters: tuple[Array, Array]) -> Normal | Squashed:
        if policy.squash_output:
            return Squashed(Normal(*parameters), low, high)
        return Normal(*parameters, low, high)

    modes: Callable[..., Any]
    gaussians: Callable[..., Any]
    if hasattr(policy, "actor"):
        modes = partial(network, partial(policy._predict, deterministic=True))
        gaussians = partial(network, lambda inputs: _gaussian(_of_actor(policy.actor, inputs)))
    else:
        modes, gaussians = network.reading(methodcaller("mode")), network.reading(_gaussian)
    is_random = hasattr(getattr(policy, "actor", policy), "action_dist")
    own = Forms.then(gaussians, distribution) if is_random else None
    caveat = ", its gSDE noise redrawn at every step" if model.use_sde else ""
    return Forms(name, Forms.then(modes, bounded), own, bounds=(low, high), caveat=caveat)


def _of_actor(actor: Any, inputs: Any) -> Any:
    mean, log_deviation, latent = actor.get_action_dist_params(inputs)
    return actor.action_dist.proba_distribution(mean, log_deviation, **latent)


def _gaussian(actions: Any) -> tuple[Any, Any]:
    """(n, d) the mean and the deviation before any squashing or clipping."""
    return actions.distribution.mean, actions.distribution.stddev
