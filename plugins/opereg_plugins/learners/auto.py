"""The default learner."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from opereg import Sample
from opereg.plugin import leaves
from opereg_plugins.learners.behavior.density import Density
from opereg_plugins.learners.behavior.logged import Logged
from opereg_plugins.learners.behavior.mixture import Mixture, weighing
from opereg_plugins.learners.censoring.learner import DropOut
from opereg_plugins.learners.least_squares import Adaptive, Tabular
from opereg_plugins.learners.neural.learner import Neural
from opereg_plugins.learners.observations.encoding import WIDEST
from opereg_plugins.learners.observations.inputs import Inputs
from opereg_plugins.learners.simulation.simulator import Simulator


@dataclass(frozen=True)
class Auto(Inputs):
    """Picks the learner of each role from the data; the report names it.

    Where states recur, q and the ratio are tabular, and otherwise adaptive, or neural past
    2,048 numbers in an observation. q pools the steps when the target allows. The behaviour is
    the logged one or the loggers' mixture, else counted,
    classified or, for continuous actions, a fitted density.
    """

    def choose(self, role: str, sample: Sample) -> Any:
        if role == "behavior" and (way := weighing(sample)) != "estimated":
            return Mixture() if way == "mixture" else Logged()
        options: dict[str, Any] = vars(self).copy()
        if role == "censoring":
            return DropOut(**options)
        if Simulator.tags.streams_in(role):
            return Simulator(**options).choose(role, sample)
        relative = role == "behavior" and sample.target.relative
        recurring = sample.discrete and self.repeats_states(sample) and not relative
        wide = any(column[0].size > WIDEST for column in leaves(self.encoded(sample)))
        if role == "behavior" and (recurring or relative or not wide):
            if not (sample.discrete or relative):
                return Density(**options)
            # Imported here, since scikit-learn takes longer to load than most logs to evaluate.
            if recurring and self.settles_masks(sample):
                from opereg_plugins.learners.behavior.counts import Counts

                return Counts(**options)
            from opereg_plugins.learners.behavior.classifier import Classifier

            return Classifier(**options)
        fits = recurring and Tabular(**options).suits(role, sample)
        learner = (Tabular if fits else Neural if wide else Adaptive)(**options)
        if role == "q" and learner.can_pool(sample):
            learner = replace(learner, pool=True)
        return learner.choose(role, sample)
