"""The default estimator: the most efficient one whose assumptions the logs bear out."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from opereg import Census, Estimate, InputError, Need, Sample
from opereg.components import registry
from opereg.plugin import Tags, why_no_ratio
from opereg_plugins.estimators.auto import second_opinions
from opereg_plugins.estimators.auto.candidates import (
    BUILT_IN,
    FOR_FEATURES,
    FOR_SLATES,
    Candidate,
    usable,
)
from opereg_plugins.estimators.auto.memory import LAGS, Memory
from opereg_plugins.estimators.auto.repair import (
    REPAIR,
    STANDING_IN,
    repaired,
    repairing_learner,
    worked,
)
from opereg_plugins.estimators.auto.screening import Screening
from opereg_plugins.estimators.auto.selection import most_precise, select, unbounded_if_unseen
from opereg_plugins.estimators.auto.with_learner import WithLearner
from opereg_plugins.estimators.pooled import DRIFTING
from opereg_plugins.estimators.simulated import Simulated
from opereg_plugins.learners.observations.inputs import Inputs

Check = Callable[[Any], Any]


@dataclass(frozen=True)
class Auto:
    """Tests assumptions, and takes the candidate that assumes most among those that pass.

    The candidates run from drl-pooled through drl and drl-lagged to wdr. For a target far from the
    logging policy it is `simulated` instead, unless held-out episodes put that model in doubt;
    it then takes second opinions.

    Options, each of names parted by spaces: `estimators` join the candidates, by their tags; with
    each of `learners` the whole selection runs again, and the narrowest result is taken.
    """

    estimators: str | Any = ""
    learners: str | Any = ""

    def parts(self, sample: Sample, check: Check) -> dict[Any, Any]:
        """By (learner's name, part's name); the usual learners have the name ""."""
        parts = {("", name): it for name, it in self._parts(sample, check).items()}
        if ("", "simulated") in parts:
            return parts
        screening = parts["", "screening"] = Screening.of(sample, Inputs())
        learners = {name: (it, screening) for name, it in _named("learner", self.learners).items()}
        for label, (learner, found) in (learners | repairing_learner(sample, screening)).items():
            own = self._parts(sample, lambda it, its=learner: check(WithLearner(it, its)))  # type: ignore[misc]
            own = {name: WithLearner(it, learner) for name, it in own.items()}
            if not any(isinstance(need, Need) for it in own.values() for need in check(it)):
                role = "stationary_q" if sample.horizon == math.inf else "q"
                check(_Needing(Need(role, learner)))
            parts |= {(label, name): it for name, it in (own | {"screening": found}).items()}
        return parts

    def combine(self, estimates: Mapping[Any, Estimate], census: Census) -> Estimate:
        by_learner: dict[str, dict[str, Estimate]] = {}
        for (label, name), estimate in estimates.items():
            by_learner.setdefault(label, {})[name] = estimate
        if not worked(_memories(by_learner.get(REPAIR, {})).values()):
            del by_learner[REPAIR]
        results = [
            Candidate(label, Tags(), self._combine(it, census, [STANDING_IN] * (label == REPAIR)))
            for label, it in by_learner.items()
        ]
        label, _, estimate = most_precise(results)
        estimate = repaired(estimate) if label == REPAIR else estimate
        figures = {f"value with {it.name}": it.estimate.value for it in results[1:]}
        for name in _named("estimator", self.estimators).keys() & by_learner[label].keys():
            figures[f"value of {name}"] = by_learner[label][name].value
        if len(results) > 1:
            winner = f"The narrowest interval was with {label or 'the usual learners'}."
            estimate = replace(estimate, choice=f"{estimate.choice} {winner}")
        return replace(estimate, diagnostics=(*estimate.diagnostics, *sorted(figures.items())))

    def _parts(self, sample: Sample, check: Check) -> dict[str, Any]:
        if simulated := second_opinions.simulation(sample, check):
            return simulated
        parts = dict(built_in := usable(sample, check))
        tags = [it.tags for it in built_in.values()]
        if any(it.markov and not it.fixed_dynamics for it in tags) and not why_no_ratio(sample):
            lags = [lag for lag in LAGS if lag + 1 < sample.census.length]
            parts |= {f"memory {lag}": Memory(lag, tags[0].fixed_dynamics) for lag in lags}
        parts |= second_opinions.parts(sample, built_in, check)
        return parts | _named("estimator", self.estimators)

    def _combine(
        self, estimates: Mapping[str, Estimate], census: Census, remarks: list[str]
    ) -> Estimate:
        if "simulated" in estimates:
            chosen = replace(
                estimates["simulated"], choice=second_opinions.WHY_SIMULATED, assumes=Simulated.tags
            )
            return unbounded_if_unseen(chosen, census)
        drifts, candidates = any(it.found("drift") for it in estimates.values()), []
        known = BUILT_IN | FOR_SLATES | FOR_FEATURES | _named("estimator", self.estimators)
        for name, why in second_opinions.dismissed(estimates).items():
            remarks = [*remarks, f"not {name}: {why}"]
            del known[name]
        for name, estimator in known.items():
            if estimate := estimates.get(name):
                tags = Tags.of(estimator)
                if drifts and tags.fixed_dynamics:  # another part may have seen it first
                    estimate = replace(estimate, allowance=math.inf).doubted(DRIFTING)
                candidates.append(Candidate(name, tags, estimate))
        remarks = remarks or second_opinions.remarks(estimates)
        selected = select(candidates, _memories(estimates), estimates["screening"], census, remarks)
        return second_opinions.weigh(selected, estimates, drifts)


@dataclass(frozen=True)
class _Needing:
    """Checking it raises the reason why a learner can fill no role."""

    need: Need

    def needs(self, sample: Sample) -> list[Need]:
        return [self.need]


def _memories(estimates: Mapping[str, Estimate]) -> dict[int, Estimate]:
    return {lag: estimates[key] for lag in LAGS if (key := f"memory {lag}") in estimates}


def _named(kind: str, given: Any) -> dict[str, Any]:
    """From names parted by spaces, a component, or a list of either."""
    items = given.split() if isinstance(given, str) else given
    items = items if isinstance(items, list | tuple) else [items]
    found = [registry.component(kind, item) for item in items]
    if kind == "estimator" and not all(hasattr(it, "needs") for it in found):
        raise InputError("a candidate of auto must be an estimator with needs of its own.")
    return {registry.label(kind, it): it for it in found}
