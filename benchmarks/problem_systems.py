"""Random dynamics for `problems.py`: what is observed, and how actions move it.

A batch of n states has the episodes on its last axis, where numpy is fastest. Each system also
has `outputs` random functions of the state, from which policies, rewards and endings are made.
`push`, from 0 to 1 for each episode, moves the dynamics towards a second random set.
"""

from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
REGIONS = np.array(["north", "south", "east", "west", "coast", "hills", "city", "islands"])
PLANS = np.array(["free", "basic", "plus", "family", "business"])


class Noise(Protocol):
    """The part of a `Generator` that dynamics use, so that antithetic draws can stand in."""

    def random(self, size: Any) -> Array: ...
    def standard_normal(self, size: Any, dtype: Any) -> Array: ...


class System(Protocol):
    def start(self, n: int, noise: Noise) -> Array: ...
    def move(self, state: Array, action: Array, push: Array, noise: Noise) -> Array: ...
    def functions(self, state: Array) -> Array:
        """(outputs, n)."""

    def observe(self, state: Array) -> Any:
        """The observations as logged, with one row for each state."""

    def read(self, observations: Any) -> Array:
        """The inverse of `observe`."""


def choose(probabilities: Array, noise: Noise) -> Array:
    """One draw from each column of (choices, n) probabilities."""
    left = noise.random(probabilities.shape[1])
    chosen = np.zeros(len(left), np.intp)
    for row in probabilities[:-1]:
        left -= row
        chosen += left >= 0
    return chosen


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _normal(rng: Generator, *shape: int) -> Array:
    return rng.standard_normal(shape, np.float32)


class Tabular:
    """Numbered states that tend to persist. Held back, they lie on a ring and moves are local."""

    def __init__(self, rng: Generator, states: int, actions: int, outputs: int, held_back: bool):
        self.initial = rng.dirichlet(np.full(states, 2.0))
        self.table = rng.normal(size=(outputs, states))
        jumps = rng.dirichlet(np.full(states, rng.uniform(0.2, 1)), (2, states, actions))
        if held_back:
            ahead = np.arange(states) - np.arange(states)[:, None, None]
            angle = 2 * np.pi * (ahead - rng.integers(-2, 3, (2, 1, actions, 1))) / states
            jumps = (jumps + 0.1 / states) * np.exp(3 * np.cos(angle))
        jumps *= np.exp(2 * rng.normal(size=(actions, states)))  # each action has its destinations
        jumps /= jumps.sum(-1, keepdims=True)
        stay = rng.uniform(0.2, 0.85)
        # (unpushed or pushed, state, action, next state)
        self.moves = stay * np.eye(states)[:, None] + (1 - stay) * jumps

    def start(self, n: int, noise: Noise) -> Array:
        return choose(np.broadcast_to(self.initial[:, None], (len(self.initial), n)), noise)

    def move(self, state: Array, action: Array, push: Array, noise: Noise) -> Array:
        pushed = (noise.random(len(state)) < push).astype(int)
        return choose(self.moves[pushed, state, action].T, noise)

    def functions(self, state: Array) -> Array:
        return self.table[:, state]

    def observe(self, state: Array) -> Array:
        return state

    def read(self, observations: Array) -> Array:
        return np.asarray(observations, int)


class Nonlinear:
    """x' = k x + sqrt(1 - k^2) (f(W x + B[a]) + noise), logged in units of each feature's own.

    f is tanh. Held back it is a sine, and the noise grows with the feature.
    """

    def __init__(self, rng: Generator, features: int, actions: int, outputs: int, held_back: bool):
        self.held_back = held_back
        self.bend = np.sin if held_back else np.tanh
        self.keep = rng.uniform(0.5, 0.95, (features, 1)).astype(np.float32)
        self.coupling = _normal(rng, features, features) * rng.uniform(0.3, 1) / features**0.5
        self.forces = _normal(rng, features, actions) * rng.uniform(0.3, 0.8)
        self.pushed = _normal(rng, features, 1)
        self.spread = rng.uniform(0.3, 0.9)
        self.inner, self.phase = _normal(rng, 8, features) / features**0.5, _normal(rng, 8, 1)
        self.outer = _normal(rng, outputs, 8) * rng.uniform(0.3, 1)
        self.linear = _normal(rng, outputs, features) / features**0.5
        self.unit = 10 ** rng.uniform(-1, 1, features)
        self.origin = self.unit * rng.normal(size=features)

    def start(self, n: int, noise: Noise) -> Array:
        return noise.standard_normal((len(self.keep), n), np.float32)

    def move(self, state: Array, action: Array, push: Array, noise: Noise) -> Array:
        drive = self.coupling @ state + self.forces.take(action, axis=1)
        if push.any():
            drive += self.pushed * push.astype(np.float32)
        shock = self.spread * noise.standard_normal(state.shape, np.float32)
        if self.held_back:
            shock *= 1 + 0.5 * np.tanh(state)
        return self.keep * state + np.sqrt(1 - self.keep**2) * (self.bend(drive) + shock)

    def functions(self, state: Array) -> Array:
        return self.linear @ state + self.outer @ self.bend(self.inner @ state + self.phase)

    def observe(self, state: Array) -> Array:
        return state.T * self.unit + self.origin

    def read(self, observations: Array) -> Array:
        return ((observations - self.origin) / self.unit).T.astype(np.float32)


