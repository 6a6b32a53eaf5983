"""Cross-fitting: each nuisance is fitted once per fold, on the other folds' episodes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add
from typing import Any, TypeAlias, TypeVar

from opereg.base.arrays import Array
from opereg.base.memo import Memo
from opereg.contracts.components import Need
from opereg.contracts.predictions import Model
from opereg.data.sample import Sample
from opereg.engine.folds import Split
from opereg.engine.roles import Roles

T = TypeVar("T")
Sweep: TypeAlias = Callable[[Callable[[Sample], Any]], Iterable[Any]]
"""Applies a function to the sample of each block of the logs."""
TARGET_FREE = ("behavior",)
"""The roles that are fitted once for all targets."""


@dataclass(eq=False)
class Fitting:
    """The models of one target under one split.

    Attributes:
        sample: the episodes at hand: all of them, or of long logs a pilot.
        sweep: reaches every episode, as the target sees it.
        common: the fitting whose target blends all of a comparison's, if there is one.
    """

    sample: Sample
    roles: Roles
    split: Split
    sweep: Sweep
    common: Fitting | None = None
    memo: Memo = field(default_factory=Memo)

    def model(self, need: str | Need, fold: int) -> Model[Any]:
        key = self.roles.key(need)
        owner = self.common if self.common and key[0] in TARGET_FREE else self
        return owner.memo.get((fold, key), lambda: self.roles.fitter(need)(Fold(owner, fold)))

    def sums_by_fold(self, sums: Callable[[Sample], T]) -> dict[int, T]:
        split = self.split
        totals: dict[int, Any] = {}
        for block in self.sweep(lambda it: {k: sums(part) for k, part in split.parts(it).items()}):
            for fold, share in block.items():
                totals[fold] = totals[fold] + share if fold in totals else share
        return dict(sorted(totals.items()))


@dataclass(frozen=True)
class Fold:
    """What a learner fits on. With one fold, it trains on everything.

    For the roles in its `streams` attribute, a learner promises models that work on any block of
    the logs, and do not hold on to this object. Of long logs, its `sample` and `train` are then a
    pilot, and only `total` reaches every episode.
    """

    _fitting: Fitting
    index: int

    @property
    def sample(self) -> Sample:
        """Held-out episodes too. Only for what cannot leak an outcome, such as a scale."""
        return self._fitting.sample

    @property
    def seed(self) -> int:
        return self._fitting.split.seed

    @property
    def common(self) -> Fold:
        """This fold for work that serves every target of a comparison: its target blends them."""
        return Fold(self._fitting.common, self.index) if self._fitting.common else self

    @cached_property
    def train(self) -> Sample:
        """The training episodes."""
        return self.sample.part(self._fitting.split.trains(self.index, self.sample))

    @property
    def trained_on(self) -> Callable[[Sample], Array]:
        """From a sample to the (N,) mask of its rows that belong to training episodes."""
        split, index = self._fitting.split, self.index
        return lambda sample: split.trains(index, sample)[sample.episodes]

    def model(self, need: str | Need) -> Model[Any]:
        """This fold's model for another role, which has not seen the held-out episodes either."""
        return self._fitting.model(need, self.index)

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, computed once for all folds and roles that give the same key."""
        return self._fitting.memo.get(key, make)

    def total(self, key: Hashable, sums: Callable[[Sample], T], held_out: bool = False) -> T:
        """The training episodes' `sums`, which add over episodes. One pass serves all folds.

        With `held_out`, those episodes count too; as with `sample`, no outcome may leak.
        """
        parts = self.shared(key, lambda: self._fitting.sums_by_fold(sums))
        if held_out or self._fitting.split.folds == 1:
            return self.shared((key, "all"), lambda: reduce(add, parts.values()))
        return reduce(add, (part for fold, part in parts.items() if fold != self.index))
