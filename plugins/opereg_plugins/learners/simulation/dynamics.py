"""A cross-fitted model of the process. Nothing in it depends on the target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opereg import Sample
from opereg.plugin import Array, chunks
from opereg_plugins.learners.simulation import flaws
from opereg_plugins.learners.simulation.endings import fit_ending, fit_flips
from opereg_plugins.learners.simulation.ridge import CHUNK
from opereg_plugins.learners.simulation.selection import GOOD_ENOUGH, Trial, held_out_errors, select
from opereg_plugins.learners.simulation.steps import Forecast, StepModel, Steps


class Outcome(NamedTuple):
    """Of n steps: (n, d) the next states if they go on, the probability that they end, and the
    mean reward over both."""

    states: Array
    ending: Array
    rewards: Array


class Dynamics:
    """The model, and what it makes of each logged step without having seen that one's episode.

    Attributes:
        steps: every row with an outcome, in the order of the episodes' ids.
        held_out: its forecast for each of them.
        error: the worst held-out error of a number, as a share of its usual change.
        drifts, persistent: the results of the tests in `flaws`.
    """

    def __init__(self, sample: Sample, trial: Trial) -> None:
        self.states, self.inputs, self.steps = trial.states, trial.inputs, trial.steps
        states, steps, folds, rng = self.states, self.steps, trial.folds, np.random.default_rng(0)
        self.ensemble = select(trial, rng)
        self.held_out = _held_out(self.ensemble.members, steps, folds, rng)
        logged, census = states.logged[steps.rows], sample.census
        self._ending = fit_ending(steps, logged, self.held_out)
        self._flips = fit_flips(steps, states.switches, self.held_out)
        self._rewards = np.sort(census.reward_range + census.reward_tails).T

        self.error = float(held_out_errors(self.ensemble.members[0], steps[folds == 0], rng).max())
        errors = flaws.standardised(steps.errors(self.held_out), steps)
        actions = steps.inputs[:, len(states.source) :]
        self.drifts = flaws.drift(errors, steps, sample, actions, rng) > flaws.DRIFT
        lasting = flaws.persistence(errors, steps, sample) > flaws.PERSISTENT
        self.persistent = lasting and self.error > GOOD_ENOUGH

    def outcome(self, states: Array, forecast: Forecast, rng: np.random.Generator) -> Outcome:
        ending, changes = self._ending(states, forecast), forecast.changes + forecast.noise
        going, ended = forecast.rewards.clip(*self._rewards).T
        following = self.states.advance(states, changes, self._flips(forecast.logits), rng)
        return Outcome(following, ending, going + ending * (ended - going))


def _held_out(
    members: Sequence[StepModel], steps: Steps, folds: Array, rng: np.random.Generator
) -> Forecast:
    order = np.argsort(folds, kind="stable")
    forecasts = [
        member(steps.inputs[rows], rng)
        for fold, member in enumerate(members)
        for rows in chunks(np.flatnonzero(folds == fold), CHUNK)
    ]
    return Forecast.joined(forecasts).at(np.argsort(order))
