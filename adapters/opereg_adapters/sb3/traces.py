"""Whether a saved Stable-Baselines3 model was trained under VecNormalize, which it does not say.

It keeps two observations. Under VecNormalize they are the last one before and after normalising.
Otherwise an off-policy model keeps the last two as they came, and an on-policy one only one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opereg.plugin import Array, leaves

UNLIKE, FAR = 3.0, 10.0
"""Standardised inputs' sizes differ from each other, and from 1, by less than these factors."""


def was_normalised(model: Any) -> bool | None:
    """None if the model does not show."""
    original, last = model._last_original_obs, model._last_obs
    if original is None:
        return False
    if not hasattr(model, "replay_buffer"):
        return True
    if model.env is not None:
        return False
    pairs = zip(leaves(original), leaves(last), strict=True)
    # Normalising gives float32, and leaves no value as it was, but for 0.
    changed = [
        (a, b) for a, b in pairs if b.dtype == np.float32 and not ((a == b) & (a != 0)).any()
    ]
    if not changed:
        return False
    if any(a.dtype != b.dtype for a, b in changed):
        return True
    if not isinstance(last, np.ndarray):
        return None
    space = model.observation_space
    if all(map(space.contains, original)) and not all(map(space.contains, last)):
        return True
    return False if _learned_from_raw(model, original[0].ravel()) else None


def _learned_from_raw(model: Any, original: Array) -> bool:
    """Whether the network's inputs lacked the unit size that normalising gives them all."""
    sizes = _input_sizes(model, len(original))
    if sizes is None:
        return False
    # Constants and seldom-set flags have odd sizes even when standardised. They hold round numbers,
    # or ones far above their size.
    is_round = np.isclose(original, original.round(3), rtol=1e-6, atol=0)
    sizes = sizes[~is_round & (np.abs(original) < 100 * sizes)]
    if len(sizes) == 0:
        return False
    odd = (len(sizes) - 1) // 5
    small, large = np.sort(sizes)[[odd, -1 - odd]]
    return bool(large > UNLIKE * small or large < 1 / FAR or small > FAR)


def _input_sizes(model: Any, width: int) -> Array | None:
    """(width,) about the root mean square of each input in training, if the optimiser shows it.

    In the first layer, a weight's gradient is its bias's times the input, and Adam keeps the mean
    square of both.
    """
    network = getattr(model, "critic", model.policy)
    extractor = getattr(model, "q_net", network).features_extractor
    optimiser = network.optimizer
    first = optimiser.param_groups[0]["params"][:2]
    weights, biases = (optimiser.state.get(it, {}).get("exp_avg_sq") for it in first)
    if type(extractor).__name__ != "FlattenExtractor" or biases is None or not biases.any():
        return None
    return np.sqrt((weights.sum(dim=0) / biases.sum()).cpu().numpy()[:width])
