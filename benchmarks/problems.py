"""Random off-policy problems with known values, a new one for every seed.

from problems import draw
problem = draw("tabular", "drop-out", 2, seed=0, held_back=False)
opereg.evaluate(problem.logs, problem.target, gamma=problem.gamma, horizon=problem.horizon)
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from problem_bends import BENDS, Bend, draw_bend
from problem_process import Process, Scores
from problem_systems import Array, Mixed, Nonlinear, System, Tabular
from problem_truths import totals, value

import opereg

FAMILIES = ("tabular", "nonlinear", "mixed", "rare")
DEGREES = (0, 1, 2, 3)
STEPS = {"tabular": (2e4, 1e5), "nonlinear": (3e3, 1e4), "mixed": (3e3, 1e4), "rare": (6e3, 3e4)}
"""The range of episodes times horizon."""
PRECISION = 0.05
"""The standard error that rollouts aim at, as a share of `Problem.scale`."""
GREEDY = 1e6
"""An inverse temperature at which a softmax picks the best action."""


@dataclass(frozen=True, kw_only=True)
class Problem:
    """One log, and what an estimate from it should be.

    Attributes:
        target: a function from observations to probabilities.
        truth, truth_error: the target's value, and its standard error; 0 where exact.
        scale: the standard error of the mean return of as many uncut episodes of the target.
        logger_value: the logging policy's value where the target is tied with it, or else None.
        process: what made the logs.
    """

    logs: opereg.Trajectories
    target: Callable[[Any], Array]
    gamma: float
    horizon: int
    truth: float
    truth_error: float
    scale: float
    logger_value: float | None
    process: Process

    @property
    def tied(self) -> bool:
        """Whether the target is worth what the logger is, or just less."""
        return self.logger_value is not None


def draw(family: str, bend: str | None, degree: int, seed: int, held_back: bool = False) -> Problem:
    """The problem of these arguments. Degree 0 ignores the bend. Even seeds try for a tie."""
    if family not in FAMILIES or degree not in DEGREES or (degree and bend not in BENDS):
        raise ValueError(
            f"no problem {family!r}, {bend!r}, {degree!r}. Give a family of {FAMILIES}, "
            f"a bend of {BENDS} and a degree of {DEGREES}."
        )
    bend = bend if degree else None
    key = [held_back, FAMILIES.index(family), (None, *BENDS).index(bend), degree, seed]
    # Streams of their own, so that a change to the rollouts leaves the problems as they were.
    rng, truth_rng, log_rng = np.random.default_rng(key).spawn(3)
    process, episodes = _process(rng, family, bend, degree, held_back)
    scale = _scale(process, episodes, truth_rng)
    earned, logger_value = totals(process, process.target, PRECISION * scale, truth_rng), None
    if seed % 2 == 0:
        logged = totals(process, process.logger, PRECISION * scale, truth_rng)
        if (shift := _tying_shift(process, earned, logged)) is not None:
            process = replace(process, shift=shift)
            logger_value, scale = value(process, logged)[0], _scale(process, episodes, truth_rng)
    truth, truth_error = value(process, earned)
    return Problem(
        logs=process.simulate(process.logger, episodes, log_rng),
        target=process.policy,
        gamma=process.gamma,
        horizon=process.horizon,
        truth=truth,
        truth_error=truth_error,
        scale=scale,
        logger_value=logger_value,
        process=process,
    )


def _scale(process: Process, episodes: int, rng: Generator) -> float:
    uncut = replace(process, bend=replace(process.bend, leaving=0.0))
    enough = 1000 if process.rate is None else int(100 / process.rate / process.horizon)
    returns = uncut.simulate(uncut.target, enough, rng).returns(process.gamma)
    return float(returns.std() / episodes**0.5)


def _tying_shift(process: Process, earned: Array, logged: Array) -> Array | None:
    """A rise in one action's reward that leaves the target two standard errors below the logger.

    None if it takes more than the rewards' own size, since that would be another kind of problem.
    """
    gain = (earned.mean(1) - logged.mean(1)) * process.unit
    gap = gain[0] + 2 * np.hypot(value(process, earned)[1], value(process, logged)[1])
    closing = -np.sign(gap) * gain[1:]
    action, limit = closing.argmax(), 3 if process.rate is None else 5 * process.rate
    if abs(gap) >= limit * closing[action]:
        return None
    return np.eye(len(closing))[action] * abs(gap) / closing[action]


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _process(
    rng: Generator, family: str, bend: str | None, degree: int, held_back: bool
) -> tuple[Process, int]:
    """A random process, and the number of episodes to log."""
    rare, actions = family == "rare", int(rng.integers(2, 6))
    if not rare:
        horizon = round(_log_uniform(rng, 3, 20))
    elif bend in (None, "hidden-type") and rng.random() < 0.5:  # the other bends need a past
        horizon = 1
    else:
        horizon = int(rng.integers(2, 7))
    episodes = max(int(_log_uniform(rng, *STEPS[family]) / horizon), 300)
    system = _system(rng, family, actions, held_back)
    states = _visited(rng, system, actions, horizon)
    mixing, offset = _score_map(rng, system.functions(states), actions, rare)
    process = Process(
        system=system,
        horizon=horizon,
        gamma=1.0 if rng.random() < 0.4 else rng.uniform(0.9, 0.995),
        mixing=mixing,
        offset=offset,
        exploration=rng.uniform(0.4, 0.8) if held_back else rng.uniform(0.2, 0.6),
        logger_sharpness=GREEDY if held_back and rng.random() < 0.5 else rng.uniform(0.2, 1.2),
        target_sharpness=GREEDY if rng.random() < 0.4 else rng.uniform(1, 3),
        departure=1.0,
        rate=_log_uniform(rng, 0.002, 0.03) if rare else None,
        noise=rng.uniform(0.5, 2),
        skewed=held_back,
        shift=np.zeros(actions),
        unit=float(rng.choice([-1, 1])) if rare else _log_uniform(rng, 0.1, 100),
        ending=rng.uniform(0.2, 1) / horizon if horizon > 2 and rng.random() < 0.4 else 0.0,
        finals=rng.random() < 0.5,
    )
    scores = process.scores(states)
    logger, own = process.logger(scores, np.zeros(1)), process.target(scores)
    # An episode's weight has a second moment of about (1 + departure^2 divergence)^horizon.
    divergence, moment = ((own - logger) ** 2 / logger).sum(0).mean(), _log_uniform(rng, 4, 60)
    departure = min(1.0, float((moment ** (1 / horizon) - 1) / divergence) ** 0.5)
    bent = Bend()
    if bend:
        bent = draw_bend(
            rng,
            bend,
            degree,
            held_back,
            action=int(abs((own - logger).mean(1)).argmax()),
            episodes=episodes,
            horizon=horizon,
            noise=process.rate**-0.5 if process.rate else process.noise,
        )
    return replace(process, departure=departure, bend=bent), episodes


def _system(rng: Generator, family: str, actions: int, held_back: bool) -> System:
    outputs = len(Scores._fields) * actions
    if family == "mixed":
        return Mixed(rng, actions, outputs, held_back)
    if family == "nonlinear":
        return Nonlinear(rng, round(_log_uniform(rng, 3, 30)), actions, outputs, held_back)
    if family == "rare" and rng.random() < 0.4:
        return Nonlinear(rng, int(rng.integers(2, 6)), actions, outputs, held_back)
    return Tabular(rng, round(_log_uniform(rng, 3, 40)), actions, outputs, held_back)


def _visited(rng: Generator, system: System, actions: int, horizon: int, n: int = 200) -> Array:
    """States that a uniform policy visits."""
    states = [system.start(n, rng)]
    for _ in range(horizon - 1):
        states.append(system.move(states[-1], rng.integers(actions, size=n), np.zeros(n), rng))
    return np.concatenate(states, axis=-1)


def _score_map(rng: Generator, functions: Array, actions: int, rare: bool) -> tuple[Array, Array]:
    """Standardise the functions, and relate the scores as they are in practice.

    The pay has a part that all actions share. Each policy has its favourite actions, and follows
    the pay to some extent: the logger a little, and the target well or badly.
    """
    spread = functions.std(1)
    standard = np.c_[np.diag(1 / spread), -functions.mean(1) / spread]
    shared, pay, logger, target, drifting, ending = standard.reshape(-1, actions, len(spread) + 1)

    def constants(size: int) -> Array:
        return np.c_[np.zeros((size, len(spread))), rng.normal(size=size)]

    standing = np.broadcast_to(shared[0], shared.shape)
    advantage = rng.uniform(0.2, 0.7) * (pay + constants(actions))
    level = 0 if rare else constants(1)
    scores = Scores(
        standing=standing,
        pay=rng.uniform(0.4, 0.8 if rare else 1.2) * standing + advantage + level,
        logger=logger + 0.5 * constants(actions) + rng.uniform(0, 1) * advantage,
        target=target + 1.5 * constants(actions) + rng.uniform(-1, 3) * advantage,
        drifting=(drifting + standing + constants(actions)) / 3**0.5,
        ending=ending,
    )
    affine = np.vstack(scores).astype(functions.dtype)
    return affine[:, :-1], affine[:, -1:]
