"""The dense linear family: f(s, a) = (phi(s), c(a) x psi(s)), fitted with a ridge.

phi is shared by all actions, so an action without data is valued like the state's others. c holds
contrasts between actions, and psi is as much of phi as may differ between them.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import linalg

from opereg.arrays import Array
from opereg.sample import Sample
from opereg_plugins.learners.bases import Basis
from opereg_plugins.learners.families import Sums

MOST_INTERACTIONS = 400
CHUNK = 4096


class Features:
    """The intercept is not penalised, so no level is pulled towards 0."""

    def __init__(
        self, sample: Sample, inputs: Array, basis: Basis, ridge: float, interactions: bool
    ) -> None:
        self._inputs, self._basis, self._ridge = inputs, basis, ridge
        self._contrasts = linalg.helmert(sample.n_actions).T
        room = MOST_INTERACTIONS // max(sample.n_actions - 1, 1) if interactions else 1
        self._differing = max(size for size in basis.blocks if size <= max(room, 1))
        self._shared = basis.blocks[-1]
        self.one = np.zeros(self._shared + self._differing * (sample.n_actions - 1))
        self.one[0] = 1

    def encode(self, sample: Sample, points: Array) -> Array:
        return self._basis(self._inputs[sample.points[points]])

    def regress(self, states: Array, targets: Array) -> Callable[[Array], Array]:
        theta = self._solve(states.T @ states, states.T @ targets)
        return lambda phi: phi @ theta

    def fit(
        self, states: Array, actions: Array, targets: Array, guess: Array | None = None
    ) -> Array:
        f = self._features(states, self._contrasts[actions])
        guess = 0 * self.one if guess is None else guess
        return guess + self._solve(f.T @ f, f.T @ (targets - f @ guess))

    def refit(self, states: Array, actions: Array, residuals: Array) -> tuple[Array, float]:
        f = self._features(states, self._contrasts[actions])
        gram = f.T @ f
        inverse = self._inverse(gram)
        return inverse @ (f.T @ residuals), float(np.vdot(inverse, gram))

    def predict(self, parameters: Array, states: Array) -> Array:
        shared, differing = np.split(parameters, [self._shared])
        by_contrast = states[:, : self._differing] @ differing.reshape(-1, self._differing).T
        return (states @ shared)[:, None] + by_contrast @ self._contrasts.T

    def sums(self, sample: Sample) -> Sums:
        size = len(self.one)
        total = Sums(np.zeros((size, size)), np.zeros((size, size)), np.zeros(size), 0)
        used = np.flatnonzero(sample.transitions)
        for rows in np.split(used, range(CHUNK, len(used), CHUNK)):
            f = self._features(self.encode(sample, rows), self._contrasts[sample.actions[rows]])
            ahead = self._expected(sample, sample.successors[rows])
            here = self._expected(sample, rows) if sample.stand_in[rows].any() else ahead
            following = sample.following(ahead, here, rows)
            total += Sums(f.T @ f, f.T @ following, f.T @ sample.rewards[rows], len(rows))
        return total

    def mean_features(self, sample: Sample, points: Array) -> Array:
        chunks = np.split(points, range(CHUNK, len(points), CHUNK))
        return np.sum([self._expected(sample, at).sum(axis=0) for at in chunks], 0) / len(points)

    def operators(self, sums: Sums) -> tuple[Array, Array]:
        return self._inverse(sums.gram), sums.successors

    def apply_gram(self, sums: Sums, theta: Array) -> Array:
        return sums.gram @ theta

    def minimax_q(self, sums: Sums, gamma: float) -> Array:
        return self._minimax(sums, sums.gram - gamma * sums.successors, sums.rewards, gamma)

    def minimax_weights(self, sums: Sums, gamma: float, start: Array) -> tuple[Array, float]:
        return self._minimax(sums, sums.gram - gamma * sums.successors.T, start, gamma), 0.0

    def _minimax(self, sums: Sums, system: Array, goal: Array, gamma: float) -> Array:
        """argmin |goal - system x|^2 in the norm of P, plus a ridge on the scale of 1 - g."""
        eigenvalues, vectors = linalg.eigh(self._inverse(sums.gram))
        root = (vectors * np.sqrt(eigenvalues.clip(0))).T
        penalty = (1 - gamma) * np.diag(np.sqrt(self._penalties(len(goal))))
        stacked = np.vstack([root @ system, penalty]), np.append(root @ goal, 0 * goal)
        return linalg.lstsq(*stacked, cond=1e-12)[0]

    def _features(self, phi: Array, contrasts: Array) -> Array:
        differing = contrasts[:, :, None] * phi[:, None, : self._differing]
        return np.hstack([phi, differing.reshape(len(phi), len(self.one) - self._shared)])

    def _expected(self, sample: Sample, points: Array) -> Array:
        return self._features(self.encode(sample, points), sample.target(points) @ self._contrasts)

    def _penalties(self, size: int) -> Array:
        return self._ridge * (np.arange(size) > 0)

    def _solve(self, gram: Array, sums: Array) -> Array:
        if self._ridge == 0:
            return self._inverse(gram) @ sums
        return np.linalg.solve(gram + np.diag(self._penalties(len(gram))), sums)

    def _inverse(self, gram: Array) -> Array:
        if self._ridge == 0:
            return linalg.pinvh(gram, rtol=1e-12)
        return np.linalg.inv(gram + np.diag(self._penalties(len(gram))))
