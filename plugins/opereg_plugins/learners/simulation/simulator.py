"""The learner that picks a model of the process, and runs the target in it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from opereg import Claims, Fold, InputError, Sample
from opereg.plugin import Model, Tags
from opereg_plugins.learners.observations.inputs import Inputs
from opereg_plugins.learners.simulation.corrected import corrected_value
from opereg_plugins.learners.simulation.dynamics import Dynamics
from opereg_plugins.learners.simulation.result import Rollouts
from opereg_plugins.learners.simulation.rollouts import start_history
from opereg_plugins.learners.simulation.selection import Trial
from opereg_plugins.learners.simulation.states import States
from opereg_plugins.learners.simulation.stitching import Stitched
from opereg_plugins.learners.solvers.pooling import pooled_steps

T = TypeVar("T")
MOST_ACTIONS = 64


@dataclass(frozen=True)
class Simulator(Inputs):
    """Dynamics to run the target in: polynomials, or networks where those test better.

    It moves numbers, counts, flags and labels, and asks the target about the states it predicts.
    On small images that recur, it stitches logged steps together instead.
    It fills `simulated_q` only if its held-out errors show no drift.
    """

    claims = Claims(cross_fitted=False)
    tags = Tags(streams=("simulated_q", "rough_q"))

    def choose(self, role: str, sample: Sample) -> Simulator:
        if sample.census.loose:
            raise InputError("simulating needs episodes.")
        if self.inputs != Inputs():
            raise InputError("simulating needs the observations, without an encoder or a history.")
        if sample.discrete and sample.n_actions > MOST_ACTIONS:
            raise InputError(f"simulating needs {MOST_ACTIONS} discrete actions or fewer.")
        if sample.gamma ** pooled_steps(sample) > 1e-3 and pooled_steps(sample) < sample.horizon:
            raise InputError("the horizon lies too far past the longest episode to simulate.")
        if is_stitched(sample):
            if sample.target.depends_on != "observation":
                raise InputError(
                    "on such observations, simulating needs a target that reads no more."
                )
        else:
            _check_target(sample)
        if model_of(sample).drifts and role == "simulated_q":
            raise InputError("no fixed model fits these logs: its errors change with the step.")
        return self

    def fit_simulated_q(self, fold: Fold) -> Model[Rollouts]:
        """The model is cross-fitted on folds of its own, so one simulation serves all of these."""
        return fold.shared(self, lambda: _simulate(fold.sample, fold.seed))

    fit_rough_q = fit_simulated_q


def _check_target(sample: Sample) -> None:
    """Ask it between logged states, since it may know only those."""
    if (policy := sample.target.policy) is None:
        raise InputError("simulating needs a target that can be asked about any state.")
    states, rows = _states(sample), np.flatnonzero(sample.successors >= 0)[:2]
    between = states.logged[rows]
    between[:, states.numbers] += states.logged[sample.successors[rows]][:, states.numbers]
    between[:, states.numbers] /= 2
    seen = states.observations(between)
    policy(seen, np.zeros(len(rows), int), start_history(sample, seen))


def is_stitched(sample: Sample) -> bool:
    """Whether states recur, and are patterns of more flags and labels than a network can draw.

    One-hot states are no patterns: none is nearer to another than the rest are.
    """
    with suppress(InputError):
        if sample.discrete and Inputs().repeats_states(sample) and _states(sample).many_events:
            return bool(Inputs().codes(sample).max() > len(_states(sample).source))
    return False


def model_of(sample: Sample) -> Dynamics | Stitched:
    """The block's model, which is fitted once for all targets."""
    if is_stitched(sample):
        return _once(sample, Stitched, lambda block: Stitched(block, _states(block)))
    return _once(sample, Dynamics, lambda block: Dynamics(block, _trial(block)))


def is_exact(sample: Sample) -> bool:
    """Whether a polynomial predicts held-out steps all but exactly. It trains no network."""
    with suppress(InputError):
        return _trial(sample).exact
    return False


def _trial(sample: Sample) -> Trial:
    return _once(sample, Trial, lambda block: Trial(block, _states(block)))


def _states(sample: Sample) -> States:
    return _once(sample, States, States)


def _once(sample: Sample, key: Hashable, make: Callable[[Sample], T]) -> T:
    """`of_block`, which also remembers a refusal."""

    def attempt(block: Sample) -> T | str:
        try:
            return make(block)
        except InputError as error:
            return str(error)

    if isinstance(made := sample.of_block(key, attempt), str):
        raise InputError(made)
    return made


def _simulate(sample: Sample, seed: int) -> Model[Rollouts]:
    model = model_of(sample)
    result = (
        model.value(sample) if isinstance(model, Stitched) else corrected_value(model, sample, seed)
    )
    # Of long logs this is a subsample. Other episodes score the mean, and these deviate the more.
    order, value = np.argsort(sample.ids), result.scores.mean()
    scale = sample.census.n_episodes / sample.n_episodes
    ids, deviations = sample.ids[order], (result.scores[order] - value) * scale

    def predict(part: Sample) -> Rollouts:
        places, scores = ids.searchsorted(part.ids).clip(max=len(ids) - 1), np.zeros(part.n_steps)
        scores[part.first] = value + deviations[places] * (ids[places] == part.ids)
        return replace(result, scores=scores)

    return predict
