"""d3rlpy's Decision Transformers as policies, acting as its StatefulTransformerWrapper does."""

from __future__ import annotations

import math
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from opereg import History, InputError
from opereg.plugin import Array, Forms, Observations, count, distinct, map_leaves, one_hot
from opereg_adapters.d3rlpy.calling import (
    action_bounds,
    as_trained,
    checked_inputs,
    is_a,
    is_discrete,
    networks_of,
)
from opereg_adapters.networks import run

_SAMPLERS = tuple(f"{kind}TransformerActionSampler" for kind in ("Identity", "Greedy", "Softmax"))


def transformer_forms(source: Any, target_return: float | None) -> Forms:
    """Of an algorithm, or of its stateful wrapper, which knows its target return and sampler."""
    from scipy.special import softmax  # slow to import, and loading logs imports every adapter

    algo, sampler = getattr(source, "algo", source), getattr(source, "_action_sampler", None)
    target: Any = (
        getattr(source, "_target_return", None) if target_return is None else target_return
    )
    _check(algo, sampler, target)
    name = f"{type(algo).__name__} for a return of {target:g}"
    output = partial(_act, algo, target)
    if not is_discrete(algo):
        return Forms(name, output, bounds=action_bounds(algo))
    temperature = getattr(sampler, "_temperature", 1.0)
    return Forms(
        name,
        Forms.then(output, lambda logits: one_hot(logits.argmax(axis=1), algo.action_size)),
        Forms.then(output, lambda logits: softmax(logits / temperature, axis=1)),
        output,
        greedy_by_default=is_a(sampler, "GreedyTransformerActionSampler"),
        caveat="" if temperature == 1 else f" at temperature {temperature:g}",
    )


def _check(algo: Any, sampler: Any, target: Any) -> None:
    if not (isinstance(target, Real) and math.isfinite(target)):
        given = "" if target is None else f", and {target!r} is no finite number"
        problem = (
            f"acts on a target return{given}. Give it as in opereg.greedy(model, "
            "target_return=500), or with --target-return 500."
        )
    elif algo.impl is None:
        problem = "has no network yet. Fit or load it first."
    elif sampler is not None and type(sampler).__name__ not in _SAMPLERS:
        problem = f"is wrapped with an unknown {type(sampler).__name__}. Give the algorithm itself."
    else:
        return
    raise InputError(f"{type(algo).__name__} {problem}")


def _act(
    algo: Any, target: float, seen: Observations, history: History, state: Array | None
) -> tuple[Array, Array]:
    """(n, d) actions or (n, actions) logits. The state is the (n,) return still to go."""
    n, size = count(seen), algo.config.context_size
    to_go = np.full(n, target, float) if state is None else state - history.recent(1).rewards[:, 0]
    past, now = history.recent(size - 1), checked_inputs(algo, seen)
    length = min(history.step + 1, size)
    flat = map_leaves(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), past.observations)
    observations = map_leaves(
        lambda old, new: np.hstack([old.reshape(n, length - 1, *new.shape[1:]), new[:, None]]),
        checked_inputs(algo, flat),
        now,
    )
    actions = _action_columns(algo, past) if is_discrete(algo) else _amounts(algo, past)
    later_rewards = past.rewards[:, ::-1].cumsum(axis=1)[:, ::-1]
    # The wrapper counts steps from 1.
    steps = (history.step + 1 - np.arange(length)[::-1]).clip(max=algo.config.max_timestep)
    window = (
        observations,
        _padded(actions, 0, 1),  # a placeholder for the action to come
        (to_go[:, None] + _padded(later_rewards, 0, 1))[..., None],
        np.tile(steps, (n, 1)),
        np.ones((n, length)),
    )
    window = map_leaves(lambda leaf: _padded(leaf, size - length, 0), window)
    return run(networks_of(algo), partial(_forward, algo), window), to_go


def _forward(algo: Any, window: tuple[Any, ...]) -> Any:
    """`algo.predict`, for many windows at once."""
    from d3rlpy.torch_utility import convert_to_torch_recursively

    seen, actions, to_go, steps, present = (
        convert_to_torch_recursively(it, algo.impl.device)
        for it in (as_trained(algo, window[0]), *window[1:])
    )
    scalers = algo.observation_scaler, algo.action_scaler, algo.reward_scaler
    scaled = [
        scaler.transform(it) if scaler else it
        for scaler, it in zip(scalers, (seen, actions, to_go), strict=True)
    ]
    output = algo.impl.modules.transformer(*scaled, steps.long(), 1 - present)
    if is_discrete(algo):
        return output[1][:, -1]
    last = output[:, -1]
    return algo.action_scaler.reverse_transform(last) if algo.action_scaler else last


def _padded(values: Array, before: int, after: int) -> Array:
    """(n, t, ...) with zeros at either end of the steps."""
    return np.pad(values, [(0, 0), (before, after), *[(0, 0)] * (values.ndim - 2)])


def _amounts(algo: Any, past: History) -> Array:
    if (width := math.prod(past.actions.shape[2:])) != algo.action_size:
        raise InputError(
            f"{type(algo).__name__} gives {algo.action_size} numbers for an action, but the logged "
            f"actions hold {width}. Give a model of these actions."
        )
    return past.actions.reshape(*past.rewards.shape, width)


def _action_columns(algo: Any, past: History) -> Array:
    """(n, t) the actions as the model numbers them."""
    columns, labels = past.actions, past.action_labels
    if labels is not None:
        taken = past.actions.reshape(-1, *labels.shape[1:])
        codes = distinct(np.concatenate([labels, taken]))[1]
        columns = np.argsort(codes[: len(labels)])[codes[len(labels) :]].reshape(past.rewards.shape)
    if (unknown := (columns < 0) | (columns >= algo.action_size)).any():
        raise InputError(
            f"{type(algo).__name__} knows {algo.action_size} actions, and the logged "
            f"{past.actions[unknown][0]} is not among them. Give a model of these actions."
        )
    return columns
