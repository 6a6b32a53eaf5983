"""The dense linear family: f(s, a) = (phi(s), c(a) x psi(s)), fitted with a ridge.

phi is shared by all actions, so an action without data is valued like the state's others. c holds
contrasts between actions, and psi is as much of phi as may differ between them.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import linalg

from opereg.arrays import Array, chunks
from opereg.sample import Sample
from opereg_plugins.learners.bases import Basis
from opereg_plugins.learners.families import Sums

MOST_INTERACTIONS = 400
CHUNK = 2048
NEWTON_STEPS = 6


class Features:
    """The intercept is not penalised, so no level is pulled towards 0."""

    def __init__(
        self, n_actions: int, inputs: Array, basis: Basis, ridge: float, interactions: bool
    ) -> None:
        self._inputs, self._basis, self._ridge = inputs, basis, ridge
        self._contrasts = linalg.helmert(n_actions).T
        room = MOST_INTERACTIONS // max(n_actions - 1, 1) if interactions else 1
        self._differing = max(size for size in basis.blocks if size <= max(room, 1))
        self._shared = basis.blocks[-1]
        self.terms = np.concatenate(
            [np.arange(self._shared), np.tile(np.arange(self._differing), n_actions - 1)]
        )
        """(d,) the term of phi in each feature."""
        self.one = np.eye(1, len(self.terms))[0]

    def encode(self, sample: Sample, points: Array) -> Array:
        return self._basis(self._inputs[sample.points[points]])

    def regress(self, states: Array, targets: Array) -> Callable[[Array], Array]:
        theta = self.solve(states.T @ states, states.T @ targets)
        return lambda phi: phi @ theta

    def regress_weights(self, states: Array, weights: Array) -> Callable[[Array], Array]:
        """Log-linear, by Poisson likelihood: the fit has the weights' moments, and stays positive."""
        scale = weights.mean()
        if scale == 0:
            return self.regress(states, weights)
        relative, theta = weights / scale, np.zeros(states.shape[1])
        ceiling, penalties = np.log(relative.max()), self._penalties(len(theta))
        # As in any generalised linear model, Newton's method starts from the softened targets.
        linear = np.log((relative + 0.5) / 1.5)
        for _ in range(NEWTON_STEPS):
            fitted = np.exp(linear)
            scaled = states * np.sqrt(fitted)[:, None]
            working = states.T @ (fitted * linear + relative - fitted)
            theta = np.linalg.solve(scaled.T @ scaled + np.diag(penalties + 1e-9), working)
            linear, before = (states @ theta).clip(-30, ceiling), linear
            if fitted @ (linear - before) ** 2 < 1e-3 * len(weights):
                break
        return lambda phi: scale * np.exp((phi @ theta).clip(-30, ceiling))

    def fit(
        self, states: Array, actions: Array, targets: Array, guess: Array | None = None
    ) -> Array:
        f = self._logged(states, actions)
        guess = 0 * self.one if guess is None else guess
        return guess + self.solve(f.T @ f, f.T @ (targets - f @ guess))

    def refit(self, states: Array, actions: Array, residuals: Array) -> tuple[Array, float]:
        """It spends none on the bumps, which one step's rows could not pin down."""
        polynomial = self._basis.blocks[2]
        f = self._logged(states[:, :polynomial], actions)
        gram = f.T @ f
        inverse, theta = self._inverse(gram), 0 * self.one
        theta[self.terms < polynomial] = inverse @ (f.T @ residuals)
        return theta, float(np.vdot(inverse, gram))

    def balance(self, states: Array, actions: Array, visits: Array) -> Array:
        f = self._logged(states, actions)
        return self.solve(f.T @ f, visits)

    def predict(self, parameters: Array, states: Array) -> Array:
        shared, differing = parameters[: self._shared], parameters[self._shared :]
        by_contrast = states[:, : self._differing] @ differing.reshape(-1, self._differing).T
        return (states @ shared)[:, None] + by_contrast @ self._contrasts.T

    def transitions(self, sample: Sample, rows: Array) -> tuple[Array, Array]:
        """f(s, a) and F(s') of `rows`, each (n, d)."""
        states = self.encode(sample, rows)
        ahead = self._expected(sample, sample.successors[rows])
        here = self._expected(sample, rows) if sample.stand_in[rows].any() else ahead
        return self._logged(states, sample.actions[rows]), sample.following(ahead, here, rows)

    def sums(self, sample: Sample) -> Sums:
        size = len(self.one)
        total = Sums(np.zeros((size, size)), np.zeros((size, size)), np.zeros(size), 0)
        for rows in chunks(np.flatnonzero(sample.transitions), CHUNK):
            f, following = self.transitions(sample, rows)
            total += Sums(f.T @ f, f.T @ following, f.T @ sample.rewards[rows], len(rows))
        return total

    def visits(self, sample: Sample, points: Array, weights: Array) -> Array:
        parts = zip(chunks(points, CHUNK), chunks(weights, CHUNK), strict=True)
        return np.sum([weight @ self._expected(sample, at) for at, weight in parts], axis=0)

    def operators(self, sums: Sums) -> tuple[Array, Array]:
        return self._inverse(sums.gram), sums.successors

    def apply_gram(self, sums: Sums, theta: Array) -> Array:
        return sums.gram @ theta

    def weighted_residuals(self, sample: Sample, alphas: Array, thetas: Array) -> Array:
        # The alphas change slowly, so a few singular vectors fold the sum over t.
        times, sizes, directions = linalg.svd(alphas, full_matrices=False)
        kept = sizes > 1e-9 * sizes[0]
        times, directions = (times * sizes)[:, kept], directions[kept].T
        now, later = thetas[:-1].T @ times, sample.gamma * thetas[1:].T @ times
        terms = np.zeros(sample.n_steps)
        for rows in chunks(np.flatnonzero(sample.transitions), CHUNK):
            f, following = self.transitions(sample, rows)
            residuals = np.outer(sample.rewards[rows], times.sum(0)) + following @ later - f @ now
            terms[rows] = np.einsum("nk,nk->n", f @ directions, residuals)
        return terms

    def unseen(self, sums: Sums, visits: Array, sample: Sample) -> tuple[Array, Array]:
        """Visits are beyond the logs when even their mean is stranger than 99% of logged rows."""
        inverse = self._inverse(sums.gram)
        rows = np.linspace(0, sample.n_steps - 1, min(sample.n_steps, 1000), dtype=int)
        f = self._logged(self.encode(sample, rows), sample.actions[rows])
        edge = np.quantile(np.einsum("nd,nd->n", f @ inverse, f), 0.99)
        mass = visits[:, 0].clip(0)
        outside = np.einsum("td,td->t", visits @ inverse, visits) > edge * mass**2
        return 0 * mass, mass * outside

    def minimax_q(self, sums: Sums, gamma: float) -> Array:
        return self._minimax(sums, sums.gram - gamma * sums.successors, sums.rewards, gamma)

    def minimax_weights(self, sums: Sums, gamma: float, start: Array) -> tuple[Array, Array]:
        alpha = self._minimax(sums, sums.gram - gamma * sums.successors.T, start, gamma)
        return alpha, start + gamma * sums.successors.T @ alpha

    def solve(self, gram: Array, sums: Array) -> Array:
        """The ridge solution, for the leading features that `gram` covers."""
        if self._ridge == 0:
            return linalg.pinvh(gram, rtol=1e-12) @ sums
        return np.linalg.solve(gram + np.diag(self._penalties(len(gram))), sums)

    def _minimax(self, sums: Sums, system: Array, goal: Array, gamma: float) -> Array:
        """argmin |goal - system x|^2 in the norm of P, plus a ridge on the scale of 1 - g."""
        eigenvalues, vectors = linalg.eigh(self._inverse(sums.gram))
        root = (vectors * np.sqrt(eigenvalues.clip(0))).T
        penalty = (1 - gamma) * np.diag(np.sqrt(self._penalties(len(goal))))
        stacked = np.vstack([root @ system, penalty]), np.append(root @ goal, 0 * goal)
        return linalg.lstsq(*stacked, cond=1e-12)[0]

    def _features(self, phi: Array, contrasts: Array) -> Array:
        shared, differing = phi.shape[1], min(phi.shape[1], self._differing)
        f = np.empty((len(phi), shared + differing * contrasts.shape[1]))
        f[:, :shared] = phi
        blocks = f[:, shared:].reshape(len(phi), contrasts.shape[1], differing)
        np.multiply(contrasts[:, :, None], phi[:, None, :differing], out=blocks)
        return f

    def _logged(self, phi: Array, actions: Array) -> Array:
        return self._features(phi, self._contrasts[actions])

    def _expected(self, sample: Sample, points: Array) -> Array:
        return self._features(self.encode(sample, points), sample.target(points) @ self._contrasts)

    def _penalties(self, size: int) -> Array:
        return self._ridge * (np.arange(size) > 0)

    def _inverse(self, gram: Array) -> Array:
        return self.solve(gram, np.eye(len(gram)))
