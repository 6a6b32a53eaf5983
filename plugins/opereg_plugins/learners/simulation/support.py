"""How much of what the target does in the model lies outside the logs, and where."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opereg import Sample
from opereg.plugin import Array
from opereg_plugins.learners.simulation.correction import drawn_by
from opereg_plugins.learners.simulation.dynamics import Dynamics
from opereg_plugins.learners.simulation.rollouts import Visits
from opereg_plugins.learners.simulation.states import States

LOGGED, VISITED, EXAMPLES = 2**14, 2**12, 128
PENALTY = 1e-6
RARE, OUTSIDE = 0.01, 4.0
"""A step is unusual if so few logged ones are as distant, and outside at so many times that."""


class Departure(NamedTuple):
    """Discounted shares of the target's visits.

    Attributes:
        unusual: how many more of them are unusual than of the logs' own steps.
        outside: those outside the logs.
        where: at which steps the unusual ones are, and what sets them apart.
    """

    unusual: float = 0.0
    outside: float = 0.0
    where: str = ""


class Support:
    """Mahalanobis distance in the model's features: how far its last layer must extrapolate.

    Unlike a range for each number, that notices an action which the logger never takes in a state.
    """

    def __init__(self, dynamics: Dynamics) -> None:
        inputs = dynamics.steps.inputs
        self._dynamics, self._logged = dynamics, inputs[:: 1 + len(inputs) // LOGGED]
        features = dynamics.ensemble.best.features(self._logged).astype(float)
        gram = features.T @ features / len(features)
        gram += np.diag(PENALTY * (gram.diagonal() + PENALTY))
        self._whiten = np.linalg.inv(np.linalg.cholesky(gram)).T
        self._usual = float(np.quantile(self._distances(self._logged), 1 - RARE))

    def departure(self, visits: Visits, sample: Sample, rng: np.random.Generator) -> Departure:
        drawn = drawn_by(sample.gamma**visits.times, VISITED, rng)
        distances = self._distances(visits.inputs[drawn]) / self._usual
        unusual = drawn[distances > 1]
        if (share := len(unusual) / VISITED - RARE) <= 0:
            return Departure()
        examples, logged = visits.inputs[unusual[:: 1 + len(unusual) // EXAMPLES]], self._logged
        nearest = ((logged**2).sum(axis=1) - 2 * examples @ logged.T).argmin(axis=1)
        gaps = ((examples - logged[nearest]) ** 2).mean(axis=0)
        where = whereabouts(visits.times[unusual], gaps, self._dynamics.states, sample.names)
        return Departure(share, float(np.mean(distances > OUTSIDE)), where)

    def _distances(self, inputs: Array) -> Array:
        return np.linalg.norm(self._dynamics.ensemble.best.features(inputs) @ self._whiten, axis=1)


def whereabouts(times: Array, gaps: Array, states: States, names: tuple[str, ...]) -> str:
    """When visits happen, and up to three things that set them apart from the nearest logged steps.

    `gaps` are their mean squares in each of the state's inputs, and then in any of the action's.
    """
    first, last = np.quantile(times, [0.05, 0.95]).round().astype(int)
    when = f"at step {first}" if first == last else f"at steps {first} to {last}"
    action = len(states.columns)
    gaps = np.bincount(
        np.pad(states.source, (0, len(gaps) - len(states.source)), constant_values=action), gaps
    )
    largest = [it for it in np.argsort(-gaps)[:3] if gaps[it] >= gaps.max() / 4]
    *most, least = ("the action" if it == action else states.name(it, names) for it in largest)
    return f"{when}, most of all in {' and '.join(filter(None, [', '.join(most), least]))}"
