"""The base of learners that fit another learner's function class by a loss of their own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from opereg import InputError, Sample
from opereg.components import registry
from opereg.plugin import Tags
from opereg_plugins.learners.least_squares import LeastSquares


@dataclass(frozen=True)
class _Resolved:
    """A learner that reports show as the text that would select it."""

    learner: Any

    def __str__(self) -> str:
        return registry.label("learner", self.learner)


@dataclass(frozen=True)
class FamilyWrapper:
    """`family` is the learner whose function class is used, or its name."""

    family: str | Any = "auto"

    accepts: ClassVar[Any]
    accepted: ClassVar[str]
    """What `family` must be an instance of, and the same in words."""

    @property
    def tags(self) -> Tags:
        return replace(Tags.of(self.base), streams=False)

    @property
    def base(self) -> Any:
        """The learner that `family` names, once `choose` has resolved it."""
        return self.family.learner if isinstance(self.family, _Resolved) else self.family

    def choose(self, role: str, sample: Sample) -> Self:
        if not hasattr(self, f"fit_{role}"):
            return self
        learner = registry.component("learner", self.base)
        if isinstance(learner, LeastSquares) and learner.pool:
            raise InputError("family only supplies the features, so leave out its option pool.")
        learner = learner.choose(role, sample) if hasattr(learner, "choose") else learner
        if not isinstance(learner, self.accepts):
            raise InputError(f"family is {_Resolved(learner)}. Give {self.accepted}.")
        if isinstance(learner, LeastSquares):
            learner = replace(learner, pool=False)
        return replace(self, family=_Resolved(learner))
