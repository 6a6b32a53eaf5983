"""An estimator whose q and weights come from a given learner, wherever it can supply them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from opereg import Estimate, Need, Nuisances, Sample
from opereg.plugin import Array, Tags


@dataclass(frozen=True)
class WithLearner:
    estimator: Any
    learner: Any

    @property
    def tags(self) -> Tags:
        return Tags.of(self.estimator)

    def needs(self, sample: Sample) -> list[str | Need]:
        usual = self.estimator.needs(sample)
        roles = [need for need in usual if isinstance(need, str) and need != "behavior"]
        return [*usual, *(Need(role, self.learner, optional=True) for role in roles)]

    def partial(self, sample: Sample, nuisances: Nuisances) -> Any:
        if hasattr(self.estimator, "partial"):
            return self.estimator.partial(sample, _Preferring(nuisances, self.learner))
        return None

    def finish(self, sample: Sample, nuisances: Nuisances, total: Any) -> Estimate:
        if hasattr(self.estimator, "partial"):
            return self.estimator.finish(sample, _Preferring(nuisances, self.learner), total)
        return self.estimator.estimate(sample, _Preferring(nuisances, self.learner))


class _Preferring(Nuisances):
    def __init__(self, nuisances: Nuisances, learner: Any) -> None:
        self.sample, self._nuisances, self._learner = nuisances.sample, nuisances, learner

    def __contains__(self, need: str | Need) -> bool:
        return self._preferred(need) in self._nuisances

    def __getitem__(self, need: str | Need) -> Any:
        return self._nuisances[self._preferred(need)]

    def q_at(self, actions: Any, need: str | Need = "q") -> Array:
        return self._nuisances.q_at(actions, self._preferred(need))

    def remember(self, key: Hashable, make: Callable[[], Any]) -> Any:
        return self._nuisances.remember((Need("q", self._learner), key), make)

    def _preferred(self, need: str | Need) -> str | Need:
        own = Need(need, self._learner) if isinstance(need, str) else need
        return own if own in self._nuisances else need
