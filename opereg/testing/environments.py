"""Checks of an environment: that its logs repeat, and that what it says of them is so."""

import math
from typing import Any

import numpy as np

from opereg.api.tasks.environment import NEGLIGIBLE_DISCOUNT, Environment, with_finite_horizon
from opereg.data.sample import Sample
from opereg.data.trajectories import Trajectories
from opereg.engine.problem import Problem
from opereg.engine.settings import Settings
from opereg.engine.source import LogSource
from opereg.testing.subject import ROUNDING, Subject, contents, differing, require, skip_unless

EPISODES, ROLLOUTS, ROLLOUT_STEPS = 50, 2000, 100_000
STANDARD_ERRORS = 4.5
"""A right environment is this far off by chance about once in 150,000 tests."""


def seeded_logs(subject: Subject) -> None:
    task, logs = _task(subject), _logs(subject)
    require(
        logs.n_episodes == EPISODES and logs.lengths.max() <= task.time_limit,
        f"Asked for {EPISODES} episodes of up to {task.time_limit} steps, it logs "
        f"{logs.n_episodes} of up to {logs.lengths.max()}. Let Environment.collect write them.",
    )
    changed = differing(contents(logs), contents(task.collect(EPISODES, seed=1)))
    require(
        not changed,
        f"Two logs with one seed differ in {changed}. Call super().reset(seed=seed), and draw "
        "only from self.np_random.",
    )
    other = differing(contents(logs), contents(task.collect(EPISODES, seed=2)))
    require(other, "Two seeds give the same log. Pass the seed on.")


def target_fits_the_logs(subject: Subject) -> None:
    """`evaluate` must take the logs, the target, gamma and the horizon together."""
    _sample(subject, _task(subject).target)


def propensities(subject: Subject) -> None:
    skip_unless(_logs(subject).log_propensities is not None, "Its logs hold no propensities.")
    sample = _sample(subject, _task(subject).behavior)
    stated, logged = (
        np.asarray(sample.target.log_probabilities),
        np.asarray(sample.log_propensities),
    )
    require(
        np.allclose(stated, logged, ROUNDING, ROUNDING),
        "The logged propensities are not those that `behavior` gives to the logged actions. "
        "Log each as the action is drawn, and keep `behavior` free of randomness.",
    )
    if sample.discrete:
        probabilities = sample.target.probabilities(slice(sample.n_steps))
        taken = np.bincount(sample.actions, minlength=sample.n_actions)
        # The slack of one spread's worth of draws keeps a seldom taken action from failing.
        spread = np.sqrt((probabilities * (1 - probabilities)).sum(axis=0)) + 1
        action = (np.abs(taken - probabilities.sum(axis=0)) / spread).argmax()
        expected = probabilities[:, action].sum()
        require(
            abs(taken[action] - expected) <= STANDARD_ERRORS * spread[action],
            f"Action {action} is logged {taken[action]} times, where its propensities expect "
            f"{expected:.0f}. Draw the actions from `behavior`.",
        )


def truth(subject: Subject) -> None:
    task = _task(subject)
    stated, finite = task.truth(), with_finite_horizon(task)
    episodes = max(EPISODES, min(ROLLOUTS, ROLLOUT_STEPS // finite.time_limit))
    returns = finite.collect(episodes, 1, task.target).returns(task.gamma)
    stderr = math.hypot(returns.std(ddof=1) / math.sqrt(episodes), stated.stderr)
    slack = STANDARD_ERRORS * stderr + 10 * NEGLIGIBLE_DISCOUNT * abs(stated.value)
    require(
        abs(returns.mean() - stated.value) <= slack,
        f"truth() is {stated.value:.5g}, but {episodes} rollouts of the target earn "
        f"{returns.mean():.5g}, with a standard error of {stderr:.2g}. It must be the expected sum "
        "of gamma^t r_t over t < horizon, not normalised.",
    )


def _task(subject: Subject) -> Environment:
    require(isinstance(subject.component, Environment), "Make it an opereg.Environment.")
    return subject.component


def _logs(subject: Subject) -> Trajectories:
    return subject.memo.get("logs", lambda: _task(subject).collect(EPISODES, seed=1))


def _sample(subject: Subject, policy: Any) -> Sample:
    task = _task(subject)
    settings = Settings(gamma=task.gamma, horizon=task.horizon)
    return Problem.of(LogSource.open(_logs(subject), settings), policy, settings).sample


CHECKS = seeded_logs, target_fits_the_logs, propensities, truth
