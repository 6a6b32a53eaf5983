"""d3rlpy's algorithms as policies, and its fitted FQE as a q function."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from opereg import ContinuousPolicy, InputError, Normal, Policy, Squashed
from opereg.plugin import Array, Forms, Observations, import_extra, one_hot
from opereg_adapters.d3rlpy.calling import (
    action_bounds,
    as_trained,
    checked_inputs,
    is_a,
    is_discrete,
    networks_of,
    on_arrays,
    on_tensors,
)
from opereg_adapters.d3rlpy.transformer import transformer_forms
from opereg_adapters.networks import run
from opereg_adapters.origins import comes_from


@dataclass(frozen=True)
class D3rlpyPolicy:
    """A trained d3rlpy algorithm, or its .d3 file. Such a file is unpickled.

    Attributes:
        target_return: the return that a Decision Transformer is asked for, in the logs' units.
            Other algorithms ignore it.
    """

    target_return: float | None = None

    def wraps(self, source: Any) -> bool:
        if isinstance(source, Path):
            return source.suffix.lower() == ".d3"
        return comes_from(source, "d3rlpy.algos", "d3rlpy.ope")

    def wrap(self, source: Any) -> Policy | ContinuousPolicy:
        return self.forms(source).default()

    def forms(self, source: Any) -> Forms:
        algo = _load(source) if isinstance(source, Path) else source
        if is_a(algo, "TransformerAlgoBase", "StatefulTransformerWrapper"):
            return transformer_forms(algo, self.target_return)
        _check(algo)
        return _discrete_forms(algo) if is_discrete(algo) else _continuous_forms(algo)

    def has_values(self, source: Any) -> bool:
        return comes_from(source, "d3rlpy.ope")

    def values(self, source: Any) -> FqeValues:
        return fqe_values(source)


@dataclass(frozen=True, eq=False)
class FqeValues:
    """q = (Q - shift) / scale, for an FQE's Q in scaled rewards."""

    fqe: Any
    scale: float
    shift: float

    @property
    def gamma(self) -> float:
        """The discount that it was fitted at."""
        return self.fqe.gamma

    def __call__(self, observations: Observations, actions: Array | None = None) -> Array:
        """(n, actions) where actions are discrete, else (n,) at the (n, d) `actions`."""
        fqe = self.fqe
        if is_discrete(fqe):
            return (on_tensors(fqe, partial(_q, fqe), observations) - self.shift) / self.scale
        parts = checked_inputs(fqe, observations)
        chosen = np.reshape(np.asarray(actions, np.float32), (len(parts[0]), fqe.action_size))
        values = run(
            networks_of(fqe),
            lambda batch: fqe.predict_value(as_trained(fqe, batch[0]), batch[1].copy()),
            (parts, chosen),
        )
        return (values - self.shift) / self.scale


def fqe_values(fqe: Any, never_terminates: bool = False) -> FqeValues:
    """A fitted FQE as a function for `q=`, in the units of the logged rewards.

    A reward scaler that shifts by b adds b / (1 - gamma) to Q only if the process never
    terminates, so it is refused unless `never_terminates` says so.
    """
    if not is_a(fqe, "FQE", "DiscreteFQE") or fqe.impl is None:
        raise InputError(f"this {type(fqe).__name__} is not a fitted FQE. Fit one first.")
    for kind in "observation_scaler", "action_scaler":
        if not _same(getattr(fqe, kind), getattr(fqe.algo, kind)):
            raise InputError(
                f"the FQE's {kind} is not its policy's. d3rlpy bypasses the policy's own, so "
                f"another policy was evaluated. Fit it with FQEConfig({kind}=algo.{kind})."
            )
    scaler = fqe.reward_scaler
    if scaler is None:
        return FqeValues(fqe, 1.0, 0.0)
    shift, one = scaler.transform_numpy(np.array([0.0, 1.0]))
    if is_a(scaler, "ClipRewardScaler"):
        problem = "clips rewards, which cannot be undone. Fit it without."
    elif shift and not (never_terminates and fqe.gamma < 1):
        problem = (
            "shifts rewards, which changes a value by how long the episode lasts. Fit it without, "
            "or if gamma is below 1 and no episode terminates, give fqe_values(fqe, "
            "never_terminates=True) from opereg_adapters.d3rlpy.policy."
        )
    else:
        return FqeValues(fqe, one - shift, shift and shift / (1 - fqe.gamma))
    raise InputError(f"the FQE's {type(scaler).__name__} {problem}")


