"""A gymnasium wrapper that logs whatever agent is running in it."""

import math
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, SupportsFloat

import gymnasium
import numpy as np

from opereg.api.rollouts.actors import actor_for, labels_of, no_actions
from opereg.api.rollouts.stepping import by_space, stack, time_limit_of
from opereg.base.arrays import Array, Observations, concatenate, leaves
from opereg.base.checks import check_count
from opereg.base.errors import InputError
from opereg.data.policies.history import History
from opereg.data.trajectories import PROBABILITY_TOLERANCE
from opereg.io import recording_file


class _Step(NamedTuple):
    action: Array
    reward: float
    log_propensity: float | None
    following: Observations


class Recorder(gymnasium.Wrapper):
    """Writes each episode to a file when it ends, for `opereg.load`.

    A `reset` or `close` in mid-episode records the steps so far as truncated. Either every step
    has a propensity or none has.

    Args:
        env: one environment, not a vector of them.
        path: a file that does not exist yet.
        policy: the agent's own policy, as `as_policy` takes it. It is asked for the propensity of
            each action that was given none through `step` or `set_propensity`.
        time_limit: the step that truncates episodes, if no `TimeLimit` within `env` says so.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        path: str | PathLike[str],
        policy: Any = None,
        time_limit: int | None = None,
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                f"Recorder wraps one gymnasium Env, not a {type(env).__name__}. For a vector "
                "environment, wrap each copy inside it, with a file of its own in one folder."
            )
        super().__init__(env)
        if time_limit is not None:
            check_count("time_limit", time_limit)
        self.path = Path(path).expanduser().absolute()
        self._labels, self._no_actions = labels_of(env.action_space), no_actions(env.action_space)
        known = [] if self._labels is None else self._labels.reshape(len(self._labels), -1).tolist()
        self._known = set(map(tuple, known))
        self._actor = None if policy is None else actor_for(policy, env.action_space)
        self._start: Observations | None = None
        self._steps: list[_Step] = []
        self._episodes = 0
        self._announced: float | None = None
        self._has_propensities: bool | None = None
        limit = min(filter(None, (time_limit, time_limit_of(env))), default=None)
        nesting = by_space(env.observation_space, np.array, [])
        recording_file.create(self.path, nesting, self._labels, limit and int(limit))

    def set_propensity(
        self, propensity: float | None = None, log_propensity: float | None = None
    ) -> None:
        """Give the probability or density of the next step's action, or its logarithm."""
        given = [value for value in (propensity, log_propensity) if value is not None]
        if len(given) != 1:
            raise self._error("give either propensity or log_propensity.")
        number = self._number("propensity", given[0])
        if propensity is not None:
            number = math.log(number) if number > 0 else -math.inf
        self._announced = self._checked(number)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._finish(terminated=False)
        observation, info = self.env.reset(seed=seed, options=options)
        self._start, self._announced = self._copy(observation), None
        self._history = History.start(self._start, self._no_actions, self._labels)
        return observation, info

    def step(
        self, action: Any, propensity: float | None = None, log_propensity: float | None = None
    ) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the environment. The propensity is as in `set_propensity`."""
        if self._start is None:
            raise self._error("no episode is running. Call reset first.")
        if propensity is not None or log_propensity is not None:
            self.set_propensity(propensity, log_propensity)
        logged = self._logged_action(action)
        probability = self._take_propensity(logged)
        outcome = self.env.step(action)
        observation, reward, terminated, truncated, _ = outcome
        try:
            step = _Step(
                logged, self._number("reward", reward), probability, self._copy(observation)
            )
        except InputError:
            self._finish(terminated=False)  # the environment has moved on, so the log must stop
            raise
        if self._actor is not None and self._actor.policy.depends_on == "history":
            self._history = self._history.after(self._seen, logged[None], np.array([step.reward]))
        else:
            self._history = self._history.advanced()
        self._steps.append(step)
        if terminated or truncated:
            self._finish(bool(terminated))
        return outcome

    def close(self) -> None:
        self._finish(terminated=False)
        super().close()

    @property
    def _seen(self) -> Observations:
        return self._steps[-1].following if self._steps else self._start

    def _finish(self, terminated: bool) -> None:
        episode = self._episode(terminated) if self._steps else None
        self._start, self._steps = None, []
        if episode is not None:
            recording_file.append(self.path, episode)
            self._episodes += 1

    def _episode(self, terminated: bool) -> recording_file.Episode:
        actions, rewards, probabilities, following = zip(*self._steps, strict=True)
        return recording_file.Episode(
            concatenate([self._start, *following]),
            np.array(actions),
            np.array(rewards),
            np.array(probabilities) if self._has_propensities else None,
            terminated,
        )

    def _copy(self, observation: Any) -> Observations:
        """A batch of one that nothing can change: environments reuse buffers, agents edit them."""
        batch = stack(self.env.observation_space, [observation])
        for leaf in leaves(batch):
            if leaf.dtype.hasobject:
                raise self._error("the observation is not numbers or text. Check its space.")
            leaf.flags.writeable = False
        return batch

    def _logged_action(self, action: Any) -> Array:
        try:
            numbers = np.array(action, np.float64).reshape(self._no_actions.shape[1:])
        except (TypeError, ValueError):
            valid = False
        else:
            parts = tuple(numbers.ravel().tolist())
            valid = parts in self._known if self._known else all(map(math.isfinite, parts))
        if not valid:
            raise self._error(f"{action!r} is no action. Give one of {self.env.action_space}.")
        return numbers.astype(self._no_actions.dtype, copy=False)

    def _take_propensity(self, action: Array) -> float | None:
        probability, self._announced = self._announced, None
        if probability is None and self._actor is not None:
            asked = self._actor.log_probability(self._seen, self._history, action)
            probability = self._checked(asked)
        if self._has_propensities is None:
            self._has_propensities = probability is not None
        if self._has_propensities != (probability is not None):
            now, before = ("no", "one") if probability is None else ("a", "none")
            raise self._error(
                f"this step has {now} propensity, and earlier ones had {before}. "
                "Give one for every step, or for none."
            )
        return probability

    def _checked(self, log_propensity: float) -> float:
        if not math.isfinite(log_propensity):
            raise self._error(
                "the propensity is not positive. Give the probability the action had."
            )
        if self._known and log_propensity > PROBABILITY_TOLERANCE:
            raise self._error("the propensity is above 1. Give the probability the action had.")
        return log_propensity

    def _number(self, name: str, value: Any) -> float:
        try:
            number = float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError):  # the last is torch's, for many numbers
            number = math.nan
        if not math.isfinite(number):
            raise self._error(f"the {name} is {value!r}. Give one finite number.")
        return number

    def _error(self, problem: str) -> InputError:
        place = f"episode {self._episodes}, step {len(self._steps)}"
        return InputError(f"recording {self.path.name}, {place}: {problem}")
