"""The control benchmark's baseline: neural fitted Q evaluation (FQE) over a finite horizon.

Q(s, a, k) has the steps left, k, as an input. The dynamics do not change with the step, so each
sampled transition is given a fresh k, and Q is regressed on

    r + gamma E[Q'(s', a', k - 1)], a' ~ policy,

clipped to the returns that k steps can give. Q' is a Polyak average of Q. Each policy has a network
of its own, and all are trained together as one batched network on one thread.
"""

from copy import deepcopy
from itertools import pairwise

import numpy as np
import torch

BATCHES, BATCH_SIZE = 12_000, 256
HIDDEN = (128, 128, 128)
LEARNING_RATE, POLYAK = 1e-3, 0.05
DRAWS = 8
"""Actions drawn in advance from a continuous policy, at each observation."""


class Networks(torch.nn.Module):
    """Multilayer perceptrons side by side: (networks, n, inputs) to (networks, n, outputs)."""

    def __init__(self, count, sizes):
        super().__init__()

        def uniform(inputs, *shape):
            return (2 * torch.rand(count, *shape) - 1) / inputs**0.5

        self.weights = torch.nn.ParameterList(uniform(i, i, o) for i, o in pairwise(sizes))
        self.biases = torch.nn.ParameterList(uniform(i, 1, o) for i, o in pairwise(sizes))

    def forward(self, x):
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, x.relu() if layer else x, weight)
        return x


def fqe(logs, policies, gamma, horizon, batches=BATCHES):
    """Each policy's estimated value, by name."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    count, rng = len(policies), np.random.default_rng(0)
    # Rows from n_steps on are the final observations.
    observations = np.concatenate([logs.observations, logs.final_observations])
    following = np.arange(1, logs.n_steps + 1)
    following[logs.offsets[1:] - 1] = logs.n_steps + np.arange(logs.n_episodes)
    discounts = np.full(logs.n_steps, gamma)
    discounts[logs.offsets[1:][logs.terminated] - 1] = 0
    unit = np.sqrt(np.mean(logs.returns(gamma) ** 2))
    rewards, discounts = _tensor(logs.rewards / unit), _tensor(discounts)
    following, states = torch.tensor(following), _features(observations)
    low, high = _possible_returns(rewards, gamma, horizon, logs.terminated.any())
    if logs.discrete:  # an output for each action
        actions = torch.tensor(logs.actions)
        choices = torch.stack([_tensor(it(observations)) for it in policies.values()])
        sizes = states.shape[1] + 1, *HIDDEN, choices.shape[2]
    else:
        actions, shape = _tensor(logs.actions), (len(states), DRAWS, logs.actions.shape[1])
        draws = (it(observations).draw(rng, DRAWS) for it in policies.values())
        choices = torch.stack([_tensor(it).expand(shape) for it in draws])
        sizes = states.shape[1] + 1 + actions.shape[1], *HIDDEN, 1
    online = Networks(count, sizes)
    averaged = deepcopy(online).requires_grad_(False)

    def inputs(rows, left):
        return torch.cat([states[rows], 2 * left[:, None] / horizon - 1], 1).expand(count, -1, -1)

    def q(rows, left):
        """(policies, n) Q at the logged actions."""
        if logs.discrete:
            return online(inputs(rows, left))[:, torch.arange(len(rows)), actions[rows]]
        return online(torch.cat([inputs(rows, left), actions[rows].expand(count, -1, -1)], 2))[
            ..., 0
        ]

    def v(rows, left, draw):
        """(policies, n) Q' at each policy's own actions."""
        if logs.discrete:
            return (averaged(inputs(rows, left)) * choices[:, rows]).sum(2)
        return averaged(torch.cat([inputs(rows, left), choices[:, rows, draw]], 2))[..., 0]

    optimizer = torch.optim.Adam(online.parameters(), LEARNING_RATE, fused=True)
    for batch in range(batches):
        rows = torch.randint(logs.n_steps, (BATCH_SIZE,))
        left = torch.randint(1, horizon + 1, (BATCH_SIZE,))
        later = discounts[rows] * (left > 1) * v(following[rows], left - 1, batch % DRAWS)
        wanted = (rewards[rows] + later).clamp(low[left - 1], high[left - 1])
        optimizer.zero_grad()
        (q(rows, left) - wanted).square().mean(1).sum().backward()
        optimizer.step()
        for old, new in zip(averaged.parameters(), online.parameters(), strict=True):
            old.lerp_(new.detach(), POLYAK)
    starts, left = torch.tensor(logs.offsets[:-1]), torch.full((logs.n_episodes,), horizon)
    values = torch.cat([v(starts, left, draw) for draw in range(DRAWS)], 1).mean(1)
    return dict(zip(policies, (unit * values.clamp(low[-1], high[-1])).tolist(), strict=True))


def _tensor(array):
    return torch.tensor(array, dtype=torch.float32)


def _features(observations):
    """Flattened, centred and, but for images of flags, scaled."""
    flat = _tensor(observations.reshape(len(observations), -1))
    scale = 1 if observations.dtype == bool else flat.std(0).clamp(min=1e-2)
    return (flat - flat.mean(0)) / scale


def _possible_returns(rewards, gamma, horizon, terminates):
    """Two (horizon,) tensors: the least and the most that 1, 2, ... steps can earn."""
    spans = (gamma ** torch.arange(horizon)).cumsum(0)
    low, high = rewards.min() * spans, rewards.max() * spans
    return (low.cummin(0)[0], high.cummax(0)[0]) if terminates else (low, high)
