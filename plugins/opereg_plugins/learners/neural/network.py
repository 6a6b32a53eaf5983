"""A small network from observations of any form to `width` numbers.

Its weights are plain tensors drawn by numpy, so torch's global generator is never touched.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from opereg import InputError
from opereg.plugin import Array, chunks, divide, import_extra
from opereg_plugins.learners.observations.encoding import MOST_LEVELS, WIDEST, fit_coder

Layer: TypeAlias = Callable[[Any], Any]
HIDDEN = 64
SMALLEST_SIDE, LARGEST_MAP, MOST_CHANNELS = 8, 6, 32
NUMBERS_AT_ONCE = 2**22


class Network:
    """Each of the observation's arrays gets a stem, convolutional for an image; they then add.

    The arrays stay as they were logged. Only a batch at a time becomes floats.
    """

    def __init__(self, columns: list[Array], width: int, device: str, seed: int) -> None:
        self.torch, self.weights = import_extra("torch", "torch"), list[Any]()
        self.rng, self.width = np.random.default_rng(seed), width
        try:
            self._device = self.torch.zeros(1, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"torch cannot use device {device!r}: {error}. Try cpu.") from error
        self._batch = max(NUMBERS_AT_ONCE // sum(column[0].size for column in columns), 1)
        self._stems = [self._stem(column) for column in columns]
        self._last = self.dense(HIDDEN, width)

    def __call__(self, points: Array) -> Any:
        """The (len(points), width) tensor of the last hidden layer."""
        return self._last(self._activation(sum(stem(points) for stem in self._stems))).tanh()

    def hidden(self, points: Array) -> Array:
        """The same as an array."""
        with self.torch.no_grad():
            batches = [self(at).cpu().numpy() for at in chunks(points, self._batch)]
        return np.concatenate(batches, dtype=float)

    def tensor(self, values: Array) -> Any:
        return self.torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(self._device)

    def dense(self, inputs: int, outputs: int, gain: float = 1.0) -> Layer:
        weight, bias = self._draw((outputs, inputs), gain)
        return lambda x: self.torch.nn.functional.linear(x, weight, bias)

    def _convolution(self, inputs: int, outputs: int) -> Layer:
        weight, bias = self._draw((outputs, inputs, 3, 3), gain=1.4)
        return lambda x: self._activation(self.torch.conv2d(x, weight, bias, stride=2, padding=1))

    def _activation(self, x: Any) -> Any:
        return self.torch.nn.functional.silu(x)

    def _draw(self, shape: tuple[int, ...], gain: float) -> list[Any]:
        spread = gain / math.sqrt(max(math.prod(shape[1:]), 1))
        drawn = self.rng.normal(0, spread, shape), np.zeros(shape[0])
        self.weights += [self.tensor(it).requires_grad_() for it in drawn]
        return self.weights[-2:]

    def _stem(self, column: Array) -> Layer:
        numeric = column.dtype.kind in "biuf"
        side = _image_axis(column.shape[1:]) if numeric else None
        if side is not None:
            return self._image_stem(column, side)
        wide = numeric and column[0].size > WIDEST
        code = self._scaler(column, False) if wide else fit_coder(column, MOST_LEVELS)
        dense = self.dense(code(column[:1]).size, HIDDEN)
        return lambda points: dense(self.tensor(code(column[points])).flatten(1))

    def _image_stem(self, column: Array, side: int) -> Layer:
        code, sides = self._scaler(column, True), column.shape[side + 1 : side + 3]
        channels, size = column[0].size // math.prod(sides), np.array(sides)
        layers: list[Layer] = []
        while size.max() > LARGEST_MAP:
            outputs = min(8 * 2 ** len(layers), MOST_CHANNELS)
            layers.append(self._convolution(channels, outputs))
            channels, size = outputs, (size + 1) // 2
        dense = self.dense(channels * int(size.prod()), HIDDEN)

        def stem(points: Array) -> Any:
            images = np.moveaxis(code(column[points]), (side + 1, side + 2), (-2, -1))
            x = self.tensor(images.reshape(len(points), -1, *sides))
            for layer in layers:
                x = layer(x)
            return dense(x.flatten(1))

        return stem

    def _scaler(self, column: Array, one_scale: bool) -> Callable[[Array], Array]:
        """To mean 0, and spread 1 for each number or over all. A missing number is 0."""

        def centred(batch: Array, mean: Array) -> Array:
            values = np.subtract(batch, mean, dtype=np.result_type(batch, np.float32))
            return np.nan_to_num(values, False, 0, 0, 0) if batch.dtype.kind == "f" else values

        batches, zero = chunks(column, self._batch), np.zeros(column.shape[1:], np.float32)
        counts: Any = sum(np.isfinite(batch).sum(axis=0) for batch in batches)
        totals: Any = sum(centred(it, zero).sum(axis=0, dtype=float) for it in batches)
        mean = divide(totals, counts).astype(np.result_type(column, np.float32))
        squares = sum(np.square(centred(it, mean)).sum(axis=0, dtype=float) for it in batches)
        variance = np.mean(squares / len(column)) if one_scale else squares / len(column)
        scale = divide(np.ones_like(variance), np.sqrt(variance)).astype(np.float32)
        return lambda batch: centred(batch, mean) * scale


def _image_axis(shape: tuple[int, ...]) -> int | None:
    """The first of the two neighbouring axes that span an image. The others are its channels."""
    sides = [min(shape[axis : axis + 2]) for axis in range(len(shape) - 1)]
    return int(np.argmax(sides)) if max(sides, default=0) >= SMALLEST_SIDE else None
