"""Gymnasium environments of every kind, as sub-environments that each play one episode at a time.

One whose episode has ended is never read again before the next reset, so no autoreset step,
which ignores its action and pays 0, can be taken for a transition.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from opereg.base.arrays import Array, Observations, map_leaves
from opereg.base.errors import InputError

_CARTPOLE = "gymnasium.envs.classic_control.cartpole:CartPole"
SAME_WHEN_VECTORISED = [(f"{_CARTPOLE}Env", f"{_CARTPOLE}VectorEnv")]
"""Pairs of entry points known to agree. Others need not: ale-py's vector one clips rewards."""
NATIVE_ENVS = 4096
"""The most sub-environments made for an id with such a pair."""
COPIES = 64
"""The most copies made of any other id: enough to spread the cost of calling the policy."""

Outcome: TypeAlias = tuple[Observations, Array, Array, Array]
"""Next observations, rewards, terminated and truncated, of the sub-environments that stepped."""


class Copies:
    """Plain environments, side by side. Only those still in use are stepped."""

    def __init__(self, envs: Sequence[gymnasium.Env]) -> None:
        self._envs = envs
        self.size = len(envs)
        self.action_space = envs[0].action_space
        self.time_limit = time_limit_of(envs[0])

    def reset(self, used: int, seed: int | None) -> Observations:
        """The initial observations of the first `used` sub-environments."""
        seeds = [None] * used if seed is None else range(seed, seed + used)
        starts = [env.reset(seed=own)[0] for env, own in zip(self._envs, seeds, strict=False)]
        return stack(self._envs[0].observation_space, starts)

    def call(self, method: str, live: Array) -> list[Any]:
        """What a method of each live sub-environment returns."""
        return [self._envs[index].get_wrapper_attr(method)() for index in live]

    def step(self, live: Array, actions: Array) -> Outcome:
        pairs = zip(live, actions.astype(self.action_space.dtype), strict=True)
        steps = [self._envs[index].step(action)[:4] for index, action in pairs]
        seen, rewards, terminated, truncated = zip(*steps, strict=True)
        return (
            stack(self._envs[0].observation_space, seen),
            np.array(rewards, np.float64),
            np.array(terminated, bool),
            np.array(truncated, bool),
        )


class Vector:
    """A vector environment. Idle sub-environments repeat an old action, and are ignored."""

    def __init__(self, env: VectorEnv) -> None:
        self._env = env
        self.size = env.num_envs
        self.action_space = space = env.single_action_space
        self.time_limit = _vector_time_limit(env.unwrapped)
        self._actions = np.zeros((self.size, *(space.shape or ())), space.dtype)
        self._mode = _mode(env)
        self._fresh = True

    def reset(self, used: int, seed: int | None) -> Observations:
        """The initial observations of the first `used` sub-environments."""
        self._fresh = True
        return self._rows(self._env.reset(seed=seed)[0], np.arange(used))

    def call(self, method: str, live: Array) -> list[Any]:
        core: Any = self._env.unwrapped
        results = core.call(method)
        return [results[index] for index in live]

    def step(self, live: Array, actions: Array) -> Outcome:
        if self._fresh:  # zero may not be a valid action for one that has been idle so far
            self._actions[:], self._fresh = actions[0], False
        self._actions[live] = actions
        batch, rewards, terminated, truncated, info = self._env.step(self._actions.copy())
        terminated, truncated = np.asarray(terminated, bool), np.asarray(truncated, bool)
        seen, ended = self._rows(batch, live), terminated | truncated
        outcome = seen, np.asarray(rewards, np.float64)[live], terminated[live], truncated[live]
        if self._mode == "SameStep" and (last := ended[live]).any():
            finals = stack(self._env.single_observation_space, info["final_obs"][live[last]])
            map_leaves(lambda leaf, final: leaf.__setitem__(last, final), seen, finals)
        elif self._mode == "Disabled" and ended.any():
            self._env.reset(options={"reset_mask": ended})
        return outcome

    def _rows(self, batch: Any, live: Array) -> Observations:
        """A copy of the `live` rows of a batch, since the environment may reuse its buffer."""
        space = self._env.single_observation_space
        return by_space(space, lambda parts: np.asarray(parts[0])[live], [batch])


