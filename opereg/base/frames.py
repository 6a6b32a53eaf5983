"""Frame stacks as each RL library makes them, and an array of them that holds each frame once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from opereg.base.checks import check_choice, check_count

STYLES = ("sb3", "sb3-first", "sb3-last", "gymnasium", "gymnasium-zero", "d3rlpy")
SMALL_STACK = 2048
"""Stacks of up to this many numbers are plain arrays: learners make a larger matrix of them."""


@dataclass(frozen=True)
class Frames:
    """The last `count` observations as one, oldest first, in one of the `STYLES`.

    sb3 is VecFrameStack, which pads with zeros and joins on the channel axis, or as its
    `channels_order` says. gymnasium is FrameStackObservation, which adds an axis and pads with the
    first frame or zeros. d3rlpy is FrameStackTransitionPicker: zeros, joined on the first axis.
    """

    count: int
    style: str

    def __post_init__(self) -> None:
        check_count("n_frames", self.count)
        check_choice("the style of frame stack", self.style, *STYLES)

    def sources(self, steps: NDArray[Any]) -> NDArray[Any]:
        """(..., count) the step of each frame in the stacks at `steps`, or -1 for zeros."""
        earliest = 0 if self.style == "gymnasium" else -1
        return np.maximum(steps[..., None] + np.arange(1 - self.count, 1), earliest)

    def joined(self, windows: NDArray[Any], sources: NDArray[Any]) -> NDArray[Any]:
        """Stacks from (..., count, *frame) `windows`, which are zeroed where `sources` are -1."""
        windows[sources < 0] = 0
        batch, frame = sources.shape[:-1], windows.shape[sources.ndim :]
        if not frame or self.style.startswith("gymnasium"):
            return windows
        # VecFrameStack takes 3 axes of bytes for an image, and the shortest for its channels.
        channels_first = windows.dtype == np.uint8 and len(frame) == 3 and frame[0] == min(frame)
        if self.style in ("d3rlpy", "sb3-first") or (self.style == "sb3" and channels_first):
            return windows.reshape(*batch, self.count * frame[0], *frame[1:])
        last = np.moveaxis(windows, len(batch), -2)
        return last.reshape(*batch, *frame[:-1], self.count * frame[-1])

    def stacks(self, frames: NDArray[Any], rows: NDArray[Any]) -> Any:
        """An array of the stacks whose frames lie at the (N, count) `rows`; -1 stands for zeros."""
        stacks = FrameStacks(self, frames, rows)
        return stacks if math.prod(stacks.shape[1:]) > SMALL_STACK else stacks[:]


class FrameStacks(NDArrayOperatorsMixin):
    """A read-only (N, ...) array of stacks. Indexing builds only the rows that are asked for.

    `subset` and `np.concatenate` keep each frame once. Anything else builds the whole array.
    """

    def __init__(self, layout: Frames, frames: NDArray[Any], rows: NDArray[Any]) -> None:
        self.layout, self.frames, self.rows = layout, frames, rows
        self.shape = (len(rows), *self[:0].shape[1:])
        self.dtype, self.ndim, self.size = frames.dtype, len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * frames.itemsize

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        if isinstance(key, tuple):
            return self[:][key]
        rows = self.rows[key]
        return self.layout.joined(self.frames[rows], rows)

    def subset(self, key: NDArray[Any] | slice) -> FrameStacks:
        """These rows, with only the frames that they need, and no copy if those are adjacent."""
        rows = self.rows[key]
        used = np.unique(rows[rows >= 0])
        adjacent = len(used) and used[-1] - used[0] < len(used)
        frames = self.frames[used[0] : used[-1] + 1] if adjacent else self.frames[used]
        return FrameStacks(self.layout, frames, np.where(rows < 0, -1, used.searchsorted(rows)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*_built(inputs), **kwargs)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any
    ) -> Any:
        if function is np.concatenate and len(args) == 1 and not kwargs:
            parts: Sequence[Any] = args[0]
            if all(isinstance(it, FrameStacks) and it.layout == self.layout for it in parts):
                starts = np.cumsum([0, *(len(it.frames) for it in parts[:-1])])
                pairs = zip(parts, starts, strict=True)
                rows = [np.where(it.rows < 0, -1, it.rows + start) for it, start in pairs]
                frames = np.concatenate([it.frames for it in parts])
                return FrameStacks(self.layout, frames, np.concatenate(rows))
        if function is np.result_type:
            return function(*(it.dtype if it is self else it for it in args))
        return function(*_built(args), **{name: _built(it) for name, it in kwargs.items()})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self[:], name)


def _built(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_built, argument))
    return argument[:] if isinstance(argument, FrameStacks) else argument
