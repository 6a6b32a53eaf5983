"""What must be fitted and scored for one target. It refuses what cannot work, before any fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.contracts.components import Combiner, Consumer, Estimator, Need
from opereg.contracts.estimate import Estimate
from opereg.data.sample import Sample
from opereg.engine.nuisances import Nuisances
from opereg.engine.roles import Roles, plain
from opereg.stats import merging

Job: TypeAlias = Callable[[Sample, Nuisances], Any]
"""What is computed on each block of the logs."""


class Plan:
    """The work behind the `chosen` estimators.

    Attributes:
        needs: the nuisances to fit.
        jobs: the estimators to score, each once, however many of the chosen ones read it.
        whole: the first component that cannot stream, if there is one.
    """

    def __init__(
        self, sample: Sample, chosen: Mapping[str, Estimator | Combiner], roles: Roles
    ) -> None:
        self.sample, self.roles, self.chosen = sample, roles, chosen
        self.needs: dict[str | Need, None] = {}
        self.jobs: dict[Any, Job] = {}
        self.whole: str | None = None
        self._estimators: list[Estimator] = []
        self._parts = {name: self._add(name, estimator) for name, estimator in chosen.items()}

    def require(self, name: str, consumer: Consumer) -> None:
        """Add what `consumer`, which messages call `name`, reads."""
        for need in _blaming(name, lambda: self.roles.needs_of(consumer)):
            self.need(need)
        if not getattr(consumer, "streams", False):
            self.whole = self.whole or name

    def need(self, need: str | Need) -> None:
        self.needs[plain(need)] = None
        if not self.roles.streams(need):
            self.whole = self.whole or self.roles.title(need)

    def learners(self) -> list[tuple[str, Any]]:
        """Each (role, learner) that is fitted."""
        chosen = {self.roles.key(need): self.roles.learner(need) for need in self.needs}
        return [(role, learner) for (role, _), learner in chosen.items()]

    def estimates(
        self, results: Mapping[Any, list[Any]], units: Array | None
    ) -> dict[str, Estimate]:
        """The chosen estimators' answers, from each job's result on each block."""
        census, answers = self.sample.census, {}
        merged = [
            merging.of_units(merging.of_blocks(results[index], census), units)
            for index in range(len(self._estimators))
        ]
        for name, estimator in self.chosen.items():
            parts = {part: merged[index] for part, index in self._parts[name].items()}
            if isinstance(estimator, Combiner):
                parts = {name: estimator.combine(parts, census)}
            answers[name] = parts[name]
        return answers

    def _add(self, name: str, estimator: Estimator | Combiner) -> dict[str, int]:
        parts: Mapping[str, Estimator]
        if isinstance(estimator, Combiner):
            parts = _blaming(name, lambda: estimator.parts(self.sample, self.roles.needs_of))
        else:
            parts = {name: estimator}
        for part in parts.values():
            self.require(name, part)
            if part not in self._estimators:
                self.jobs[len(self._estimators)] = _scoring(name, part)
                self._estimators.append(part)
        return {label: self._estimators.index(part) for label, part in parts.items()}


def _blaming(name: str, check: Callable[[], Any]) -> Any:
    try:
        return check()
    except InputError as error:
        raise InputError(f"{name} cannot run: {error}") from error


def _scoring(name: str, estimator: Estimator) -> Job:
    def job(sample: Sample, nuisances: Nuisances) -> Estimate:
        estimate, n = estimator.estimate(sample, nuisances), sample.n_episodes
        # Influence values by step, say, would give a wrong interval and no error.
        if not (isinstance(estimate, Estimate) and np.shape(estimate.influence) == (n,)):
            raise InputError(
                f"{name} must return an opereg.Estimate with one influence value for each of the "
                f"{n} episodes. `sample.episode_sum` adds up values by step."
            )
        return estimate

    return job
