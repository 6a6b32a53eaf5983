"""What a policy over continuous actions does at each of n observations."""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError

EDGE = 1e-6
"""How near a bound, as a share of the bounds' size, single precision may leave an action."""


@runtime_checkable
class Distribution(Protocol):
    """n distributions over actions of d numbers."""

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """(n, count, d) actions, or (n, 1, d) if there is no choice."""

    def log_density(self, actions: Array) -> Array | None:
        """(n,) at (n, d) actions, or None if there is no density."""


@dataclass(frozen=True, eq=False)
class PointMass:
    """Always these (n, d) actions."""

    actions: Array

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self.actions[:, None]

    def log_density(self, actions: Array) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Normal:
    """Independent Gaussians with (n, d) means, or (n,) for one number, clipped to [low, high].

    Clipping piles mass on the bounds, so the density there is that mass.
    """

    mean: Array
    deviation: Array | float
    low: Array | float = -np.inf
    high: Array | float = np.inf

    def __post_init__(self) -> None:
        mean = np.asarray(self.mean, np.float64)
        if mean.ndim == 0 or not np.isfinite(mean).all():
            raise InputError(
                f"a Normal's mean is {mean.flat[np.isfinite(mean).argmin()]}. "
                "Give an array with a finite mean for each observation."
            )
        object.__setattr__(self, "mean", mean.reshape(len(mean), -1))
        _fit_to(self.mean, self, "deviation", "low", "high")
        if not np.all(good := np.isfinite(self.deviation) & np.greater(self.deviation, 0)):
            raise InputError(
                f"a Normal's deviation is {np.ravel(self.deviation)[good.argmin()]}. Give a "
                "positive one, or for a deterministic policy the actions themselves."
            )

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """One draw from each of `count` equally likely slices, so that their mean is precise."""
        from scipy.special import ndtri  # slow to import, and loading logs needs none of it

        n, d = self.mean.shape
        slices = rng.permuted(
            np.broadcast_to(np.arange(count)[:, None, None], (count, n, d)), axis=0
        )
        noise = ndtri(((slices + rng.random(slices.shape)) / count).clip(1e-16, 1 - 1e-16))
        return (self.mean + self.deviation * noise).clip(self.low, self.high).swapaxes(0, 1)

    def log_density(self, actions: Array) -> Array:
        from scipy.special import log_ndtr

        _check_width(self.mean, actions)
        z = (actions - self.mean) / self.deviation
        logs = -(z**2 + np.log(2 * np.pi * np.square(self.deviation))) / 2
        slack = _slack(self.low, self.high)
        for beyond, tail in (self.low - actions, z), (actions - self.high, -z):
            at_bound = beyond >= -slack
            logs[at_bound] = log_ndtr(tail[at_bound])
            logs[beyond > slack] = -np.inf
        return logs.sum(axis=1)


@dataclass(frozen=True, eq=False)
class Squashed:
    """tanh of a `Normal`, stretched from (-1, 1) to (low, high).

    In single precision tanh saturates, so what lies within rounding of a bound is a point mass
    there. As a density it would be enormous, and wrong against a clipped policy's mass.
    """

    inner: Normal
    low: Array | float = -1.0
    high: Array | float = 1.0

    def __post_init__(self) -> None:
        _fit_to(self.inner.mean, self, "low", "high")

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        unit = np.tanh(self.inner.draw(rng, count)).swapaxes(0, 1)
        return (self.low + self._half * (unit + 1)).swapaxes(0, 1)

    def log_density(self, actions: Array) -> Array:
        """The inner density, over the slope (high - low) / 2 (1 - tanh^2) of the squashing."""
        _check_width(self.inner.mean, actions)
        unit = (actions - self.low) / self._half - 1
        slack = _slack(self.low, self.high) / self._half
        inside, limit = unit.clip(slack - 1, 1 - slack), np.arctanh(1 - slack)
        logs = replace(self.inner, low=-limit, high=limit).log_density(np.arctanh(inside))
        logs -= (np.log(self._half * (1 - inside**2)) * (unit == inside)).sum(axis=1)
        return np.where((np.abs(unit) > 1 + slack).any(axis=1), -np.inf, logs)

    @property
    def _half(self) -> Array:
        return np.subtract(self.high, self.low) / 2


@dataclass(frozen=True, eq=False)
class Uniform:
    """n uniform distributions between (d,) bounds."""

    n: int
    low: Array
    high: Array

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return rng.uniform(self.low, self.high, (self.n, count, len(self.low)))

    def log_density(self, actions: Array) -> Array:
        slack = _slack(self.low, self.high)
        inside = ((self.low - slack <= actions) & (actions <= self.high + slack)).all(axis=1)
        return np.where(inside, -np.log(self.high - self.low).sum(), -np.inf)


def _fit_to(mean: Array, distribution: Normal | Squashed, *names: str) -> None:
    """Make these fields arrays that broadcast against the (n, d) mean, and never enlarge it."""
    for name in names:
        given = np.asarray(getattr(distribution, name), np.float64)
        value = given[:, None] if given.ndim == mean.shape[1] == 1 else given
        sizes = zip(value.shape[::-1], mean.shape[::-1], strict=False)
        if value.ndim > 2 or any(its not in (1, wanted) for its, wanted in sizes):
            raise InputError(
                f"{name} has shape {given.shape}, and the mean {mean.shape}. Give one number, one "
                "for each part of an action, or the mean's shape."
            )
        object.__setattr__(distribution, name, value)


def _slack(low: Array | float, high: Array | float) -> Array:
    sizes = [np.nan_to_num(np.abs(bound), posinf=0) for bound in (low, high)]
    return EDGE * np.maximum(*sizes)


def _check_width(mean: Array, actions: Array) -> None:
    if mean.shape != actions.shape:
        raise InputError(
            f"the policy's actions have shape {mean.shape}, but the logged ones {actions.shape}. "
            "Give a policy for the actions of the logs."
        )
