"""The target's returns, from running it in a fitted model of the process."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from opereg import Claims, Fold, InputError, Sample
from opereg.plugin import Array, Model, Observations, Tags, leaves, map_leaves, scramble
from opereg_plugins.learners.observations.inputs import Inputs
from opereg_plugins.learners.simulation.dynamics import Dynamics
from opereg_plugins.learners.simulation.flaws import STEP_MATTERS
from opereg_plugins.learners.solvers.pooling import pooled_steps

MOST_NUMBERS, MOST_ACTIONS, PROBES = 20, 10, 2000
STEPS, FEWEST_RUNS = 2**18, 500
"""The steps to simulate, or as many as the logs hold; but at least this many episodes."""
NEIGHBOURS = 8
"""Where the process is taken to be noisy, a residual is drawn from this many logged steps."""
RERUN_ONE_IN = 8
"""One simulated episode in this many is run again, in the model and in the alternative."""


@dataclass(frozen=True, eq=False)
class Rollouts:
    """The prediction of roles `simulated_q` and `rough_q`.

    Attributes:
        scores: (N,) at each episode's first row, a number whose mean is the simulated return's.
        gap: how far the return moves in an alternative model, of less data and another degree,
            that treats its residuals as noise.
        unseen: the discounted share of simulated episodes that leave the logs' support.
        at_stake: the range of what those could earn from there on. Where n runs all earn the same,
            it adds the range for 3 / n of the episodes (the rule of three).
        error: the model's held-out error, as a share of a step's usual change.
        drifts: whether its errors show that rewards or dynamics change with the step.
        persistent: whether they last through an episode, as if a state were hidden.
    """

    scores: Array
    gap: float
    unseen: float
    at_stake: float
    error: float
    drifts: bool
    persistent: bool


@dataclass(frozen=True)
class Simulator(Inputs):
    """Polynomial dynamics, corrected by the nearest logged step, for physical systems.

    It needs observations that are a few continuous numbers, and asks the target about the states
    that it predicts. It fills `simulated_q` only if held-out episodes follow it to within 3%.
    """

    claims = Claims(cross_fitted=False)
    tags = Tags(streams=("simulated_q", "rough_q"))

    def choose(self, role: str, sample: Sample) -> Simulator:
        target = sample.target
        if target.policy is None or target.depends_on == "history" or sample.census.loose:
            raise InputError("simulating needs episodes, and a target that reads no history.")
        if self.inputs != Inputs() or not _continuous(sample):
            raise InputError(
                f"simulating needs observations of up to {MOST_NUMBERS} numbers, each continuous "
                "or fixed in an episode, without gaps, an encoder or a history."
            )
        if sample.discrete and sample.n_actions > MOST_ACTIONS:
            raise InputError(f"simulating needs {MOST_ACTIONS} discrete actions or fewer.")
        if sample.gamma ** pooled_steps(sample) > 1e-3 and pooled_steps(sample) < sample.horizon:
            raise InputError("the horizon lies too far past the longest episode to simulate.")
        dynamics = _dynamics(sample)
        if isinstance(dynamics, str):
            raise InputError(dynamics)
        if role == "simulated_q" and dynamics.flaw:
            raise InputError(dynamics.flaw)
        rows, states = np.flatnonzero(sample.successors >= 0)[:2], _states(sample)
        between = _observations((states[rows] + states[sample.successors[rows]]) / 2, sample)
        target.policy(between, np.zeros(2, int))  # it may know only the logged observations
        return self

    def fit_simulated_q(self, fold: Fold) -> Model[Rollouts]:
        """A model that is all but exact cannot overfit, so one serves all folds."""
        return fold.shared(self, lambda: _simulate(fold.sample, fold.seed))

    fit_rough_q = fit_simulated_q


def _continuous(sample: Sample) -> bool:
    """Whether observations are a few numbers, of which those that change take many values."""
    parts = list(leaves(sample.timeless))
    numeric = all(it.dtype.kind in "biuf" for it in parts)
    if not numeric or sum(it[0].size for it in parts) > MOST_NUMBERS:
        return False
    states, rows = _states(sample), np.flatnonzero(sample.successors >= 0)
    probe = rows[:: 1 + len(rows) // PROBES]
    moving = (states[rows] != states[sample.successors[rows]]).any(axis=0)
    whole = (states[probe] % 1 == 0).all(axis=0)
    levels = np.array([len(np.unique(column)) for column in states[probe].T])
    fine = (levels > len(probe) / 3) & ~whole
    return bool(np.isfinite(states).all() and moving.any() and fine[moving].all())


def _states(sample: Sample) -> Array:
    """(M, d) the observations as numbers."""
    return np.hstack([it.reshape(len(it), -1) for it in leaves(sample.timeless)], dtype=float)


def _observations(states: Array, sample: Sample) -> Observations:
    """The reverse: (n, d) numbers in the form of the sample's observations."""
    ends = np.cumsum([it[0].size for it in leaves(sample.timeless)])
    parts = iter(np.split(states, ends[:-1], axis=1))
    return map_leaves(
        lambda it: next(parts).reshape(-1, *it.shape[1:]).astype(it.dtype), sample.timeless
    )


