"""Cross-fitting: each nuisance is fitted once per fold and predicted on the episodes held out."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from opereg.arrays import Array
from opereg.contracts import Model, Need, Values, Weights
from opereg.errors import InputError
from opereg.roles import Roles
from opereg.sample import Sample

T = TypeVar("T")


def assign_folds(episode_ids: Array, folds: int, seed: int, repeat: int = 0) -> Array:
    """(n,) each episode's fold, from its id and the seed alone, so that shards of a log agree."""
    if episode_ids.dtype.kind not in "iu":
        digests = (hashlib.blake2b(str(id_).encode(), digest_size=8) for id_ in episode_ids)
        episode_ids = np.frombuffer(b"".join(digest.digest() for digest in digests), "<u8")
    salt = np.random.SeedSequence([seed, repeat]).generate_state(1, np.uint64)
    mixed = episode_ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + salt
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):  # SplitMix64
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return ((mixed >> np.uint64(32)) % np.uint64(folds)).astype(np.intp)


class Nuisances:
    """Held-out predictions at every row of a sample, by role: `nuisances["q"]`."""

    def __init__(
        self,
        sample: Sample,
        roles: Roles,
        assignment: Array,
        seed: int,
        advance: Callable[[], Any] = lambda: None,
    ) -> None:
        self.sample, self.roles, self.seed, self._advance = sample, roles, seed, advance
        self.held_out = [assignment == fold for fold in np.unique(assignment)]
        self.parts = [sample.part(episodes) for episodes in self.held_out]
        self._memory: dict[Hashable, Any] = {}

    def __getitem__(self, need: str | Need) -> Any:
        return self.remember(self.roles.key(need), lambda: self._predict(need))

    @property
    def q(self) -> Values:
        return self["q"]

    @property
    def marginal_ratio(self) -> Weights:
        return self["ratio"]

    @cached_property
    def log_action_ratio(self) -> Array:
        """(N,) log eta_t = log pe(a_t | s_t) - log pb(a_t | s_t)."""
        return self.sample.log_target - self["behavior"].log_propensities

    @cached_property
    def log_cumulative_ratio(self) -> Array:
        """(N,) log nu_t = log eta_0 + ... + log eta_t."""
        return self.sample.cumulative(self.log_action_ratio)

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._memory:
            self._memory[key] = make()
        return self._memory[key]

    def _predict(self, need: str | Need) -> Any:
        predictions = []
        for index, part in enumerate(self.parts):
            predictions.append(self._checked(Fold(self, index).model(need)(part), part, need))
            self._advance()
        joined = {
            field.name: self._join([getattr(each, field.name) for each in predictions], need)
            for field in fields(predictions[0])
        }
        return type(predictions[0])(**joined)

    def _checked(self, prediction: Any, part: Sample, need: str | Need) -> Any:
        lengths = part.n_steps, len(part.points)
        if not is_dataclass(prediction) or any(
            isinstance(values, np.ndarray) and values.ndim and len(values) not in lengths
            for values in (getattr(prediction, field.name) for field in fields(prediction))
        ):
            raise InputError(
                f"{self.roles.title(need)} must predict its role's type, such as opereg.Values, "
                "with a value for each row or point of the sample that it is called on."
            )
        return prediction

    def _join(self, pieces: list[Any], need: str | Need) -> Any:
        """One field of the folds' predictions: arrays in the sample's order, numbers averaged."""
        if pieces[0] is None or isinstance(pieces[0], bool):
            return pieces[0]
        if isinstance(pieces[0], tuple) or np.ndim(pieces[0]) == 0:
            mean = np.average(pieces, axis=0, weights=[part.n_steps for part in self.parts])
            return tuple(mean.tolist()) if mean.ndim else float(mean)
        values = np.concatenate(pieces)
        if not np.isfinite(values).all():
            raise InputError(
                f"{self.roles.title(need)} predicted values that are not finite. "
                "Check its inputs, or choose another learner."
            )
        # Rows are a prefix of the points, so this places arrays of either length.
        where = [part.points[: len(piece)] for part, piece in zip(self.parts, pieces, strict=True)]
        joined = np.empty_like(values)
        joined[np.concatenate(where)] = values
        joined.flags.writeable = False
        return joined


@dataclass(frozen=True)
class Fold:
    """What a learner fits on. With one fold, it trains on everything."""

    _nuisances: Nuisances
    _index: int

    @property
    def sample(self) -> Sample:
        """Every episode. Only for what cannot leak an outcome, such as the observations' scale."""
        return self._nuisances.sample

    @property
    def seed(self) -> int:
        return self._nuisances.seed

    @cached_property
    def train(self) -> Sample:
        """The training episodes."""
        return self.sample.part(self._trained)

    def trained_on(self, sample: Sample) -> Array:
        """(N,) which of a sample's rows are training rows."""
        return self._trained[self.sample.point_episodes[sample.points[: sample.n_steps]]]

    def model(self, need: str | Need) -> Model[Any]:
        """This fold's model for another role, which has not seen the held-out episodes either."""
        roles = self._nuisances.roles
        return self.shared((self._index, roles.key(need)), lambda: roles.fitter(need)(self))

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, computed once for all folds and roles that give the same key."""
        return self._nuisances.remember(key, make)

    def total(self, key: Hashable, sums: Callable[[Sample], T], held_out: bool = False) -> T:
        """The training episodes' `sums`, which add over episodes. One pass serves all folds.

        With `held_out`, those episodes count too; as with `sample`, no outcome may leak.
        """
        parts = self.shared(key, lambda: [sums(part) for part in self._nuisances.parts])
        others = parts[: self._index] + parts[self._index + 1 :]
        return reduce(add, others if others and not held_out else parts)

    @cached_property
    def _trained(self) -> Array:
        held_out = self._nuisances.held_out[self._index]
        return held_out if held_out.all() else ~held_out
