"""Compare a continuous policy with actions that its own library drew."""

import numpy as np


def assert_draws_from(policy, observation, drawn, low, high):
    """At one observation, for (m, 1) actions: the point masses, the density and the draws agree."""
    drawn, edges = drawn[:, 0], np.linspace(low, high, 2001)
    points = np.concatenate([[low], (edges[1:] + edges[:-1]) / 2, [high]])
    masses = np.exp(policy.log_prob(np.repeat(observation, len(points), axis=0), points))
    masses[1:-1] *= edges[1] - edges[0]
    assert abs(masses.sum() - 1) < 0.005
    own = policy(observation).draw(np.random.default_rng(0), 4000)[0, :, 0]
    tolerance = 2 / np.sqrt(len(drawn))
    cuts = np.concatenate([[low + 1e-6], edges[100:-1:100], [high - 1e-6]])
    below = np.cumsum(masses)[np.searchsorted(points, cuts) - 1]
    for actions in drawn, own:
        assert np.allclose((actions[:, None] < cuts).mean(axis=0), below, atol=tolerance)
