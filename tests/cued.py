"""A tiny environment of any spaces, with episodes of unequal length and action masks."""

import gymnasium
import numpy as np
from gymnasium import spaces

VECTOR, THREE = spaces.Box(-1, 1, (3,)), spaces.Discrete(3)


class Cued(gymnasium.Env):
    """Observations are noise. An episode terminates at random, or is cut after `longest` steps."""

    def __init__(self, observations=VECTOR, actions=THREE, longest=7):
        self.observation_space, self.action_space, self.longest = observations, actions, longest

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        self.steps += 1
        reward, ends = (
            float(np.sum(action) + self.np_random.random()),
            self.np_random.random() < 0.1,
        )
        return self._observe(), reward, ends, self.steps == self.longest, {}

    def action_masks(self):
        return self.masks

    def _observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        sizes = np.ravel(getattr(self.action_space, "nvec", getattr(self.action_space, "n", 1)))
        ranks = [self.np_random.permutation(size) for size in sizes]
        self.masks = np.concatenate([it <= self.np_random.integers(len(it)) for it in ranks])
        return self.observation_space.sample()


def copies(make, n=6):
    return gymnasium.vector.SyncVectorEnv([make] * n)
