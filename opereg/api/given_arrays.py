"""The arrays that `from_arrays` takes, checked, and cut into blocks of whole episodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.data.policies.discrete import SUM_TOLERANCE

LARGEST = float(np.finfo(float).max)
FINITE = -LARGEST, LARGEST, "a finite number"
RANGES = {
    **dict.fromkeys(("rewards", "q", "v"), FINITE),
    **dict.fromkeys(("target", "weights"), (0.0, LARGEST, "a finite number of at least 0")),
    "behavior": (float(np.finfo(float).tiny), LARGEST, "a finite number above 0"),
}
"""The least and most that each array may hold, and the words for that."""


@dataclass(frozen=True, eq=False)
class GivenArrays:
    """Arrays by name, each (N,) or (N, actions), for episodes of (n,) `lengths`."""

    arrays: Mapping[str, Array]
    lengths: Array
    first_episode: int = 0

    @classmethod
    def of(cls, given: Mapping[str, Any], lengths: Any) -> GivenArrays:
        """Checks the shapes. The values are checked block by block, in `at_logged_actions`."""
        arrays = {name: _numbers(name, array) for name, array in given.items()}
        shape = arrays["rewards"].shape
        lengths = _lengths(shape, lengths)
        width = arrays["target"].shape[-1:] if {"target", "actions"} <= arrays.keys() else ()
        for name, array in arrays.items():
            wanted = shape + width if name in ("target", "q") else shape
            if array.shape != wanted:
                raise InputError(
                    f"{name} has shape {array.shape}, not {wanted}. Give one value for each "
                    "reward; or give actions, and in target and q a last axis over all actions."
                )
            arrays[name] = array.reshape(-1, *wanted[len(shape) :])
        return cls(arrays, lengths)

    @property
    def one_step(self) -> bool:
        return len(self.arrays["rewards"]) == len(self.lengths)

    def blocks(self, size: int) -> Iterator[GivenArrays]:
        """Whole episodes of about `size` rows, which is at least the longest one's length."""
        cuts = np.arange(0, len(self.arrays["rewards"]), size)
        offsets: Any = range(len(self.lengths) + 1)
        if not self.one_step:
            offsets = np.append(0, np.cumsum(self.lengths))
            cuts = np.searchsorted(offsets, cuts)
        for start, stop in pairwise(np.union1d(cuts, len(self.lengths)).tolist()):
            rows = slice(offsets[start], offsets[stop])
            arrays = {name: array[rows] for name, array in self.arrays.items()}
            yield replace(
                self, arrays=arrays, lengths=self.lengths[start:stop], first_episode=start
            )

    def at_logged_actions(self) -> dict[str, Array]:
        """(N,) floats by name. Tables over the actions give `target`, `q` and `v`."""
        rows, derived = dict(self.arrays), {}
        if "actions" in rows:
            derived = self._from_tables(
                rows.pop("actions"), rows.pop("target"), rows.pop("q", None)
            )
        rows = {name: values.astype(float, copy=False) for name, values in rows.items()}
        for name, values in rows.items():
            self._check(name, values, *RANGES[name])
        return rows | derived

    def _from_tables(self, actions: Array, target: Array, q: Array | None) -> dict[str, Array]:
        target, width = target.astype(float, copy=False), target.shape[1]
        self._check("actions", actions, 0, width - 1, f"an action from 0 to {width - 1}")
        if target.min() < 0:
            self._check("target", target, 0, 1, "a probability")
        ones = np.ones(width)  # a product with these sums short rows faster than `sum` does
        self._check("the sum of target", target @ ones, 1 - SUM_TOLERANCE, 1 + SUM_TOLERANCE, "1")
        cells = np.arange(0, target.size, width) + actions.astype(np.intp, copy=False)
        if q is None:
            return {"target": target.take(cells)}
        v = (target * q) @ ones
        if not np.isfinite(v.sum()):
            self._check("q", q.astype(float), *FINITE)
        return {"target": target.take(cells), "q": q.take(cells).astype(float, copy=False), "v": v}

    def _check(self, name: str, values: Array, least: float, most: float, wanted: str) -> None:
        if least <= values.min() and values.max() <= most:
            return
        place = tuple(np.argwhere(~((least <= values) & (values <= most)))[0])
        ends = np.cumsum(self.lengths)
        episode = int(np.searchsorted(ends, place[0], side="right"))
        raise InputError(
            f"{name} is {values[place]} at episode {self.first_episode + episode}, step "
            f"{place[0] - ends[episode] + self.lengths[episode]}. It must be {wanted}."
        )


def _numbers(name: str, given: Any) -> Array:
    whole = name in ("actions", "lengths")
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(
            f"the rows of {name} differ in length. Join them end to end, and give lengths."
        ) from error
    if array.dtype.kind not in ("biu" if whole else "biuf") or np.ma.is_masked(given):
        kind = "masked values" if np.ma.is_masked(given) else f"values of type {array.dtype}"
        raise InputError(f"{name} holds {kind}. Give {'integers' if whole else 'numbers'}.")
    return array


def _lengths(shape: tuple[int, ...], given: Any) -> Array:
    if len(shape) != (2 if given is None else 1):
        raise InputError(
            f"rewards has shape {shape}. Give (episodes, steps) arrays, or flat ones with lengths."
        )
    if given is None and shape[0] >= 2 and shape[1] >= 1:
        return np.broadcast_to(np.intp(shape[1]), shape[0])
    given = np.full(shape[0], shape[1]) if given is None else given
    lengths = _numbers("lengths", given).astype(np.intp)
    if lengths.ndim != 1 or len(lengths) < 2 or lengths.min() < 1:
        raise InputError("give at least 2 episodes, each of at least 1 step.")
    if lengths.sum() != np.prod(shape):
        raise InputError(
            f"lengths add up to {lengths.sum()}, but there are {shape[0]} rewards. "
            "Give each episode's number of steps."
        )
    return lengths
