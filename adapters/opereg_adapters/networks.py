"""Calling torch networks: in batches, in eval mode and without gradients."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import numpy as np

from opereg.plugin import Observations, concatenate, count, leaves, map_leaves, take

BATCH_ROWS = 4096
BATCH_VALUES = 2**22
"""A network sees at most this many rows, and this many numbers, at once."""
_IN_USE = RLock()
"""Threads take turns, since a layer's mode and Stable-Baselines3's distributions are shared."""


def run(networks: Iterable[Any], function: Callable[[Any], Any], inputs: Observations) -> Any:
    """`function` on each batch of `inputs`, with its tensors or arrays joined as doubles."""
    import torch

    def as_array(output: Any) -> Any:
        return np.array(output.cpu().numpy() if torch.is_tensor(output) else output, np.float64)

    width = sum(leaf[:1].size for leaf in leaves(inputs))
    size = int(np.clip(BATCH_VALUES // max(width, 1), 1, BATCH_ROWS))
    batches = (take(inputs, slice(start, start + size)) for start in range(0, count(inputs), size))
    with _IN_USE, _evaluating(networks), torch.no_grad():
        return concatenate([map_leaves(as_array, function(batch)) for batch in batches])


def stacking_advice(wrapper: str, n_frames: int, style: str) -> str:
    """A sentence for a model whose observations have the shape of `n_frames` logged ones."""
    return (
        f" If it was trained with {wrapper}, stack them: opereg.with_frames(policy, {n_frames}, "
        f"{style!r}), or --frames {style}:{n_frames}."
    )


@contextmanager
def _evaluating(networks: Iterable[Any]) -> Iterator[None]:
    """Turn off dropout and batch statistics, then leave every layer in the mode it was in."""
    training = [layer for network in networks for layer in network.modules() if layer.training]
    try:
        for layer in training:
            layer.training = False
        yield
    finally:
        for layer in training:
            layer.training = True
