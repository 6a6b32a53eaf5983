from dataclasses import dataclass

import gymnasium
import numpy as np

from opereg import Environment, Truth

LEVELS, WEARING = 3, 0.3
REWARDS = np.array([[1.0, -0.5], [0.6, -0.5], [0.0, -0.5]])
"""By level of wear, for running the machine and for repairing it."""


class MachineEnv(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(LEVELS)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wear = 0
        return self.wear, {}

    def step(self, repair):
        reward = REWARDS[self.wear, repair]
        worn = min(self.wear + (self.np_random.random() < WEARING), LEVELS - 1)
        self.wear = 0 if repair else worn
        return self.wear, reward, False, False, {}


@dataclass(frozen=True, kw_only=True)
class Machine(Environment):
    """Run a machine that pays less as it wears, or repair it. The target repairs it when worn."""

    horizon: float = 10

    behavior = np.array([[0.8, 0.2], [0.6, 0.4], [0.5, 0.5]])
    target = np.array([[0.95, 0.05], [0.7, 0.3], [0.1, 0.9]])

    def make(self):
        return MachineEnv()

    def truth(self):
        """Exact, by backward induction. Without this method, rollouts would estimate it."""
        if self.horizon == np.inf:
            return super().truth()
        v = np.zeros(LEVELS)
        for _ in range(self.horizon):
            running = (1 - WEARING) * v + WEARING * np.append(v[1:], v[-1])
            q = REWARDS + self.gamma * np.column_stack([running, np.full(LEVELS, v[0])])
            v = (self.target * q).sum(axis=1)
        return Truth(float(v[0]))
