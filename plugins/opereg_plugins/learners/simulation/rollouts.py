"""Run the target in the fitted models, all at once, so that it is called once a step."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from opereg import History, Sample
from opereg.plugin import Array, Observations, working
from opereg_plugins.learners.simulation.dynamics import Dynamics
from opereg_plugins.learners.simulation.steps import Forecast

KEPT_STEPS = 2**17
"""About this many of the simulated steps are kept as visits."""


class Visits(NamedTuple):
    """Steps that the target took in the best model, in `runs` whole episodes.

    Attributes:
        inputs: (n, k) as a model takes them.
        times, returns: (n,) the step, and the discounted return from there on.
    """

    inputs: Array
    times: Array
    returns: Array
    runs: int


class Runs(NamedTuple):
    """The (n,) returns in the best model, and what each member adds on some of the same starts."""

    returns: Array
    gaps: list[Array]
    visits: Visits


def run(
    dynamics: Dynamics, sample: Sample, starts: Array, steps: int, rng: np.random.Generator
) -> Runs:
    """An episode from each of the points `starts`. Of K members, the k-th runs `starts[k::K]`."""
    members = dynamics.ensemble.members
    shares = [starts, *(starts[index :: len(members)] for index in range(len(members)))]
    models, edges = [dynamics.ensemble.best, *members], np.cumsum([0, *map(len, shares)])
    states, live = dynamics.states.logged[np.concatenate(shares)], np.arange(edges[-1])
    rewards, kept = np.zeros((steps, edges[-1])), min(len(starts), max(KEPT_STEPS // steps, 1))
    seen, runs, target = [], [], sample.target
    assert target.policy is not None
    history = start_history(sample, dynamics.states.observations(states))
    with working("Running the policy in the model", total=steps) as advance:
        for step in range(steps):
            observations = dynamics.states.observations(states)
            actions = _draw(target.policy(observations, np.full(len(live), step), history), rng)
            inputs = dynamics.inputs(states, actions)
            parts = np.split(inputs, live.searchsorted(edges[1:-1]))
            forecasts = [model(it, rng) for model, it in zip(models, parts, strict=True)]
            outcome = dynamics.outcome(states, Forecast.joined(forecasts), rng)
            rewards[step, live] = outcome.rewards
            seen.append(inputs[live < kept].astype(np.float32))
            runs.append(live[live < kept])
            going = rng.random(len(live)) >= outcome.ending
            if history:
                taken = target.as_logged(actions)
                history = history.after(observations, taken, outcome.rewards, going)
            states, live = outcome.states[going], live[going]
            advance()
            if len(live) == 0:
                break
    for step in reversed(range(steps - 1)):
        rewards[step] += sample.gamma * rewards[step + 1]
    times = np.repeat(np.arange(len(runs)), [len(it) for it in runs])
    visits = Visits(np.vstack(seen), times, rewards[times, np.concatenate(runs)], kept)
    returns, *rivals = np.split(rewards[0].copy(), edges[1:-1])
    gaps = [its - returns[index :: len(rivals)] for index, its in enumerate(rivals)]
    return Runs(returns, gaps, visits)


def start_history(sample: Sample, observations: Observations) -> History | None:
    """Of episodes that begin at `observations`, if the target reads one."""
    target = sample.target
    if target.logged is None:
        return None
    return History.start(observations, target.logged, target.labels)


def _draw(choice: Any, rng: np.random.Generator) -> Array:
    if isinstance(choice, np.ndarray):
        return (choice.cumsum(axis=1)[:, :-1] < rng.random((len(choice), 1))).sum(axis=1)
    return choice.draw(rng, 1)[:, 0]