SubEnvs: TypeAlias = Copies | Vector


@contextmanager
def open_envs(env: str | gymnasium.Env | VectorEnv, episodes: int) -> Iterator[SubEnvs]:
    """What is made from an id is closed afterwards; the caller's own environment is not."""
    with ExitStack() as made:
        if isinstance(env, str):
            yield _make(env, episodes, made)
        elif isinstance(env, VectorEnv):
            if isinstance(core := env.unwrapped, SyncVectorEnv) and _mode(env) == "SameStep":
                # It keeps the final observation uncopied, and the reset may then overwrite it.
                mode = vars(core)["autoreset_mode"]
                made.callback(vars(core).update, autoreset_mode=mode)
                vars(core).update(autoreset_mode=type(mode).NEXT_STEP)
            yield Vector(env)
        elif isinstance(env, gymnasium.Env):
            yield Copies([env])
        else:
            raise InputError(
                f"env is a {type(env).__name__}. Give a gymnasium id, Env or VectorEnv."
            )


def _make(name: str, episodes: int, made: ExitStack) -> SubEnvs:
    try:
        first = made.enter_context(gymnasium.make(name))
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        raise InputError(f"gymnasium cannot make {name!r}: {error}") from error
    spec = first.spec
    assert spec is not None
    points = spec.entry_point, spec.vector_entry_point
    if points in SAME_WHEN_VECTORISED and not (spec.kwargs or spec.additional_wrappers):
        native = gymnasium.make_vec(spec.id, min(episodes, NATIVE_ENVS))
        made.callback(native.close)
        return Vector(native)
    others = [made.enter_context(gymnasium.make(spec.id)) for _ in range(min(episodes, COPIES) - 1)]
    return Copies([first, *others])


def _mode(env: VectorEnv) -> str:
    """When `env` resets a sub-environment by itself: "NextStep", "SameStep" or "Disabled"."""
    # Vector environments over one class share its metadata, so their own attribute goes first.
    stated = env.metadata.get("autoreset_mode", "NextStep")
    mode = getattr(env.unwrapped, "autoreset_mode", stated)
    return getattr(mode, "value", mode)


def time_limit_of(env: gymnasium.Env) -> int | None:
    """The tightest TimeLimit around `env`. Its spec, if any, knows only the outermost."""
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)


def _vector_time_limit(env: VectorEnv) -> int | None:
    """The loosest limit of any sub-environment, or None if one has none."""
    if isinstance(env, SyncVectorEnv):
        limits = [time_limit_of(each) for each in env.envs]
    elif isinstance(env, AsyncVectorEnv):
        limits = [spec and spec.max_episode_steps for spec in env.get_attr("spec")]
    else:
        given: int | None = env.spec.kwargs.get("max_episode_steps") if env.spec else None
        return getattr(env, "max_episode_steps", given)
    return max(filter(None, limits)) if all(limits) else None


def stack(space: spaces.Space, observations: Sequence[Any]) -> Observations:
    """Single observations, copied into one batch."""
    return by_space(space, np.array, list(observations))


def by_space(space: spaces.Space, join: Callable[[list[Any]], Array], values: list[Any]) -> Any:
    """`join` of the matching parts of `values`, in dicts and tuples laid out as `space` is."""
    if isinstance(space, spaces.Dict):
        return {key: by_space(space[key], join, [v[key] for v in values]) for key in space}
    if isinstance(space, spaces.Tuple):
        return tuple(by_space(part, join, [v[i] for v in values]) for i, part in enumerate(space))
    if isinstance(space, spaces.Sequence | spaces.Graph | spaces.OneOf):
        raise InputError(
            f"observations from {space} have no fixed shape. "
            "Wrap the environment in a TransformObservation that gives them one."
        )
    return join(values)
