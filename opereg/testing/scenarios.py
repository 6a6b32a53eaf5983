"""The logs that estimators and learners are checked on, and the pipeline that runs them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtri

from opereg.base.arrays import Array
from opereg.base.memo import Memo
from opereg.data.policies.continuous import ContinuousPolicy
from opereg.data.policies.distributions import Normal
from opereg.data.subsets import gather
from opereg.data.trajectories import Trajectories
from opereg.engine.folds import Split, TrainingFold
from opereg.engine.problem import Problem
from opereg.engine.settings import Settings
from opereg.engine.source import LogSource, slices
from opereg.testing import tiny_mdp

GAMMA, EPISODES, LINE_STEPS = 0.9, 150, 8
TABLE = "dict observations with a text column and missing numbers,"


@dataclass(frozen=True, eq=False)
class Scenario:
    """`draw` gives noisy logs for a seed. `truth` is known only on the tiny MDP."""

    name: str
    draw: Callable[[int], Trajectories]
    target: Any
    horizon: float
    truth: float | None = None

    def problem(self, logs: Trajectories, in_blocks: bool = False, **settings: Any) -> Problem:
        chosen = Settings(gamma=GAMMA, horizon=self.horizon, **{"folds": 2, **settings})
        source, n = LogSource.open(logs, chosen), logs.n_episodes
        if in_blocks:  # unequal ones, so that a plain mean of blocks is wrong
            source = replace(source, blocks=slices(logs, [0, n // 6, n // 2, n]))
        return Problem.of(source, self.target, chosen)


@cache
def scenarios() -> list[Scenario]:
    """Three horizons of the tiny MDP, continuous states with either kind of action, and dicts."""

    def tiny(name: str, horizon: float, truth: float) -> Scenario:
        def draw(seed: int) -> Trajectories:
            return tiny_mdp.sampled_logs(EPISODES, seed, cuts="unequal limits")

        return Scenario(f"the tiny MDP {name}", draw, tiny_mdp.TARGET, horizon, truth)

    steering = ContinuousPolicy(lambda seen: _EvenNormal(-0.3 * seen, 0.8), "steering")
    return [
        tiny("over 3 steps", tiny_mdp.HORIZON, tiny_mdp.truth(GAMMA)),
        tiny("with no horizon", math.inf, tiny_mdp.stationary(GAMMA)[0]),
        tiny("over 1 step", 1, tiny_mdp.truth(GAMMA, horizon=1)),
        Scenario("a line with two moves", lambda seed: _line(seed, True), [0.3, 0.7], LINE_STEPS),
        Scenario("a line with any move", lambda seed: _line(seed, False), steering, LINE_STEPS),
        Scenario(f"{TABLE} over {LINE_STEPS} steps", _table, [0.3, 0.7], LINE_STEPS),
        Scenario(f"{TABLE} with no horizon", _table, [0.3, 0.7], math.inf),
    ]


def first_fold(problem: Problem) -> TrainingFold:
    return TrainingFold(problem, Split(problem.settings.folds, problem.settings.seed), Memo(), 0)


def shuffled(logs: Trajectories) -> tuple[Trajectories, Array]:
    """The episodes in another order, with their ids and so their folds; and that (n,) order."""
    order = np.random.default_rng(0).permutation(logs.n_episodes)
    return replace(gather(logs, order), episode_ids=logs.episode_ids[order]), order


def _line(seed: int, discrete: bool) -> Trajectories:
    """A point that random actions push along a line: x' = 0.8 x + 0.5 a, and r = a - x^2."""
    rng, shape = np.random.default_rng(seed), (EPISODES, LINE_STEPS)
    actions = rng.integers(2, size=shape) if discrete else rng.normal(size=shape)
    places = np.empty((EPISODES, LINE_STEPS + 1))
    places[:, 0] = rng.uniform(-1, 1, EPISODES)
    for step in range(LINE_STEPS):
        places[:, step + 1] = 0.8 * places[:, step] + 0.5 * actions[:, step]
    probabilities = (
        np.full(shape, 0.5) if discrete else np.exp(-(actions**2) / 2) / np.sqrt(2 * np.pi)
    )
    return Trajectories(
        observations=places[:, :-1].reshape(-1, 1),
        actions=actions.ravel(),
        rewards=(actions - places[:, :-1] ** 2).ravel(),
        offsets=LINE_STEPS * np.arange(EPISODES + 1),
        terminated=np.zeros(EPISODES, bool),
        log_propensities=np.log(probabilities).ravel(),
        final_observations=places[:, -1:],
    )


def _table(seed: int) -> Trajectories:
    """The line with two moves, as a user's table might show it."""

    def columns(places: Any) -> dict[str, Array]:
        x = places.ravel()
        side, far = np.where(x < 1, "near", "far"), np.where(x < 1.5, np.nan, x)
        return {"place": x, "side": side, "overshoot": far}

    logs = _line(seed, True)
    seen, final = columns(logs.observations), columns(logs.final_observations)
    return replace(logs, observations=seen, final_observations=final)


class _EvenNormal(Normal):
    """Its draws are evenly spread quantiles, so that no noise in them is blamed on a component."""

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        quantiles = ndtri((np.arange(count) + 0.5) / count)
        return self.mean[:, None] + self.deviation * quantiles[:, None]
