"""Calling a d3rlpy algorithm's networks on observations as they were logged."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opereg import InputError
from opereg.plugin import Array, Observations, leaves
from opereg_adapters.networks import run, stacking_advice


def is_a(thing: Any, *classes: str) -> bool:
    return any(cls.__name__ in classes for cls in type(thing).__mro__)


def is_discrete(algo: Any) -> bool:
    return algo.get_action_type().name == "DISCRETE"


def action_bounds(algo: Any) -> tuple[Array, Array]:
    """The lowest and highest continuous action, in the logs' units."""
    bounds = np.stack([-np.ones(algo.action_size), np.ones(algo.action_size)])
    low, high = algo.action_scaler.reverse_transform_numpy(bounds) if algo.action_scaler else bounds
    return low, high


def on_arrays(algo: Any, function: Callable[[Any], Any], seen: Observations) -> Any:
    """Call one of the algorithm's own methods, which scale their inputs."""
    inputs = checked_inputs(algo, seen)
    return run(networks_of(algo), lambda parts: function(as_trained(algo, parts)), inputs)


def on_tensors(algo: Any, network: Callable[[Any], Any], seen: Observations) -> Any:
    """Call a network, which takes scaled tensors."""
    from d3rlpy.torch_utility import convert_to_torch_recursively

    def scaled(inputs: Any) -> Any:
        tensors = convert_to_torch_recursively(inputs, algo.impl.device)
        scaler = algo.observation_scaler
        return network(scaler.transform(tensors) if scaler else tensors)

    return on_arrays(algo, scaled, seen)


def networks_of(algo: Any) -> list[Any]:
    return list(algo.impl.modules.get_torch_modules().values())


def as_trained(algo: Any, parts: tuple[Array, ...]) -> Any:
    floats = [part.astype(np.float32) for part in parts]
    return floats[0] if np.isscalar(algo.observation_shape[0]) else floats


def checked_inputs(algo: Any, observations: Observations) -> tuple[Array, ...]:
    """The observations' arrays, with scalars as (n, 1), checked against the model's shapes."""
    parts = tuple(leaf[:, None] if leaf.ndim == 1 else leaf for leaf in leaves(observations))
    shape = algo.observation_shape
    wanted = [tuple(shape)] if np.isscalar(shape[0]) else [tuple(part) for part in shape]
    found = [part.shape[1:] for part in parts]
    if found != wanted or any(part.dtype.kind not in "biuf" for part in parts):
        logged = ", ".join(f"{part.dtype} {part.shape[1:]}" for part in parts)
        n_frames = wanted[0][0] // max(found[0][0], 1)
        stacking = ""
        if n_frames > 1 and wanted == [(n_frames * size, *rest) for size, *rest in found]:
            stacking = stacking_advice("FrameStackTransitionPicker", n_frames, "d3rlpy")
        elif wanted == [(wanted[0][0], *shape) for shape in found]:
            stacking = stacking_advice("FrameStackObservation", wanted[0][0], "gymnasium")
        raise InputError(
            f"{type(algo).__name__} takes numbers of shape {', '.join(map(str, wanted))}, but the "
            f"observations are {logged}. Log them as the model was trained on them.{stacking}"
        )
    return parts