def _same(one: Any, other: Any) -> bool:
    """Whether two scalers, or Nones, do the same. Their own == fails on arrays."""
    if one is other or type(one) is not type(other):
        return one is other
    return all(np.array_equal(getattr(one, it.name), getattr(other, it.name)) for it in fields(one))


def _load(path: Path) -> Any:
    d3rlpy = import_extra("d3rlpy", "d3rlpy")
    try:
        with redirect_stdout(sys.stderr):  # d3rlpy logs to stdout, where results go
            return d3rlpy.load_learnable(str(path))
    except Exception as error:  # unpickling may raise anything
        raise InputError(
            f"d3rlpy cannot load this model ({type(error).__name__}: {error}). "
            "Write it with algo.save(path), not save_model or save_policy."
        ) from error


def _check(algo: Any) -> None:
    """Refuse whatever is not a trained policy of one observation."""
    if not is_a(algo, "QLearningAlgoBase"):
        problem = "is not a d3rlpy algorithm. Give what a config's create() returns, once fitted."
    elif is_a(algo, "FQE", "DiscreteFQE"):
        problem = "evaluates a policy and is not one. Give the algorithm that it evaluates."
    elif is_a(algo, "BCQ", "BEAR", "CRR"):
        problem = (
            "picks among random candidates, so it is neither deterministic nor has a density. "
            "Give an object whose sample(observations, rng) calls its predict."
        )
    elif is_a(algo, "DiscreteRandomPolicy"):
        problem = 'has no network. Give "uniform" as the policy.'
    elif is_a(algo, "RandomPolicy"):
        problem = "has no network. Give an object with sample and log_prob."
    elif algo.impl is None:
        problem = "has no network yet. Fit or load it first."
    else:
        return
    raise InputError(f"{type(algo).__name__} {problem}")


def _discrete_forms(algo: Any) -> Forms:
    name, modules = type(algo).__name__, algo.impl.modules

    def best(seen: Observations) -> Array:
        return one_hot(on_arrays(algo, algo.predict, seen), algo.action_size)

    if not is_a(algo, "DiscreteSAC", "DiscreteBC"):
        scores = partial(_allowed_q if is_a(algo, "DiscreteBCQ") else _q, algo)
        return Forms(name, best, scores=partial(on_tensors, algo, scores))
    network = modules.policy if is_a(algo, "DiscreteSAC") else modules.imitator
    own = partial(on_tensors, algo, lambda inputs: network(inputs).probs)
    return Forms(name, best, own, partial(on_tensors, algo, lambda inputs: network(inputs).logits))


def _q(algo: Any, inputs: Any) -> Any:
    """(n, actions) the critics' mean."""
    critics = algo.impl.modules.q_funcs
    return sum(critic(inputs).q_value for critic in critics) / len(critics)


def _allowed_q(algo: Any, inputs: Any) -> Any:
    """DiscreteBCQ's Q-values, and -inf at the actions that its imitator rules out."""
    probabilities = algo.impl.modules.imitator(inputs).probs
    allowed = (
        probabilities / probabilities.amax(dim=1, keepdim=True) > algo.config.action_flexibility
    )
    return _q(algo, inputs).masked_fill(~allowed, -np.inf)


def _continuous_forms(algo: Any) -> Forms:
    low, high = action_bounds(algo)

    def gaussian(inputs: Any) -> Any:
        output = algo.impl.modules.policy(inputs)
        return output.mu, output.logstd.exp().expand_as(output.mu)

    def squashed(seen: Observations) -> Squashed:
        return Squashed(Normal(*on_tensors(algo, gaussian, seen)), low, high)

    def clamped(seen: Observations) -> Normal:
        mean, deviation = on_tensors(algo, gaussian, seen)
        half = (high - low) / 2
        return Normal(low + half * (np.tanh(mean) + 1), half * deviation, low, high)

    own: Callable[[Observations], Any] | None = None
    if is_a(algo, "SAC", "CQL"):
        own = squashed
    elif is_a(algo, "IQL", "AWAC"):
        own = clamped
    best = partial(on_arrays, algo, algo.predict)
    return Forms(type(algo).__name__, best, own, bounds=(low, high))