class Mixed:
    """A customer's record: a fixed region, a plan that changes, flags, counts and amounts.

    The state's rows are in that order. Functions have an interaction of the plan with an amount,
    and are linear in the log of a count; held back, they step at thresholds instead.
    """

    def __init__(self, rng: Generator, actions: int, outputs: int, held_back: bool):
        self.held_back = held_back
        self.regions, self.plans = int(rng.integers(2, 9)), int(rng.integers(2, 6))
        sizes = dict(zip(("flag", "count", "amount"), rng.integers(1, 4, 3).tolist(), strict=True))
        self.names = [f"{kind}_{k}" for kind, size in sizes.items() for k in range(size)]
        self.cuts = np.cumsum([1, 1, sizes["flag"], sizes["count"]])
        columns = len(self.names)
        self.by_region = _normal(rng, outputs, self.regions)
        self.by_plan = _normal(rng, outputs, self.plans)
        self.weights = _normal(rng, outputs, columns + 1)
        self.coupling = _normal(rng, columns + 1, columns + 1) * 0.7 / columns**0.5
        self.forces = _normal(rng, columns + 1, actions)
        self.pushed = _normal(rng, columns + 1, 1)
        self.change = rng.uniform(0.1, 0.4)

    def start(self, n: int, noise: Noise) -> Array:
        uniform = noise.random((self.cuts[-1], n))
        region, plan, flags, counts, _ = np.split(uniform, self.cuts)
        amounts = noise.standard_normal((len(self.names) + 2 - len(uniform), n), np.float32)
        whole = [region**2 * self.regions, plan * self.plans, flags + 0.4, -2 * np.log1p(-counts)]
        return np.vstack([*map(np.floor, whole), amounts], dtype=np.float32)

    def _inputs(self, state: Array) -> Array:
        _, plan, flags, counts, amounts = np.split(state, self.cuts)
        if self.held_back:
            terms = [flags - 0.5, (counts > 1) - 0.5, amounts / 2, flags[:1] * (amounts[:1] > 0)]
        else:
            terms = [flags - 0.5, np.log1p(counts) - 1, amounts / 2, (plan == 0) * amounts[:1]]
        return np.vstack(terms, dtype=np.float32)

    def move(self, state: Array, action: Array, push: Array, noise: Noise) -> Array:
        region, plan, flags, counts, amounts = np.split(state, self.cuts)
        drive = self.coupling @ self._inputs(state) + self.forces.take(action, axis=1)
        drive += self.pushed * push.astype(np.float32)
        _, *chances, pull = np.split(sigmoid(drive), self.cuts - 1)
        _, *draws, _ = np.split(noise.random((self.cuts[-1] - 1, len(action))), self.cuts - 1)
        up = [draw < self.change * it for draw, it in zip(draws, chances, strict=True)]
        down = [draw > 1 - self.change * (1 - it) for draw, it in zip(draws, chances, strict=True)]
        shock = noise.standard_normal(amounts.shape, np.float32)
        rows = [
            region,
            np.clip(plan + up[0] - down[0], 0, self.plans - 1),
            np.clip(flags + up[1] - down[1], 0, 1),
            np.maximum(counts + up[2] - down[2], 0),
            (1 - self.change) * amounts + self.change * (4 * pull - 2 + shock),
        ]
        return np.vstack(rows, dtype=np.float32)

    def functions(self, state: Array) -> Array:
        region, plan = state[:2].astype(int)
        labels = self.by_region.take(region, axis=1) + self.by_plan.take(plan, axis=1)
        return 0.5 * labels + self.weights @ self._inputs(state)

    def observe(self, state: Array) -> dict[str, Array]:
        types = {"flag": bool, "count": int, "amount": float}
        region, plan = state[:2].astype(int)
        return {"region": REGIONS[region], "plan": PLANS[plan]} | {
            name: row.astype(types[name.partition("_")[0]])
            for name, row in zip(self.names, state[2:], strict=True)
        }

    def read(self, observations: dict[str, Array]) -> Array:
        region = (observations["region"] == REGIONS[:, None]).argmax(0)
        plan = (observations["plan"] == PLANS[:, None]).argmax(0)
        return np.array([region, plan, *(observations[name] for name in self.names)], np.float32)
