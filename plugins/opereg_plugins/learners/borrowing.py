"""Learners that fit another learner's class of functions by a loss of their own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from opereg import InputError, Sample
from opereg.components import registry


@dataclass(frozen=True)
class _Settled:
    """A learner that reports show as the text that would select it."""

    learner: Any

    def __str__(self) -> str:
        return registry.label("learner", self.learner)


@dataclass(frozen=True)
class Borrower:
    """`family` is the learner that lends its functions, or its name."""

    family: str | Any = "auto"

    lender: ClassVar[Any]
    lenders: ClassVar[str]
    """What `family` must be an instance of, and the same in words."""

    @property
    def history(self) -> int:
        return getattr(self.lent, "history", 0)

    @property
    def lent(self) -> Any:
        """The learner itself, once `choose` has settled it."""
        return self.family.learner if isinstance(self.family, _Settled) else self.family

    def choose(self, role: str, sample: Sample) -> Self:
        if not hasattr(self, f"fit_{role}"):
            return self
        learner = registry.component("learner", self.lent)
        if getattr(learner, "pool", False):
            raise InputError("family only lends its functions, so leave out its option pool.")
        learner = learner.choose(role, sample) if hasattr(learner, "choose") else learner
        if not isinstance(learner, self.lender):
            raise InputError(f"family is {_Settled(learner)}. Give {self.lenders}.")
        unpooled = {"pool": False} if hasattr(learner, "pool") else {}
        return replace(self, family=_Settled(replace(learner, **unpooled)))
