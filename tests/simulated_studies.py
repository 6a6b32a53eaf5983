"""Small studies whose values are known. Each runs as logged, or under a regime to give its truth.

A regime is a function of the columns, the step and the natural action.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from scipy.special import expit

import opereg
from opereg.base.arrays import Array

Regime = Callable[[Array, int, Array], Array]
Columns = dict[str, Array]


def as_logged(x: Array, step: int, action: Array) -> Array:
    return action


def trial(n: int, seed: int, regime: Regime = as_logged, binary: bool = False) -> list[Columns]:
    """Two stages, each randomised by a coin, with the outcome at the end."""
    rng = np.random.default_rng(seed)
    x, last, stages = rng.normal(size=n), np.zeros(n), []
    for step in range(2):
        x = 1.0 * (x > 0) if binary else x
        action = regime(x, step, rng.integers(2, size=n))
        outcome = step * (x + last + action * (1 - x) + rng.normal(size=n))
        stages.append(
            {"obs_x": x, "obs_last": last, "action": action, "reward": outcome}
            | {"propensity": np.full(n, 0.5)}
        )
        x, last = 0.5 * x + 0.5 * action + rng.normal(size=n), 1.0 * action
    return stages


def doses(n: int, seed: int, regime: Regime = as_logged, amounts: bool = False) -> list[Columns]:
    """Two visits. The sicker get more, as do those who had more before. No propensities."""
    rng = np.random.default_rng(seed)
    x, last, stages = rng.normal(size=n), np.ones(n), []
    for step in range(2):
        mean = 0.5 * x + 0.3 * (last - 1)
        natural = 1 + mean + rng.normal(size=n) if amounts else rng.binomial(3, expit(mean))
        last = regime(x, step, natural)
        outcome = x - 0.5 * last + 0.2 * x * last + rng.normal(size=n)
        stages.append({"obs_x": x, "action": last, "reward": outcome})
        x = 0.6 * x - 0.2 * last + 0.8 * rng.normal(size=n)
    return stages


def events(n: int, seed: int, regime: Regime = as_logged) -> list[Columns]:
    """Three visits. Treatment lowers the hazard of an event, which ends the episode."""
    rng = np.random.default_rng(seed)
    x, at_risk, stages = rng.integers(2, size=n), np.ones(n, bool), []
    for step in range(3):
        treating = 0.4 + 0.2 * x
        action = regime(x, step, 1 * (rng.random(n) < treating))
        event = at_risk & (rng.random(n) < expit(-1.8 + x - 0.8 * action))
        stages.append(
            {"obs_x": x, "action": action, "reward": 1.0 * event, "terminated": event}
            | {"propensity": np.where(action, treating, 1 - treating), "at_risk": at_risk}
        )
        x, at_risk = 1 * (rng.random(n) < 0.4 + 0.3 * x - 0.2 * action), at_risk & ~event
    return stages


def logs_of(stages: list[Columns]) -> opereg.Trajectories:
    table = {name: np.column_stack([it[name] for it in stages]).ravel() for name in stages[0]}
    table["episode"], table["step"] = np.divmod(np.arange(len(table["reward"])), len(stages))
    kept = table.pop("at_risk", slice(None))
    return opereg.load(pa.table({name: column[kept] for name, column in table.items()}))


def value_by_step(stages: list[Columns]) -> Array:
    return np.cumsum([it["reward"].mean() for it in stages])