def _dynamics(sample: Sample) -> Dynamics | str:
    """The block's model, or why there is none."""

    def fit(block: Sample) -> Dynamics | str:
        try:
            return Dynamics.fit(block, _states(block))
        except InputError as error:
            return str(error)

    return sample.of_block(Dynamics.fit, fit)


def _simulate(sample: Sample, seed: int) -> Model[Rollouts]:
    census, dynamics, steps = sample.census, _dynamics(sample), pooled_steps(sample)
    assert isinstance(dynamics, Dynamics)
    order = np.argsort(sample.ids)
    size = max(FEWEST_RUNS, max(STEPS, sample.n_steps) // steps)
    chosen = order[np.sort(np.argsort(scramble(sample.ids[order], seed))[:size])]
    starts = sample.starts[chosen]
    returns, left = _run(dynamics, sample, starts, steps, seed, alternative=False)
    gap = _gap(dynamics, sample, np.resize(starts, size // RERUN_ONE_IN), steps, seed)

    leaving = sample.gamma ** np.arange(steps) * np.bincount(left[left >= 0], minlength=steps)
    leaving /= len(left)
    least, most = census.value_range(np.arange(steps))
    alike = np.abs(returns - np.median(returns)) <= census.rounding * steps
    unshown = 3 / len(returns) * alike.mean()
    at_stake = float(leaving @ (most - least) + unshown * (most[0] - least[0]))
    unseen, drifts = float(leaving.sum()), dynamics.flaw == STEP_MATTERS

    # An episode that was not simulated scores the mean; the others' deviations are scaled up.
    ids, mean = sample.ids[chosen], returns.mean()
    deviations = (returns - mean) * census.n_episodes / len(chosen)

    def predict(part: Sample) -> Rollouts:
        places, scores = ids.searchsorted(part.ids).clip(max=len(ids) - 1), np.zeros(part.n_steps)
        scores[part.first] = mean + deviations[places] * (ids[places] == part.ids)
        return Rollouts(scores, gap, unseen, at_stake, dynamics.error, drifts, dynamics.persistent)

    return predict


def _gap(dynamics: Dynamics, sample: Sample, starts: Array, steps: int, seed: int) -> float:
    """How far the alternative model moves the mean return, plus two standard errors."""
    own, _ = _run(dynamics, sample, starts, steps, seed, alternative=False)
    others, _ = _run(dynamics, sample, starts, steps, seed, alternative=True)
    gaps = own - others
    return float(abs(gaps.mean()) + 2 * gaps.std() / math.sqrt(len(gaps)))


def _run(
    dynamics: Dynamics, sample: Sample, starts: Array, steps: int, seed: int, alternative: bool
) -> tuple[Array, Array]:
    """Each episode's return, and the step at which it left the logs' support, or -1."""
    surface = dynamics.alternative if alternative else dynamics.surface
    candidates = NEIGHBOURS if alternative or dynamics.flaw else 1
    logged, policy, n = _states(sample), sample.target.policy, len(starts)
    assert policy is not None
    lowest, highest = logged.min(axis=0), logged.max(axis=0)
    box = 2 * lowest - highest, 2 * highest - lowest
    rewards = np.sort((sample.census.reward_range + sample.census.reward_tails).ravel())[[0, -1]]
    states, live, returns, left = logged[starts], np.arange(n), np.zeros(n), np.full(n, -1)
    for step in range(steps):
        seen = _observations(states, sample)
        choice, rng = policy(seen, np.full(len(live), step)), np.random.default_rng([seed, step])
        uniforms = rng.random((n, 3))[live]
        if isinstance(choice, np.ndarray):
            actions = (choice.cumsum(axis=1)[:, :-1] < uniforms[:, :1]).sum(axis=1)
        else:
            actions = choice.draw(rng, 1)[:, 0]
        inputs = dynamics.inputs(states, actions)
        outputs, ended, distances = surface(inputs, uniforms[:, 1:], candidates)
        returns[live] += sample.gamma**step * outputs[:, -1].clip(*rewards)
        left[live[(distances > dynamics.support_radius) & (left[live] < 0)]] = step
        states = (states + dynamics.spread * outputs[:, :-1]).clip(*box)
        states, live = states[~ended], live[~ended]
        if len(live) == 0:
            break
    return returns, left
