"""Gymnasium's and MinAtar's environments, with their default observations, rewards and endings."""

import logging
from dataclasses import dataclass
from typing import Any, ClassVar

import gymnasium

from opereg.plugin import Array, import_extra
from opereg_plugins.environments.control.staged import Staged


@dataclass(frozen=True, kw_only=True)
class Registered(Staged):
    """A task that gymnasium makes from its id."""

    id: ClassVar[str]

    def make(self) -> gymnasium.Env:
        return gymnasium.make(self.id, self.time_limit, disable_env_checker=True)


@dataclass(frozen=True, kw_only=True)
class Locomotion(Registered):
    """A MuJoCo task."""

    discrete = False

    def make(self) -> gymnasium.Env:
        mujoco = import_extra("mujoco", "control")
        import_extra("imageio", "control")  # gymnasium imports it even where nothing is rendered
        # MuJoCo finds deprecated settings in gymnasium's model files. For every copy it would
        # print that, and write it to a file in the working folder.
        handler = mujoco.get_mju_user_warning()
        mujoco.set_mju_user_warning(logging.getLogger(__name__).debug)
        try:
            return super().make()
        finally:
            mujoco.set_mju_user_warning(handler)


@dataclass(frozen=True, kw_only=True)
class Hopper(Locomotion):
    """Hop forward without falling: 11 features, 3 torques."""

    horizon: float = 200
    episodes: int = 780

    name, id = "hopper", "Hopper-v5"


@dataclass(frozen=True, kw_only=True)
class HalfCheetah(Locomotion):
    """Run forward: 17 features, 6 torques."""

    horizon: float = 150
    episodes: int = 670

    name, id = "half-cheetah", "HalfCheetah-v5"
    candidates = (2, 1.0), (1, 0.0), (3, 0.5), (3, 0.0), (4, 0.5), (5, 0.0)


@dataclass(frozen=True, kw_only=True)
class Ant(Locomotion):
    """Walk forward on four legs: 105 features, 78 of them contact forces, and 8 torques."""

    horizon: float = 100
    episodes: int = 1080

    name, id = "ant", "Ant-v5"
    candidates = (1, 1.0), (1, 0.5), (1, 0.0), (2, 0.0), (4, 0.5), (5, 0.0)


@dataclass(frozen=True, kw_only=True)
class Walker(Locomotion):
    """Walk forward on two legs without falling: 17 features, 6 torques."""

    horizon: float = 200
    episodes: int = 690

    name, id = "walker", "Walker2d-v5"


@dataclass(frozen=True, kw_only=True)
class LunarLander(Registered):
    """Land on a pad: 8 features, two of them contact flags, and 4 actions."""

    horizon: float = 250
    episodes: int = 730

    name, id, discrete = "lunar-lander", "LunarLander-v3", True

    def make(self) -> gymnasium.Env:
        import_extra("Box2D", "control")
        import_extra("pygame", "control")  # gymnasium imports it even where nothing is rendered
        return super().make()


@dataclass(frozen=True, kw_only=True)
class Acrobot(Registered):
    """Swing a double pendulum up, at -1 a step: 6 features, 3 actions."""

    horizon: float = 200
    episodes: int = 950

    name, id, discrete = "acrobot", "Acrobot-v1", True
    candidates = (2, 1.0), (2, 0.0), (4, 1.0), (4, 0.5), (3, 0.0), (5, 0.0)


class _Independent(gymnasium.Wrapper):
    """MinAtar's sticky actions would carry one episode's last action into the next."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict]:
        vars(self.env)["game"].last_action = 0
        return self.env.reset(seed=seed, options=options)


@dataclass(frozen=True, kw_only=True)
class Breakout(Staged):
    """Break bricks, at 1 each: 10 x 10 images of 4 Boolean channels, and 3 sticky actions."""

    horizon: float = 150
    episodes: int = 2600
    behavior_noise: float = 0.05

    name, discrete = "breakout", True
    candidates = (1, 1.0), (2, 1.0), (2, 0.0), (3, 0.0), (4, 0.5), (5, 0.0)

    def make(self) -> gymnasium.Env:
        game = import_extra("minatar.gym", "control").BaseEnv
        played = _Independent(game("breakout", use_minimal_action_set=True))
        return gymnasium.wrappers.TimeLimit(played, self.time_limit)
