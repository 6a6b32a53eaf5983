"""Folds. An episode's fold follows from its id and the seed, so that all blocks agree on it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from opereg.base.arrays import Array, scramble
from opereg.base.memo import Memo
from opereg.contracts.components import Need
from opereg.contracts.predictions import Model
from opereg.data.sample import Sample
from opereg.engine.problem import Problem

T = TypeVar("T")


@dataclass(frozen=True)
class Split:
    """One of the `repeat`ed splits into `folds`."""

    folds: int
    seed: int
    repeat: int = 0

    def assign(self, keys: Array) -> Array:
        """(n,) the fold of each episode's key."""
        salt = np.random.SeedSequence([self.seed, self.repeat]).generate_state(1, np.uint64)
        return ((scramble(keys, salt) >> np.uint64(32)) % np.uint64(self.folds)).astype(np.intp)

    def held_out(self, sample: Sample) -> dict[int, Sample]:
        """The episodes of each fold that has any."""

        def split() -> dict[int, Sample]:
            folds = self.assign(sample.keys)
            shared = self.repeat == 0  # each further split would keep one more copy of the logs
            return {int(it): sample.part(folds == it, shared) for it in np.unique(folds)}

        return sample.remember(self, split)

    def trains(self, fold: int, sample: Sample) -> Array:
        """(n,) the episodes that this fold's models may be fitted on. With one fold, all."""
        return (self.assign(sample.keys) != fold) | (self.folds == 1)


@dataclass(frozen=True, eq=False)
class TrainingFold:
    """The `Fold` that learners get. All the folds of a split have one `memo`."""

    problem: Problem
    split: Split
    memo: Memo
    index: int

    @property
    def sample(self) -> Sample:
        return self.problem.sample

    @property
    def seed(self) -> int:
        return self.split.seed

    @cached_property
    def train(self) -> Sample:
        return self.sample.part(self.split.trains(self.index, self.sample))

    @property
    def trained_on(self) -> Callable[[Sample], Array]:
        split, index = self.split, self.index
        return lambda sample: split.trains(index, sample)[sample.episodes]

    def model(self, need: str | Need) -> Model[Any]:
        # A fresh fold, so that its copy of the training episodes goes once the fit is done.
        roles, fresh = self.problem.roles, replace(self)
        return self.shared((self.index, roles.key(need)), lambda: roles.fitter(need)(fresh))

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        return self.memo.get(key, make)

    def total(self, key: Hashable, sums: Callable[[Sample], T], held_out: bool = False) -> T:
        by_fold = self.shared(key, lambda: self._sums_by_fold(sums))
        if held_out or self.split.folds == 1:
            return self.shared((key, "all"), lambda: reduce(add, by_fold.values()))
        return reduce(add, (share for fold, share in by_fold.items() if fold != self.index))

    def _sums_by_fold(self, sums: Callable[[Sample], T]) -> dict[int, T]:
        split = self.split

        def of_block(block: Sample) -> dict[int, T]:
            return {fold: sums(episodes) for fold, episodes in split.held_out(block).items()}

        totals: dict[int, Any] = {}
        for shares in self.problem.sweep(of_block):
            for fold, share in shares.items():
                totals[fold] = totals[fold] + share if fold in totals else share
        return dict(sorted(totals.items()))
